"""Telling cuts from flashes, shakes and quick moves.

A cut changes the picture far more than any step in the second before or after it, and the picture does not come
back. It is one step, or it runs through blended frames, or through blank ones as a fade does.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...video.canvas import Frame
from .glance import Change, Glance, Thumbnail, is_blend, thumbnail

_LEAST = 0.25  # of the detail, which a cut changes
_AROUND = 24  # frames to either side, with whose steps a cut is compared
_OVER_AROUND = 3  # times the strength of any of those steps, which a cut has
_MARGIN = 0.2  # the strength that it has beyond that, which a recording that stalls lacks
_OVER_BESIDE = 4.5  # times the strength of all that changes just before it, or just after
_PLAIN_CUT = 4  # the strength from which a step around it is taken for another cut, and left out
_SHORTEST = 3  # frames in a shot. Large steps that lie closer are a quick turn
_HOLD = 6  # frames for which a slow recording shows one picture, at 4 fps
_REPEAT = 0.05  # levels by which a repeated picture differs, on average
_RETURN = 12  # frames within which a picture comes back after a flash or a passing tree
_BLANK = 3  # times fewer detailed blocks, and none new: such a frame is blank but for its HUD
_BLENDS = (1, 2, 4, 8)  # frames from the middle of a dissolve to its ends


class _Picture(NamedTuple):
    frame: int
    pixels: Thumbnail
    blocks: int
    step: Change | None
    """From the picture before it, or None if it repeats that one."""
    blank: "_Picture | None" = None
    """The last of the emptiest frames that were passed over between the two."""


class CutFinder:
    """Takes a clip's frames in order, and keeps thumbnails of the last few seconds."""

    def __init__(self) -> None:
        self._ahead = _AROUND + max(_BLENDS)
        self._pictures: deque[_Picture] = deque(maxlen=2 * self._ahead + 1)
        self._blank: _Picture | None = None
        self._last: Glance | None = None
        self._count = 0
        self._cuts: dict[int, int] = {}
        """Each cut so far, and the first frame that is wholly of its shot."""

    def add(self, frame: Frame) -> None:
        pictures, blank = self._pictures, self._blank
        seen = Glance(thumbnail(frame))
        last = self._last or seen
        is_repeat = np.abs(seen.pixels - last.pixels).mean() < _REPEAT
        step = None if is_repeat else last.change_to(seen)
        picture = _Picture(self._count, seen.pixels, len(seen.detail), step)
        self._count += 1
        most = max((each.blocks for each in list(pictures)[-_RETURN:]), default=0)
        if _BLANK * picture.blocks <= most and not (step and step.gained >= _LEAST):
            if not blank or picture.blocks <= blank.blocks:
                self._blank = picture
            return
        if blank:
            picture = picture._replace(step=_change(last.pixels, seen.pixels, blank), blank=blank)
        self._last, self._blank = seen, None
        pictures.append(picture)
        self._judge(len(pictures) - 1 - self._ahead, self._cuts)

    def cuts(self) -> tuple[int, ...]:
        """The first frame of each shot after the first."""
        cuts = self._cuts.copy()
        for index in range(len(self._pictures))[-self._ahead :]:
            self._judge(index, cuts)
        return tuple(cuts)

    def _judge(self, index: int, cuts: dict[int, int]) -> None:
        """Add the cut that has its middle at this picture, if there is one."""
        pictures = list(self._pictures)
        if not _SHORTEST <= index <= len(pictures) - _SHORTEST:
            return
        middle = pictures[index]
        settled = next(reversed(cuts.values()), 0)
        for first, last in [(index - 1, index), *((index - by, index + by) for by in _BLENDS)]:
            if first < 0 or last >= len(pictures) or pictures[first].frame < settled:
                return
            if last == index:
                may_be = bool(middle.step and middle.step.share >= _LEAST)
            else:
                is_whole = pictures[last].frame - pictures[first].frame == last - first
                may_be = is_whole and is_blend(
                    *(pictures[at].pixels for at in (first, index, last))
                )
            if may_be and _is_cut(pictures, first, last):
                cuts[middle.blank.frame + 1 if middle.blank else middle.frame] = pictures[
                    last
                ].frame
                return


def _change(one: Thumbnail, other: Thumbnail, blank: _Picture | None) -> Change:
    """A HUD that stays lit through a fade is no sign that the shot goes on, so it is taken out of both."""
    hud = blank.pixels if blank else 0
    return Glance(one - hud).change_to(Glance(other - hud))


def _is_cut(pictures: list[_Picture], first: int, last: int) -> bool:
    """Whether the change between these two pictures stands out, and lasts."""
    blank = pictures[last].blank

    def between(*ends: int) -> Change:
        one, other = (pictures[min(max(at, 0), len(pictures) - 1)].pixels for at in ends)
        return _change(one, other, blank)

    cut = between(first, last)
    # A spawn only adds detail, and a death only removes some. A blend may be a change of light, so it needs more.
    own = _LEAST / 2 if last - first == 1 else 2 * _LEAST
    if cut.gained < own or between(last, first).gained < own:
        return False
    before = [each.step for each in pictures[first:0:-1][:_AROUND]]
    after = [each.step for each in pictures[last + 1 :][:_AROUND]]
    around = before + after
    if 3 * sum(step.share >= _LEAST for step in around if step) >= len(around):
        return False  # flicker
    # A camera that eases to another place may begin with its largest step, so the next ones count together.
    near = _HOLD if 2 * around.count(None) >= len(around) else _SHORTEST - 1
    beside = [sum(step.strength for step in side[:near] if step) for side in (before, after)]
    # Things move on during a dissolve, and behind blank frames.
    gap = min(pictures[last].frame - pictures[first].frame, _HOLD) if blank else last - first
    if gap > 1:
        beside += [between(first - gap, first).strength, between(last, last + gap).strength]
    others = [step.strength for step in around if step and step.strength < _PLAIN_CUT]
    bar = max(_MARGIN + _OVER_AROUND * max(others, default=0), _OVER_BESIDE * max(beside))
    # Blank frames are half of the evidence.
    if cut.strength < (bar / 2 if blank else bar):
        return False
    # A marching crowd soon looks as it did before a respawn. A flash that weak fails above, by its way back.
    return (cut.strength < 1 and not blank) or all(
        between(*ends).share > cut.share / 2
        for by in range(1, _RETURN + 1)
        for ends in ((first, last + by), (first - by, last), (first - by, last + by))
    )


def find_cuts(frames: Iterable[Frame]) -> tuple[int, ...]:
    finder = CutFinder()
    for frame in frames:
        finder.add(frame)
    return finder.cuts()
