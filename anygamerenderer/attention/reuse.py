"""Reference reuse: on some steps the reference's rows are not computed, but taken from the last full step."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from ..progress import Progress
from .memory import FreeMemory, KeptRows, Storage, find_places, release_pinned_memory
from .record import PassRecord

FULL_STEPS = 2
"""The steps at the start that reuse nothing. They also give the first measure of drift."""
PERIOD = 2
"""Steps from one refresh to the next."""
_DRIFT_STRIDE = 61
"""Drift is measured on one reference row in so many."""

PersistentScope = Callable[[], AbstractContextManager[object]]
"""A context in which to make tensors that outlive a step."""


def is_reused(step: int) -> bool:
    return step >= FULL_STEPS and (step - FULL_STEPS + 1) % PERIOD != 0


class ReferenceReuse:
    """The reference's input to every block, kept from one full step for the step after it."""

    def __init__(
        self,
        blocks: int,
        limit: float,
        room: Callable[[], FreeMemory],
        lasting: PersistentScope,
        record: PassRecord,
        progress: Progress,
    ) -> None:
        """`limit` is the drift at which reuse stops. `room()` is the memory that is free beside a block's own work."""
        self._blocks = blocks
        self._drift_limit = limit
        self._spare_memory = room
        self._persistent = lasting
        self._record = record
        self._progress = progress
        self._storages: list[Storage] | None = None
        """The storage in use, and then those to fall back to."""
        self._first_refused: Storage | None = None
        self._kept: dict[int, KeptRows] = {}
        self._samples: dict[int, Tensor] = {}
        self.active = True

    def ready(self, step: int) -> bool:
        return is_reused(step) and len(self._kept) == self._blocks

    def restore(self, block: int, rows: Tensor) -> None:
        self._kept[block].restore(rows)

    def refresh(self, step: int, block: int, rows: Tensor) -> None:
        """Measure and keep `rows`, the reference's input to that block on a full step."""
        if self.active:
            self._measure_drift(step, block, rows[::_DRIFT_STRIDE])
        # Not at the first step, when the host has yet to load all the weights that it will.
        if self.active and step >= FULL_STEPS - 1:
            self._keep(block, rows)

    def _measure_drift(self, step: int, block: int, sample: Tensor) -> None:
        if block not in self._samples:
            with self._persistent():
                self._samples[block] = sample.clone()
            return
        now = sample.float()
        record = self._record.steps[-1]
        drift = float((now - self._samples[block]).norm() / now.norm().clamp_min(1e-20))
        record.drift = max(record.drift or 0, drift)
        self._samples[block].copy_(sample)
        if not drift <= self._drift_limit:
            self.stop(
                f"the reference drifted by {drift:.2f} at step {step + 1}, past the limit of {self._drift_limit:g}"
            )

    def _keep(self, block: int, rows: Tensor) -> None:
        if self._storages is None:
            self._storages = find_places(rows, self._blocks, self._spare_memory())
        if not self._storages:
            return self.stop(
                f"there is no room for its {self._blocks * rows.nbytes / 1e9:.1f} GB, nor as int8"
            )
        while block not in self._kept:
            storage = self._storages[0]
            try:
                with self._persistent():
                    self._kept[block] = KeptRows(rows, storage)
            # A refusal to pin memory has no type or wording of its own.
            except (RuntimeError, MemoryError):
                self._first_refused = self._first_refused or storage
                if len(self._storages) == 1:
                    return self.stop(
                        f"memory ran short {self._first_refused}, and wherever else there was room"
                    )
                # The blocks before this one are kept again at the next step, which is then a full one.
                self._release()
                del self._storages[0]
                self._progress.note(
                    f"Memory was refused {storage}, so the reference is kept {self._storages[0]}."
                )
        self._record.reuse_kept = str(self._storages[0])
        self._kept[block].save(rows)

    def _release(self) -> None:
        self._kept.clear()
        if self._storages and not self._storages[0].on_gpu:
            release_pinned_memory()

    def stop(self, reason: str) -> None:
        self._record.reuse_stopped = reason
        self._progress.note(f"Reference reuse stopped: {reason}.")
        self.close()
        torch.cuda.empty_cache()

    def close(self) -> None:
        self.active = False
        self._samples.clear()
        self._release()
