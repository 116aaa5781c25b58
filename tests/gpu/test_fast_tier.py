"""The sparse kernels, the guard, reuse and a block's memory on CUDA. Needs torch, Triton and pytest alone."""

import pytest
import torch
from sparse_cases import Watched, backend_errors, dense, planted, relative

from anygamerenderer.attention.kernels.dense import LOSSY_KERNELS
from anygamerenderer.attention.kernels.dispatch import Dispatcher
from anygamerenderer.attention.kernels.trial import Float32Baseline, run_trial
from anygamerenderer.attention.memory import KeptRows, Storage
from anygamerenderer.attention.sparse.backends import BACKENDS, SparsePool
from anygamerenderer.bench.attention import model_inputs
from anygamerenderer.bench.attention_cases import real_layout
from anygamerenderer.bench.step import bench_step
from anygamerenderer.geometry import Geometry

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICE = torch.device("cuda")


@pytest.fixture(autouse=True)
def as_in_a_render():
    with torch.inference_mode():
        yield


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.bfloat16, 256), (torch.bfloat16, 128), (torch.float16, 256)]
)
def test_each_back_end_equals_dense_and_the_masked_reference(name, dtype, size):
    assert max(backend_errors(BACKENDS[name], dtype, DEVICE, size)[:2]) < (
        0.03 if "int8" in name else 0.01
    )


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("frames", [124, 362])
def test_each_back_end_passes_its_check_at_the_real_layout_with_and_without_reference_queries(
    name, frames
):
    layout = real_layout(Geometry(frames))
    q, k, v = model_inputs(layout.rows, 14, DEVICE, torch.bfloat16)
    for asking in (layout.everything, layout.without(layout.videos.reference_rows)):
        backend = Dispatcher(name, pool=SparsePool(BACKENDS))  # it raises if the check fails
        attention = Watched(layout, asking, backend, 256, DEVICE, error_budget=9)
        assert (
            attention(torch.cat([q[:, :, span.start : span.stop] for span in asking], dim=2), k, v)
            .isfinite()
            .all()
        )
        assert backend.kernel == name and attention.record.density == pytest.approx(0.2, abs=0.005)


def test_the_guard_keeps_a_structured_head_sparse_and_sends_a_noisy_one_dense():
    layout, good, _ = planted(grid=(32, 12, 24), dim=128)
    qkv = [torch.cat([x, torch.randn_like(x)], dim=1).to(DEVICE, torch.bfloat16) for x in good]
    attention = Watched(
        layout, None, Dispatcher(pool=SparsePool(BACKENDS)), 128, DEVICE, error_budget=0.3
    )
    out = attention(*qkv)
    truth = dense(*qkv)
    assert attention.attention.levels[0][0] < 2 == attention.attention.rungs[0][1]
    assert relative(out[:, 0], truth[:, 0]) < 0.3 and relative(out[:, 1], truth[:, 1]) < 0.01


def test_comfy_kitchens_int8_passes_its_check_where_it_is_installed():
    pytest.importorskip("comfy_kitchen")
    qkv = model_inputs(20_000, 4, DEVICE, torch.bfloat16)
    assert (
        run_trial("int8", LOSSY_KERNELS["int8"], qkv, Float32Baseline(*qkv), runs=0).problem is None
    )


@pytest.mark.parametrize(("on_gpu", "pageable"), [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("int8", [False, True])
def test_kept_rows_come_back_although_their_source_is_overwritten_at_once(on_gpu, pageable, int8):
    rows = torch.randn(9000, 5376, device=DEVICE, dtype=torch.bfloat16)
    kept = KeptRows(rows, Storage(on_gpu, int8, pageable))
    before = rows.clone()
    kept.save(rows)
    kept.restore(rows.zero_())
    assert relative(rows, before) <= (0.01 if int8 else 0)


def test_a_full_width_block_stays_under_8_gb():
    peaks = {row["name"]: row["peak_bytes"] for row in bench_step(runs=1)["rows"]}
    assert max(peaks[name] for name in ("dense", "sparse", "reuse-sparse", "rejected")) < 8e9
