"""One pass of the sampler: what each block does at each step. All that the fast tier learns lives and ends here."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from ..errors import is_out_of_memory
from ..geometry import chunked_activations
from ..progress import Progress
from .block import BlockLayers, run_block
from .kernels.dispatch import Dispatcher
from .layout import AlignedVideos, RowLayout, RowRanges
from .memory import FreeMemory, free_memory
from .record import StepRecord
from .reuse import PersistentScope, ReferenceReuse
from .sparse.backends import SPARSE_POOL
from .sparse.guarded import DENSEST, KernelSet, SparseAttention
from .sparse.tiles import Tiling, tile_size
from .tuning import Tier, Tuning

T = TypeVar("T")

DENSE_STEPS = 2
DENSE_BLOCKS = 2
_SPARE_BYTES = 2 * 2**30
_SIGMA_ROUNDING = 1e-5
"""How far, relatively, a sampler's float32 arithmetic may have moved a level of its schedule."""


class Step(NamedTuple):
    """The point of the schedule at which the network is evaluated."""

    number: int
    """The steps that are done. A sampler such as Heun's evaluates the network twice with one number."""
    sigma: float
    """The video's noise level."""

    @classmethod
    def at(cls, sigma: float, schedule: Sequence[float]) -> "Step":
        """The step that starts at `sigma` or passes through it. `schedule` falls, and ends with the result's level."""
        reached = [level for level in schedule[1:-1] if sigma <= level * (1 + _SIGMA_ROUNDING)]
        return cls(len(reached), sigma)


def is_sparse(step: int, block: int, blocks: int) -> bool:
    """The first steps and the blocks at each end stay dense: fewer blocks in a model that would have none left."""
    edge = min(DENSE_BLOCKS, (blocks - 1) // 2)
    return step >= DENSE_STEPS and edge <= block < blocks - edge


class Pass:
    """The attention path's state for one window.

    An engine wraps each evaluation of its network in `step`, and hands each block to `block`.
    """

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
        """Tensors that outlive a step are made inside `lasting()`."""
        self._layout = layout
        self._blocks = blocks
        self._record = tier.record
        self._progress = progress
        self._device = device
        self._dense = partial(self._run_and_record, dispatcher, dispatcher)
        self._sparse: SparseAttention | None = None
        self._reuse: ReferenceReuse | None = None
        self._reference_rows = range(0)
        self._step = -1
        self._activation_bytes = 0
        if tier.tuning is None:
            return
        if isinstance(layout.videos, str):
            self._record.dense_because = layout.videos
            progress.warn(f"fast runs as exact, with dense attention, because {layout.videos}.")
            return
        self._reference_rows = layout.videos.reference_rows
        exact = self._dense
        self._dense = partial(self._run_and_record, dispatcher, dispatcher.quickest)
        backend = Dispatcher(tier.tuning.backend, progress, SPARSE_POOL)
        kernels = KernelSet(exact, self._dense, partial(self._run_and_record, backend, backend))
        with lasting():
            self._sparse = self._plan_sparse(layout.videos, tier.tuning, kernels)
        if tier.tuning.reuse:
            self._reuse = ReferenceReuse(
                blocks, tier.tuning.drift_limit, self._spare_memory, lasting, self._record, progress
            )

    def _plan_sparse(
        self, videos: AlignedVideos, tuning: Tuning, kernels: KernelSet
    ) -> SparseAttention | None:
        """The pass's sparse attention, or None where it would save too little."""
        if tuning.density == 1:
            self._record.dense_because = "density is 1"
            return None
        layout = self._layout
        query_sets = [layout.everything, layout.without(self._reference_rows), (layout.results,)]
        tiling = Tiling(layout.rows, videos, tile_size(videos.grid))
        sparse = SparseAttention(tiling, query_sets, tuning, kernels, self._device)
        least = sparse.queries[layout.everything].least_density
        reason = f"the tiles that are always kept make a density of {least:.2f}"
        if least > max(DENSEST, tuning.density):
            self._record.dense_because = reason
            self._progress.note(
                f"Attention stays dense: {reason}, as they do in a small or crowded clip."
            )
            return None
        if least > tuning.density:
            self._progress.note(
                f"Sparse attention cannot reach {tuning.density:g} in this clip: {reason}."
            )
        if videos.proxies is None:
            self._progress.note(
                "The proxies' tiles are not known, so not kept apart. Use Conditioning (AGR)."
            )
        return sparse

    def _run_and_record(
        self, dispatcher: Dispatcher, kernel: Callable[..., Tensor], *inputs: Any
    ) -> Tensor:
        """Run one of `dispatcher`'s kernels, and record which it chose."""
        out = kernel(*inputs)
        if dispatcher.last:
            self._record.kernels.add(dispatcher.last)
        return out

    def _spare_memory(self) -> FreeMemory:
        """The memory that is free beside a block's own activations."""
        free = free_memory(self._device)
        on_device = self._activation_bytes + _SPARE_BYTES
        on_host = _SPARE_BYTES if self._device.type == "cuda" else on_device
        return FreeMemory(free.gpu - on_device, free.host - on_host)

    def step(self, forward: Callable[[], T], at: Step | None = None) -> T:
        """Evaluate the network, by calling `forward`, at that point of the schedule or else at the next step.

        If memory runs out while the reference is being kept, that is given up, and the step runs again in full.
        """
        self._step = at.number if at else self._step + 1
        sigma = at.sigma if at else None
        reused = self._reuse is not None and self._reuse.ready(self._step)
        self._record.steps.append(StepRecord(reused=reused, sigma=sigma))
        try:
            return forward()
        except Exception as error:
            if not (self._reuse and self._reuse.active and is_out_of_memory(error)):
                raise
        self._reuse.stop(f"memory ran short at step {self._step + 1}")
        self._record.steps[-1] = StepRecord(sigma=sigma)
        return forward()

    @property
    def step_record(self) -> StepRecord:
        """The record of the step that is running."""
        return self._record.steps[-1]

    def abandon_step(self) -> None:
        """Forget a step that was broken off, and that the engine will run without this pass."""
        self._record.steps.pop()

    def block(self, index: int, layers: BlockLayers, x: Tensor) -> None:
        """Run one block of the current step. `x` is [rows, width], and is changed in place."""
        query_rows = self._layout.everything
        if self._reuse:
            reference = x[self._reference_rows.start : self._reference_rows.stop]
            self._activation_bytes = chunked_activations(*x.shape) * x.element_size()
            if self.step_record.reused:
                self._reuse.restore(index, reference)
                query_rows = self._layout.without(self._reference_rows)
            else:
                self._reuse.refresh(self._step, index, reference)
        if index == self._blocks - 1:
            query_rows = (self._layout.results,)
        run_block(layers, x, query_rows, partial(self._attend, index, query_rows))

    def _attend(self, index: int, query_rows: RowRanges, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        record = self.step_record
        if self._sparse and is_sparse(self._step, index, self._blocks):
            return self._sparse(index, query_rows, record, q, k, v)
        pairs = q.shape[1] * q.shape[2] * k.shape[2]
        record.pairs += pairs
        record.exact_pairs += pairs
        return self._dense(q, k, v)

    def close(self) -> None:
        if self._reuse:
            self._reuse.close()
        self._sparse = None
        self._reuse = None
