"""The step cache: where the first block does much what it did a step ago, the other blocks are taken to do so too."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..progress import Progress
from .entity_rows import rows_by_entity
from .layout import AlignedVideos
from .memory import NoRoomError, RowStore
from .record import PassRecord

MOST_SKIPS = 3
"""The most steps that are skipped in a row."""
PROBE, OTHER_BLOCKS = BUFFERS = range(2)
"""What is kept: the first block's residual at the last step, and the other blocks' at the last computed step."""
_MEASURED_ROWS = 4096


class ChangeProbe:
    """Measures how far the first block's residual has changed, in the video, in the audio and in each entity."""

    def __init__(self, results: range, videos: AlignedVideos) -> None:
        rows = torch.arange(len(results))
        video = rows[videos.target - results.start :][: len(videos.reference_rows)]
        audio = rows[torch.isin(rows, video, invert=True)]
        self._groups = {
            "video": [video],
            "audio": [audio],
            "entities": [video[entity] for entity in rows_by_entity(videos)],
        }

    def changes(self, residual: Tensor, previous: Tensor) -> dict[str, float]:
        """The mean absolute change as a share of the previous mean. For the entities, it is the largest of any one."""
        sums = []
        parts = zip(residual.split(_MEASURED_ROWS), previous.split(_MEASURED_ROWS), strict=True)
        for now, before in parts:
            before = before.float()
            sums.append(torch.stack([(now - before).abs().sum(1), before.abs().sum(1)], dim=1))
        by_row = torch.cat(sums).cpu()
        changes = {}
        for name, groups in self._groups.items():
            if groups:
                change, size = torch.stack([by_row[rows].sum(0) for rows in groups]).unbind(1)
                changes[name] = float((change / size.clamp_min(1e-30)).max())
        return changes


class StepCache:
    """Decides at each step whether the blocks after the first run. It is given only the target's and audio's rows."""

    def __init__(
        self,
        threshold: float,
        probe: ChangeProbe,
        store: RowStore,
        record: PassRecord,
        progress: Progress,
    ) -> None:
        self._threshold = threshold
        self._probe = probe
        self._store = store
        self._record = record
        self._progress = progress
        self._skips = 0
        self._has_residual = False
        """Whether the store holds the other blocks' residual. During a computed step it holds their input."""
        self.active = True

    def first_block(self, rows: Tensor, run: Callable[[], None], may_skip: bool) -> bool:
        """Call `run`, which is the first block, on `rows`. If the step is skipped, finish `rows` and return True."""
        residual = rows.clone()
        run()
        torch.sub(rows, residual, out=residual)
        changes = self._record.steps[-1].cache_change
        if PROBE in self._store:
            changes |= self._probe.changes(residual, self._restored(PROBE, rows))
        self._save(PROBE, residual)
        # A NaN is not steady.
        is_steady = bool(changes) and all(change < self._threshold for change in changes.values())
        is_kept = self._has_residual and OTHER_BLOCKS in self._store
        if may_skip and is_steady and is_kept and self._skips < MOST_SKIPS:
            rows += self._restored(OTHER_BLOCKS, rows)
            self._skips += 1
            return True
        self._skips = 0
        self._has_residual = False
        self._save(OTHER_BLOCKS, rows)
        return False

    def after_last_block(self, rows: Tensor) -> None:
        """Keep what the blocks after the first have added to `rows`."""
        if OTHER_BLOCKS in self._store:
            residual = self._restored(OTHER_BLOCKS, rows)
            self._save(OTHER_BLOCKS, torch.sub(rows, residual, out=residual))
            self._has_residual = True

    def _restored(self, buffer: int, like: Tensor) -> Tensor:
        rows = torch.empty_like(like)
        self._store.restore(buffer, rows)
        return rows

    def _save(self, buffer: int, rows: Tensor) -> None:
        try:
            if self.active:
                self._store.save(buffer, rows)
        except NoRoomError as reason:
            self.stop(str(reason))

    def stop(self, reason: str) -> None:
        self._record.cache_off = reason
        self._progress.note(f"The step cache stopped: {reason}.")
        self.close()
        torch.cuda.empty_cache()

    def close(self) -> None:
        self.active = False
        self._store.release()
