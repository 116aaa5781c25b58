"""A region: one thing's pixels in one frame. The survey's patches, the proxies' blobs and Conform's bodies are such."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from ..video.canvas import Size
from .boxes import Rectangle, as_boxes, enclosing, is_sprawling, overlaps, widened, window_of

Mask = NDArray[np.bool_]
TOUCHING = np.ones((3, 3), bool)
"""The neighbourhood in which pixels that meet at a corner are connected."""
_SLENDER = 8  # length over breadth. A standing figure has 4, and a flat aircraft 6


@dataclass(frozen=True, eq=False)
class Region:
    left: int
    top: int
    mask: Mask
    """Its pixels, within its box."""
    frame: int = 0
    """Its frame's index, if it was found in a stack of frames."""
    group: int = 0
    """Its class's index, such as that of its entry in a conform plan's `proxies`."""
    likeness: float = 1
    """The share of its main colour's pixels that closely match its class's colour."""
    track: int = -1
    """The number that a `Linker` gave it, if it has been linked."""

    @classmethod
    def tight(cls, mask: Mask, left: int = 0, top: int = 0) -> "Region | None":
        """All the pixels of a mask whose corner is at `left` and `top`, or None if it has none."""
        return next(regions_of(mask.view(np.uint8), left, top), None)

    @property
    def box(self) -> Rectangle:
        height, width = self.mask.shape
        return self.left, self.top, self.left + width, self.top + height

    @property
    def window(self) -> tuple[int, slice, slice]:
        """Its box, as an index into a stack of frames."""
        return self.frame, *window_of(self.box)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def depth(self) -> NDArray[np.int32]:
        """How many pixels each of its pixels is from the outside."""
        return scipy.ndimage.distance_transform_cdt(np.pad(self.mask, 1), "taxicab")[1:-1, 1:-1]

    @property
    def middle(self) -> tuple[int, int]:
        """The column and row of the pixel that is deepest inside it."""
        deepest = np.argwhere(self.depth == self.depth.max())
        row, column = deepest[len(deepest) // 2].tolist()
        return self.left + column, self.top + row

    @cached_property
    def is_stout(self) -> bool:
        """Whether it is too broad to be a line, at any angle."""
        if self.area >= max(self.mask.shape) ** 2 / 4:
            return True  # nothing slender has so many pixels
        spread = np.cov(np.nonzero(self.mask), bias=True) + np.eye(2) / 12
        narrow, long = np.linalg.eigvalsh(spread)
        return bool(np.sqrt(long / narrow) <= _SLENDER)

    def is_compact(self, size: Size) -> bool:
        """Whether it is shaped like an entity: neither a line, nor spread over a picture of this size."""
        return self.is_stout and not is_sprawling(self.box, *size)

    def is_at(self, x: int, y: int, reach: int = 0) -> bool:
        """Whether it has a pixel within `reach` of a point."""
        x -= self.left
        y -= self.top
        return bool(self.mask[window_of((x, y, x + 1, y + 1), reach)].any())

    def mask_in(self, box: Rectangle) -> Mask:
        """Its pixels, within a larger box that holds its own."""
        left, top, right, bottom = box
        mask = np.zeros((bottom - top, right - left), bool)
        height, width = self.mask.shape
        mask[self.top - top :, self.left - left :][:height, :width] = self.mask
        return mask

    def shared(self, other: "Region") -> int:
        """How many pixels it has in common with another."""
        if not overlaps(as_boxes(self.box), as_boxes(other.box)).any():
            return 0
        box = enclosing([self.box, other.box])
        return int(np.count_nonzero(self.mask_in(box) & other.mask_in(box)))

    def iou(self, other: "Region") -> float:
        shared = self.shared(other)
        return shared / (self.area + other.area - shared)

    def around(self, reach: int, size: Size) -> "Region":
        """The same pixels, in a box that is larger by `reach` on each side, as far as the picture goes."""
        box = widened(self.box, reach, size)
        return Region(*box[:2], self.mask_in(box), self.frame)


def regions_of(labels: NDArray[np.integer], left: int = 0, top: int = 0) -> Iterator[Region]:
    """A region for each label from 1, in a label map whose corner is at `left` and `top`."""
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
        yield Region(left + columns.start, top + rows.start, labels[rows, columns] == label)
