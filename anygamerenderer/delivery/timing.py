"""Where each of a render's frames falls among the delivery's, and where its shots change."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from ..geometry import FPS
from ..video.canvas import Size
from ..video.source import Source
from ..video.timeline import resample

_THUMBNAIL = Size(96, 64)


class Cut(NamedTuple):
    """The render's seconds at the last frame of one shot, and at the first of the next."""

    before: Fraction
    after: Fraction


def cuts_at(firsts: Iterable[int], rate: Fraction) -> list[Cut]:
    """The cuts of a clip whose shots start at those frames."""
    return [Cut((frame - 1) / rate, frame / rate) for frame in sorted(set(firsts) - {0})]


class TimedShot(NamedTuple):
    """One shot's frames, in the render and in the delivery."""

    rendered: range
    delivered: range


@dataclass(frozen=True)
class DeliveryClock:
    """A delivery's clock."""

    rate: Fraction
    frame_count: int
    start: Fraction = Fraction(0)
    """The source's seconds at the first frame."""
    shown: Sequence[Fraction] = ()
    """For each frame of the blockout, the source's seconds that it showed. Empty leaves the render's own times."""

    @classmethod
    def on_source(
        cls, source: Source, start: Fraction, end: Fraction, rate: Fraction, is_retimed: bool
    ) -> "DeliveryClock":
        """The clock of a span of the source. `is_retimed` says that the render was made from it at 24 fps.

        Each frame then goes back to the time of the source's frame that it showed, which takes out the judder.
        """
        # A slow source repeats its frames in the blockout, and a quicker delivery has a use for all of them.
        if not is_retimed or source.rate < min(rate, Fraction(FPS)):
            return cls(rate, max(1, round((end - start) * rate)), start)
        beats = (number / source.rate for number in count(math.floor(start * source.rate)))
        frames = math.ceil((end - start) * FPS) + 1
        shown = list(resample(((beat, beat) for beat in beats), start, frames, source.rounding))
        return cls(rate, max(1, round((end - shown[0]) * rate)), shown[0], shown)

    def position(self, seconds: Fraction) -> Fraction:
        """Where a time of the render falls, counted in the delivery's frames."""
        if not self.shown:
            return seconds * self.rate
        index = min(math.floor(seconds * FPS), len(self.shown) - 2)
        early, late = self.shown[index : index + 2]
        return (early + (late - early) * (seconds * FPS - index) - self.start) * self.rate

    def shots(
        self,
        cuts: Sequence[Cut],
        rate: Fraction,
        frame_count: int,
        locate: Callable[[range], int] = lambda frames: frames[-1],
    ) -> list[TimedShot]:
        """The shots of a render of that rate and length. `locate` chooses a cut's frame among those that it may be.

        Frames that another program has interpolated across a cut belong to no shot.
        """
        firsts = [0]
        for cut in cuts:
            earliest = math.floor(self.position(cut.before)) + 1
            possible = range(earliest, math.ceil(self.position(cut.after)) + 1)
            first = locate(possible) if len(possible) > 1 else possible.stop - 1
            firsts.append(min(max(first, firsts[-1]), self.frame_count))
        starts = [0, *(math.ceil(cut.after * rate) for cut in cuts)]
        stops = [*(math.floor(cut.before * rate) + 1 for cut in cuts), frame_count]
        edges = pairwise([*firsts, self.frame_count])
        shots: list[TimedShot] = []
        for start, stop, (first, end) in zip(starts, stops, edges, strict=True):
            if start < min(stop, frame_count):
                shots.append(TimedShot(range(start, stop), range(first, end)))
            else:  # a slower render has no frame of it
                shots[-1] = shots[-1]._replace(delivered=range(shots[-1].delivered.start, end))
        return shots

    def cut_in(self, source: Source, possible: range) -> int:
        """The one of those frames at which the source changes most."""
        before = self.start + (possible.start - 1) / self.rate
        with closing(source.pictures(before)) as timed:
            pictures = resample(timed, before, len(possible) + 1, source.rounding, self.rate)
            thumbnails = np.array([picture(_THUMBNAIL) for picture in pictures], np.int16)
        changes = np.abs(np.diff(thumbnails, axis=0)).mean((1, 2, 3))
        return possible[int(changes.argmax())]
