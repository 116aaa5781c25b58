"""A recording's shots, and the survey of each. One level's colours say nothing about another's."""

from bisect import bisect_right
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from ..progress import Progress, tracked
from ..video.blockout import Blockout
from ..video.canvas import Size
from ..vision.boxes import covering
from ..vision.cuts.finder import find_cuts
from ..vision.footage.survey import Survey
from ..vision.samples import Samples
from .plan import ConformPlan, PlanBox

_KEPT = (
    3  # surveys: the whole clip's, a shot's, and that of the shot from which a pick is carried over
)
_GLANCE = 448  # pixels on the long side, at which cuts are looked for


class Shots:
    """Reads the recording only when it is asked, and keeps the last few surveys."""

    def __init__(self, recording: Blockout) -> None:
        self._whole = replace(recording, size=recording.source.size, fit="stretch")
        self.span = range(recording.frame_count)
        self._ranges: list[range] = []
        self._progress = Progress()
        self._samples = lru_cache(_KEPT)(self._take)
        self._surveys = lru_cache(_KEPT)(self._survey)

    def ranges(self, progress: Progress | None = None) -> list[range]:
        """Each shot's frames."""
        if not self._ranges:
            scale = min(1, _GLANCE / max(self._whole.size))
            small = replace(self._whole, size=Size(*(round(it * scale) for it in self._whole.size)))
            frames = tracked(
                small.frames(), len(self.span), "Finding the cuts", progress or Progress()
            )
            cuts = find_cuts(frames)
            self._ranges = [range(*ends) for ends in pairwise([0, *cuts, len(self.span)])]
        return self._ranges

    def shot_of(self, number: int) -> range:
        shots = self.ranges()
        return shots[bisect_right(shots, number, key=lambda shot: shot.start) - 1]

    def survey(
        self, frames: range, plan: ConformPlan, progress: Progress, find_borders: bool = False
    ) -> Survey:
        """The survey of what a plan leaves in view of some frames. Its samples count from the first of them."""
        self._progress = progress
        crop = plan.crop or (None if find_borders else PlanBox(0, 0, *self._whole.size))
        return self._surveys(frames, crop, tuple(plan.hide))

    def _take(self, frames: range) -> Samples:
        return Samples.take(self._whole.part(frames.start, len(frames)), self._progress)

    def _survey(self, frames: range, crop: PlanBox | None, hide: tuple[PlanBox, ...]) -> Survey:
        samples = self._samples(frames)
        sizes = self._whole.size, samples.size
        hidden = [covering(box.corners, *sizes) for box in hide]
        return Survey.of(samples, covering(crop.corners, *sizes) if crop else None, hidden)
