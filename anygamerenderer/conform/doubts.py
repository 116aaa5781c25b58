"""What Conform was unsure of, and the watch that each followed thing's masks keep on themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from ..geometry import FPS
from ..prompt.spec import Color
from ..video.canvas import Size
from ..vision.regions import TOUCHING, Region
from .plan import PlanBox

Trouble = Literal["vanishes", "balloons", "shrinks", "splits", "changes"]
DoubtCode = (
    Literal["no-entities", "weak-entity", "may-be-scenery", "left-out", "overlay", "may-be-hud"]
    | Literal["scenery-colour", "missed-pick"]
    | Trouble
)

TROUBLES: dict[Trouble, str] = {
    "vanishes": "is lost {when}, away from the picture's edge. Unless it is hidden then, pick it there.",
    "balloons": "balloons {when}, and may be fused with something. Subtract that from it there.",
    "shrinks": "shrinks {when}. Unless it is partly hidden then, add the rest to it there.",
    "splits": "is in pieces {when}. Unless something is in front of it then, pick it there.",
    "changes": "changes its colours {when}. If the mask has gone over to something else, pick it there.",
}
_OTHER_SIZE = 1.6  # the area of its box over the usual one, or the other way round
_SUDDEN = 1.3  # the same from frame to frame, which a thing that comes nearer does not reach
_UNLIKE = 0.5  # likeness to the picked thing
_BRIEF = 3  # frames: a shorter trouble does not show in a render


@dataclass(frozen=True)
class Doubt:
    """Something that Conform may have wrong."""

    code: DoubtCode
    message: str
    box: PlanBox | None = None
    """Where to look, in the upright recording's pixels."""
    seconds: float | None = None
    """When to look, from the start of the span."""
    color: Color | None = None
    """The colour that the plan gives it, if any."""
    point: tuple[float, float] | None = None
    """A point on it, at `seconds`."""
    during: tuple[float, float] | None = None
    """The first and the last second for which it holds."""
    candidate: int | None = None
    """Its number on the sheet."""

    def __str__(self) -> str:
        return self.message


def seconds_of(frames: range) -> tuple[float, float]:
    return round(frames.start / FPS, 3), round(frames.stop / FPS, 3)


def when(frames: range) -> str:
    return "from {:.2f} to {:.2f} s".format(*seconds_of(frames))


class Outline(NamedTuple):
    """What the watch needs of a thing's mask in one frame. The default is a frame without it."""

    extent: int = 0
    """The area of its box."""
    is_at_edge: bool = False
    is_split: bool = False
    likeness: float = 1

    @classmethod
    def of(cls, region: Region | None, size: Size) -> "Outline":
        if region is None:
            return cls()
        left, top, right, bottom = region.box
        gap = min(left, top, size.width - right, size.height - bottom)
        areas = np.bincount(ndimage.label(region.mask, TOUCHING)[0][region.mask])
        is_split = areas.max() < 0.8 * region.area
        return cls(region.mask.size, gap <= 0.01 * max(size), bool(is_split), region.likeness)


def troubles(sightings: Sequence[Outline]) -> Iterator[tuple[Trouble, range]]:
    """What goes wrong with one thing's masks in a shot, and in which of its frames."""
    extents, at_edge, is_split, likeness = np.array(sightings, float).T
    shows = extents > 0
    usual = np.median(extents[shows]) if shows.any() else 0
    near = ndimage.maximum_filter1d(extents, _BRIEF), ndimage.minimum_filter1d(extents, _BRIEF)
    jumps = near[0] > _SUDDEN * near[1]
    found: dict[Trouble, np.ndarray] = {
        "vanishes": ~shows,
        "balloons": extents > _OTHER_SIZE * usual,
        "shrinks": shows & (_OTHER_SIZE * extents < usual) & (at_edge == 0),
        "splits": is_split > 0,
        "changes": likeness < _UNLIKE,
    }
    for trouble, frames in found.items():
        # A trouble that comes and goes is named once.
        runs = ndimage.label(ndimage.maximum_filter1d(frames, FPS // 2))[0] * frames
        for (run,) in ndimage.find_objects(runs):
            wider = slice(max(0, run.start - 1), run.stop + 1)
            has_left = trouble == "vanishes" and at_edge[wider].any()
            is_gradual = trouble in ("balloons", "shrinks") and not jumps[wider].any()
            if frames[run].sum() >= min(_BRIEF, len(frames)) and not (has_left or is_gradual):
                yield trouble, range(run.start, run.stop)
