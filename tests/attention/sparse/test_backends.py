import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sparse_cases
import torch
from sparse_cases import Watched, backend_errors, dense, layout_of

from anygamerenderer.attention.kernels.dispatch import Dispatcher
from anygamerenderer.attention.sparse import gather
from anygamerenderer.attention.sparse.backends import BACKENDS, SparsePool, check_backend
from anygamerenderer.attention.sparse.plan import TilePlan
from anygamerenderer.attention.tuning import BACKEND_NAMES
from anygamerenderer.errors import InputError

CPU = torch.device("cpu")


@pytest.mark.parametrize("size", [128, 256])
@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("room", [1, 2**30], ids=["a tile at a time", "all at once"])
def test_gather_equals_dense_and_the_masked_reference(monkeypatch, size, as_on_a_gpu, room):
    monkeypatch.setattr(gather, "_GATHERED_BYTES", room)
    monkeypatch.setattr(gather, "_GROUP_ROWS", room)
    if as_on_a_gpu:
        monkeypatch.setattr(gather, "gather_queries", gather.gather_keys)
    whole, masked, apart = backend_errors(BACKENDS["gather"], torch.float32, size=size)
    assert max(whole, masked) < 1e-5 and apart > 0.1
    assert max(backend_errors(BACKENDS["gather"], torch.bfloat16, size=size)[:2]) < 0.01


def test_gather_on_several_threads_leaves_torchs_own_as_they_were():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert max(backend_errors(BACKENDS["gather"], torch.float32)[:2]) < 1e-5
        with ThreadPoolExecutor(1) as later:
            assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(before)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="FlexAttention needs a C++ compiler on a CPU")
@torch.inference_mode()
def test_compiled_flex_attention_equals_dense_and_the_masked_reference():
    from torch._inductor import config

    # For one kernel, trial builds of each instruction set and a precompiled header cost more than they save.
    with config.patch({"cpp.vec_isa_ok": True, "cpp_cache_precompile_headers": False}):
        assert max(backend_errors(BACKENDS["flex"], torch.float32)[:2]) < 1e-5


@pytest.mark.slow
def test_the_triton_kernel_equals_dense_and_the_masked_reference_under_the_interpreter():
    pytest.importorskip("triton")
    script = """
import json, torch
from sparse_cases import backend_errors
from anygamerenderer.attention.sparse.backends import BACKENDS
cases = [(name, *shape) for name in ("triton", "triton-int8") for shape in ((256, 128), (128, 32))]
print(json.dumps([backend_errors(BACKENDS[name], torch.float16, "cpu", *shape)[:2] for name, *shape in cases]))
"""
    environment = {
        **os.environ,
        "TRITON_INTERPRET": "1",
        "PYTHONPATH": str(Path(sparse_cases.__file__).parent),
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    errors = torch.tensor(json.loads(done.stdout))
    assert errors[:2].max() < 2e-3
    assert errors[2:].min() > 2e-3 and errors[2:].max() < 0.025


def test_a_wrong_back_end_loses_the_trial_and_is_reported(progress):
    def no_tail(q, k, v, plan):
        return BACKENDS["gather"](
            q, k, v, TilePlan(torch.ones_like(plan.keep), plan.lengths, plan.size)
        )

    layout = layout_of((8, 8, 16))
    pool = SparsePool({"ignores the plan": no_tail, **BACKENDS})
    qkv = torch.randn(3, 1, 1, layout.rows, 32, generator=torch.Generator().manual_seed(0))
    backend = Dispatcher(progress=progress, pool=pool)
    assert torch.equal(
        Watched(layout, backend=backend, error_budget=9)(*qkv),
        Watched(layout, error_budget=9)(*qkv),
    )
    assert (
        backend.kernel == "gather" and "ignores the plan gave wrong numbers" in progress.warnings[0]
    )
    assert Watched(layout, backend=backend)(qkv[0], qkv[1], qkv[2] * torch.nan).isnan().all()
    assert torch.equal(Watched(layout, backend=backend)(*qkv), dense(*qkv))


def test_a_named_back_end_that_cannot_run_is_an_error():
    assert tuple(BACKENDS) == BACKEND_NAMES
    check_backend("gather", CPU, torch.float32)
    with pytest.raises(InputError, match="sparse attention kernel triton needs a CUDA GPU"):
        check_backend("triton", CPU, torch.bfloat16)
