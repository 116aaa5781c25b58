"""The memory plan for the real model, worked out on the meta device."""

import weakref

import pytest
import torch
from diffusers import MiniMaxH3Transformer3DModel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from anygamerenderer.errors import MemoryShortError
from anygamerenderer.geometry import Geometry
from anygamerenderer.render.headless import memory
from anygamerenderer.render.headless.memory import GIB, Need, check_fit, place
from anygamerenderer.render.headless.transformer import route_attention


@pytest.fixture(scope="module")
def transformer():
    with torch.device("meta"):
        return MiniMaxH3Transformer3DModel().to(torch.bfloat16)


def need(transformer, frames):
    working = memory.transformer_working(transformer.config, Geometry(frames).rows(), torch.bfloat16)
    return Need.of(transformer, torch.bfloat16, working, streams=True)


class LiveBytes(TorchDispatchMode):
    def __init__(self, weights):
        super().__init__()
        self.seen, self.live, self.peak = weakref.WeakSet(w.untyped_storage() for w in weights), 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(out) if isinstance(leaf, torch.Tensor)):
            if storage not in self.seen:
                self.seen.add(storage)
                self.add(storage.nbytes())
                weakref.finalize(storage, self.add, -storage.nbytes())
        return out

    def add(self, size):
        self.live += size
        self.peak = max(self.peak, self.live)


@torch.no_grad()
def test_the_estimate_covers_what_a_real_block_allocates(transformer):
    rows = Geometry(124).rows()
    route_attention(transformer, lambda q, k, v: torch.empty_like(q))  # a fused kernel allocates only its result
    with torch.device("meta"), LiveBytes(transformer.parameters()) as counter:
        hidden, time = torch.empty(1, rows, 5376, dtype=torch.bfloat16), torch.empty(3, 2688)
        transformer.transformer_blocks[0](
            hidden, time, torch.empty(rows).long(), transformer.rope(torch.empty(rows, 3))
        )
    assert 0.75 < counter.peak / memory.transformer_working(transformer.config, rows, torch.bfloat16) <= 1


@pytest.mark.parametrize("frames", [124, 362])
def test_the_real_model_fits_an_80_gb_gpu(transformer, frames):
    assert need(transformer, frames).weights / GIB == pytest.approx(61.7, abs=0.1)
    check_fit({"transformer": need(transformer, frames)}, 78 * GIB, 120 * GIB)


@pytest.mark.parametrize(
    ("gpu", "host", "message"),
    [
        (None, 500 * GIB, "need a CUDA GPU.*--model miniature"),
        (78 * GIB, 60 * GIB, "transformer needs about 71 GiB of host memory, and 60 GiB is free"),
        (15 * GIB, 120 * GIB, r"needs about \d\d GiB on the GPU.*15 GiB is free.*--window"),
    ],
)
def test_a_machine_that_is_too_small_is_told_why(transformer, gpu, host, message):
    with pytest.raises(MemoryShortError, match=message):
        check_fit({"transformer": need(transformer, 124)}, gpu, host)


@pytest.mark.parametrize(("blocks_of_room", "streamed"), [(10, 0), (9.5, 2), (4, 7), (1, 10)])
def test_what_stays_on_the_gpu_leaves_room_for_a_block_in_transit(blocks_of_room, streamed):
    model = torch.nn.ModuleList(torch.nn.Linear(16, 16, bias=False) for _ in range(10))
    needed = Need.of(model, torch.float32, 1000, streams=True)
    assert place(model, torch.device("cpu"), needed, needed.working + int(1024 * blocks_of_room)) == streamed
    assert sum(block.weight.is_meta for block in model) == streamed


def test_a_containers_limit_counts(tmp_path):
    (tmp_path / "memory.max").write_text("max\n")
    assert memory.host_free(tmp_path) > 2**20
    (tmp_path / "memory.max").write_text(f"{2**20}\n")
    assert memory.host_free(tmp_path) < 2**20
