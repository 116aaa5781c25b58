"""Reference reuse: on some steps the reference's rows are not computed, but taken from the last full step."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor

from ..progress import Progress
from .memory import FreeMemory, KeptRows, Storage, find_places, release_pinned_memory
from .record import PassRecord

FULL_STEPS = 2
"""At the start. They also give the first measure of drift, before anything is reused."""
PERIOD = 2
"""Steps from one refresh to the next."""
_DRIFT_STRIDE = 61

PersistentScope = Callable[[], AbstractContextManager[object]]
"""A context in which to make tensors that outlive a step."""


def is_reused(step: int) -> bool:
    return step >= FULL_STEPS and (step - FULL_STEPS + 1) % PERIOD != 0


class ReferenceReuse:
    def __init__(
        self,
        blocks: int,
        limit: float,
        room: Callable[[], FreeMemory],
        lasting: PersistentScope,
        record: PassRecord,
        progress: Progress,
    ) -> None:
        """`room` is what is free beside a block's own work."""
        self._blocks = blocks
        self._limit = limit
        self._room = room
        self._lasting = lasting
        self._record = record
        self._progress = progress
        self._places: list[Storage] | None = None
        """The one in use, and then those to fall back to."""
        self._first_refused: Storage | None = None
        self._kept: dict[int, KeptRows] = {}
        self._samples: dict[int, Tensor] = {}
        self.active = True

    def ready(self, step: int) -> bool:
        return is_reused(step) and len(self._kept) == self._blocks

    def restore(self, block: int, rows: Tensor) -> None:
        self._kept[block].restore(rows)

    def refresh(self, step: int, block: int, rows: Tensor) -> None:
        """`rows` is the reference's input to that block, on a full step."""
        if self.active:
            self._measure(step, block, rows[::_DRIFT_STRIDE])
        if (
            self.active and step >= FULL_STEPS - 1
        ):  # by now the host has loaded all the weights that it will
            self._keep(block, rows)

    def _measure(self, step: int, block: int, sample: Tensor) -> None:
        if block not in self._samples:
            with self._lasting():
                self._samples[block] = sample.clone()
            return
        now = sample.float()
        noted = self._record.steps[-1]
        drift = float((now - self._samples[block]).norm() / now.norm().clamp_min(1e-20))
        noted.drift = max(noted.drift or 0, drift)
        self._samples[block].copy_(sample)
        if not drift <= self._limit:
            self.stop(
                f"the reference drifted by {drift:.2f} at step {step + 1}, past the limit of {self._limit:g}"
            )

    def _keep(self, block: int, rows: Tensor) -> None:
        if self._places is None:
            self._places = find_places(rows, self._blocks, self._room())
        if not self._places:
            return self.stop(
                f"there is no room for its {self._blocks * rows.nbytes / 1e9:.1f} GB, nor as int8"
            )
        while block not in self._kept:
            place = self._places[0]
            try:
                with self._lasting():
                    self._kept[block] = KeptRows(rows, place)
            except (
                RuntimeError,
                MemoryError,
            ):  # a refusal to pin memory has no type or wording of its own
                self._first_refused = self._first_refused or place
                if len(self._places) == 1:
                    return self.stop(
                        f"memory ran short {self._first_refused}, and wherever else there was room"
                    )
                self._release()  # the blocks before this one are kept again at the next step, which is then a full one
                del self._places[0]
                self._progress.note(
                    f"Memory was refused {place}, so the reference is kept {self._places[0]}."
                )
        self._record.reuse_kept = str(self._places[0])
        self._kept[block].save(rows)

    def _release(self) -> None:
        self._kept.clear()
        if self._places and not self._places[0].on_gpu:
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
