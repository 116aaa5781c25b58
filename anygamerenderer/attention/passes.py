"""One pass of the sampler: what each block does at each step. All that the fast tier learns lives and ends here."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..errors import is_out_of_memory
from ..geometry import chunked_activations
from ..progress import Progress
from .block import BlockLayers, run_block
from .kernels.dispatch import Dispatcher
from .layout import AlignedVideos, RowLayout, RowRanges
from .memory import FreeMemory, free_memory
from .record import StepRecord, Tier
from .reuse import PersistentScope, ReferenceReuse
from .sparse.backends import SPARSE_POOL
from .sparse.guarded import DENSEST, KernelSet, SparseAttention
from .sparse.tiles import Tiling, tile_size
from .tuning import Tuning

T = TypeVar("T")

DENSE_STEPS = DENSE_BLOCKS = 2
_SPARE_BYTES = 2 * 2**30


def is_sparse(step: int, block: int, blocks: int) -> bool:
    """The first steps and the blocks at each end stay dense: fewer blocks in a model that would have none left."""
    edge = min(DENSE_BLOCKS, (blocks - 1) // 2)
    return step >= DENSE_STEPS and edge <= block < blocks - edge


class Pass:
    """An engine wraps each evaluation of its network in `step`, and hands each block to `block`."""

    def __init__(
        self,
        layout: RowLayout,
        blocks: int,
        dispatcher: Dispatcher,
        tier: Tier,
        progress: Progress,
        device: torch.device,
        lasting: PersistentScope = nullcontext,
    ) -> None:
        self._layout = layout
        self._blocks = blocks
        self._dispatcher = dispatcher
        self._record = tier.record
        self._progress = progress
        self._device = device
        self._dense = partial(self._noting, dispatcher, dispatcher)
        self._sparse: SparseAttention | None = None
        self._reuse: ReferenceReuse | None = None
        self._reference = range(0)
        self._step = -1
        self._working = 0
        if tier.tuning is None:
            return
        if isinstance(layout.videos, str):
            self._record.dense_because = layout.videos
            progress.warn(f"fast runs as exact, with dense attention, because {layout.videos}.")
            return
        self._reference = layout.videos.reference_rows
        exact = self._dense
        self._dense = partial(self._noting, dispatcher, dispatcher.quickest)
        backend = Dispatcher(tier.tuning.backend, progress, SPARSE_POOL)
        with lasting():
            kernels = KernelSet(exact, self._dense, partial(self._noting, backend, backend))
            self._sparse = self._plan(layout.videos, tier.tuning, kernels)
        if tier.tuning.reuse:
            self._reuse = ReferenceReuse(
                blocks, tier.tuning.drift_limit, self._room, lasting, self._record, progress
            )

    def _plan(
        self, videos: AlignedVideos, tuning: Tuning, kernels: KernelSet
    ) -> SparseAttention | None:
        if tuning.density == 1:
            self._record.dense_because = "density is 1"
            return None
        layout = self._layout
        askers = [layout.everything, layout.without(self._reference), (layout.results,)]
        tiling = Tiling(layout.rows, videos, tile_size(videos.grid))
        sparse = SparseAttention(tiling, askers, tuning, kernels, self._device)
        least = sparse.queries[layout.everything].least_density
        forced = f"the tiles that are always kept make a density of {least:.2f}"
        if least > max(DENSEST, tuning.density):
            self._record.dense_because = forced
            self._progress.note(
                f"Attention stays dense: {forced}, as they do in a small or crowded clip."
            )
            return None
        if least > tuning.density:
            self._progress.note(
                f"Sparse attention cannot reach {tuning.density:g} in this clip: {forced}."
            )
        if videos.proxies is None:
            self._progress.note(
                "The proxies' tiles are not known, so not kept apart. Use Conditioning (AGR)."
            )
        return sparse

    def _noting(self, dispatcher: Dispatcher, call: Callable[..., Tensor], *inputs: Any) -> Tensor:
        out = call(*inputs)
        self._record.kernels.update(filter(None, [dispatcher.last]))
        return out

    def _room(self) -> FreeMemory:
        room = free_memory(self._device)
        needed = self._working + _SPARE_BYTES
        return FreeMemory(
            room.gpu - needed, room.host - (_SPARE_BYTES if self._device.type == "cuda" else needed)
        )

    def step(self, forward: Callable[[], T]) -> T:
        """If memory runs out while the reference is being kept, that is given up, and the step runs again in full."""
        self._step += 1
        self._record.steps.append(
            StepRecord(reused=bool(self._reuse and self._reuse.ready(self._step)))
        )
        try:
            return forward()
        except Exception as error:
            if not (self._reuse and self._reuse.active and is_out_of_memory(error)):
                raise
        self._reuse.stop(f"memory ran short at step {self._step + 1}")
        self._record.steps[-1] = StepRecord()
        return forward()

    @property
    def step_record(self) -> StepRecord:
        """The record of the step that is running."""
        return self._record.steps[-1]

    def abandon_step(self) -> None:
        """Forget a step that was broken off, and that the engine will run without this pass."""
        self._record.steps.pop()

    def block(self, index: int, layers: BlockLayers, x: Tensor) -> None:
        """`x` is [rows, width], and is changed in place."""
        noted = self.step_record
        asking = self._layout.everything
        if self._reuse:
            reference = x[self._reference.start : self._reference.stop]
            self._working = chunked_activations(*x.shape) * x.element_size()
            if noted.reused:
                self._reuse.restore(index, reference)
                asking = self._layout.without(self._reference)
            else:
                self._reuse.refresh(self._step, index, reference)
        if index == self._blocks - 1:
            asking = (self._layout.results,)
        run_block(layers, x, asking, partial(self._attend, index, asking, noted))

    def _attend(
        self, index: int, asking: RowRanges, noted: StepRecord, q: Tensor, k: Tensor, v: Tensor
    ) -> Tensor:
        if self._sparse and is_sparse(self._step, index, self._blocks):
            return self._sparse(index, asking, noted, q, k, v)
        pairs = q.shape[1] * q.shape[2] * k.shape[2]
        noted.pairs = noted.pairs + pairs
        noted.exact_pairs = noted.exact_pairs + pairs
        return self._dense(q, k, v)

    def close(self) -> None:
        if self._reuse:
            self._reuse.close()
        self._sparse = self._reuse = None
