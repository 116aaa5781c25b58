"""CUDA finds a tensor's extremes with kernels of its own, which must not pass over a NaN."""

import pytest
import torch

from anygamerenderer.tensors import is_finite

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_one_bad_value_shows_wherever_it_lies(dtype):
    values = torch.randn(3_000_001, device="cuda", dtype=dtype)
    assert is_finite(values)
    for bad in (torch.nan, torch.inf, -torch.inf):
        for place in (0, 1_234_567, -1):
            spoilt = values.clone()
            spoilt[place] = bad
            assert not is_finite(spoilt), (bad, place)
