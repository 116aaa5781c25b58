"""Following one thing from frame to frame with SAM 2, and finding it again when it is lost."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..video.canvas import Frame
from ..vision.boxes import Rectangle, as_boxes, centres, sides, window_of
from ..vision.proxies.proxy_map import Floats
from ..vision.regions import TOUCHING, Region
from .appearance import bins_of, histogram, likeness, resemblance
from .sam2 import Sam2
from .segmenting import region_of, size_of, window_around

_SAME_COLOURS = 0.5  # likeness to how it looked at first, or a moment ago
_SAME_OUTLINE = 0.65  # the same for its IoU, by which it is known through a flash or a new skin
_SEARCH_STEP = 3  # pixels


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A thing's mask in one frame, from which it is followed."""

    number: int
    picture: Frame
    region: Region

    @cached_property
    def colours(self) -> Floats:
        return histogram(bins_of(self.picture[window_of(self.region.box)][self.region.mask]))


class Tracker:
    """Shows the model a window that moves with the thing. Frames may come in either order."""

    def __init__(self, model: Sam2, anchor: Keyframe) -> None:
        self._first = self._last = anchor
        self._sides = sides(as_boxes(anchor.region.box))[0]
        self._speed = np.zeros(2)
        self._missed = 0
        size = size_of(anchor.picture)
        window = window_of(window_around(anchor.region.box, size))
        mask = anchor.region.mask_in((0, 0, *size))
        self._memory = model.memory_of(anchor.picture[window], mask[window])

    def __call__(self, picture: Frame) -> Region | None:
        """The thing in the next frame, with its likeness to the anchor, or None where it does not show."""
        for window in self._windows(picture):
            region = region_of(self._memory.look(picture[window_of(window)]), picture, window, 0.05)
            seen = Keyframe(0, picture, self._own_pieces(region, picture)) if region else None
            if seen and self._is_it(seen):
                # Only what was seen is remembered, so whatever hides the thing does not take its place.
                self._memory.keep()
                self._go_on(seen)
                return replace(seen.region, likeness=likeness(seen.colours, self._first.colours))
        self._missed += 1
        self._speed *= 0
        return None

    def _windows(self, picture: Frame) -> Iterator[Rectangle]:
        """Where it should be, and where its colours are. Once it is lost, its colours come first."""
        expected = self._window_at(_middle(self._last.region) + self._speed, picture)
        if not self._missed:
            yield expected
        bins = bins_of(picture[::_SEARCH_STEP, ::_SEARCH_STEP])
        width, height = np.maximum(1, self._sides // _SEARCH_STEP).astype(int).tolist()
        found = resemblance(self._first.colours, histogram(bins), bins, (height, width))
        row, column = np.unravel_index(found.argmax(), found.shape)
        yield self._window_at(np.array([column, row]) * _SEARCH_STEP, picture)
        if self._missed % 2:
            yield expected

    def _window_at(self, middle: np.ndarray, picture: Frame) -> Rectangle:
        box = [*(middle - self._sides / 2), *(middle + self._sides / 2)]
        return window_around(box, size_of(picture))

    def _own_pieces(self, region: Region, picture: Frame) -> Region:
        """A mask less the loose pieces that have none of the thing's colours: the model may add a neighbour."""
        labels, count = ndimage.label(region.mask, TOUCHING)
        is_known = self._first.colours[bins_of(picture[window_of(region.box)])] > 1e-3
        known = np.asarray(ndimage.mean(is_known, labels, range(1, count + 1)))
        is_kept = np.r_[False, known >= known.max() / 2]
        return Region.tight(is_kept[labels], region.left, region.top) or region

    def _is_it(self, seen: Keyframe) -> bool:
        for known in (self._first, self._last):
            old = known.region
            across, down = (_middle(seen.region) - _middle(old)).round().astype(int).tolist()
            outline = replace(old, left=old.left + across, top=old.top + down).iou(seen.region)
            if outline >= _SAME_OUTLINE or likeness(seen.colours, known.colours) >= _SAME_COLOURS:
                return True
        return False

    def _go_on(self, seen: Keyframe) -> None:
        if not self._missed:
            self._speed = (_middle(seen.region) - _middle(self._last.region)) / 2
        # The window shrinks slowly, since a thing that is half hidden is soon whole again.
        self._sides = np.maximum(sides(as_boxes(seen.region.box))[0], 0.97 * self._sides)
        self._last = seen
        self._missed = 0


def _middle(region: Region) -> np.ndarray:
    return centres(as_boxes(region.box))[0]
