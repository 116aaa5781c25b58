"""Where each solid really is in a frame. A pixel belongs to whatever is nearest at its centre."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...video.canvas import Frame

OwnerRuns = NDArray[np.int64]
"""Runs of pixels, as [n, 4]: the owner, the row, the first pixel, and the pixel after the last."""


class Box(NamedTuple):
    """A rectangle in pixels, measured from the top left."""

    x: int
    y: int
    width: int
    height: int


class Sighting(NamedTuple):
    """Where one proxy is seen in one frame."""

    pixels: int
    """How many of its pixels are visible: at least one."""
    box: Box
    """The box around its visible pixels."""
    whole_box: Box
    """The box around what would be visible if nothing stood in front of it."""


@dataclass(frozen=True)
class Drawing:
    """A drawn frame, with where each proxy is in it."""

    pixels: Frame
    visible: OwnerRuns
    covered: OwnerRuns
    """The pixels that each proxy covers, whether it is visible or hidden there."""

    @cached_property
    def owners(self) -> NDArray[np.int32]:
        """The number of the proxy that each pixel shows, or −1, as [height, width]."""
        height, width = self.pixels.shape[:2]
        owner, row, first, stop = self.visible.T
        steps = np.zeros((height, width + 1), np.int32)
        steps[row, first] = owner + 1
        steps[row, stop] -= owner + 1
        return steps.cumsum(1, dtype=np.int32)[:, :width] - 1

    @cached_property
    def sightings(self) -> dict[int, Sighting]:
        """Each proxy's sighting, by its number. A proxy with no visible pixel has none."""
        owner, _, first, stop = self.visible.T
        pixels = np.bincount(owner, stop - first)
        whole = _boxes(self.covered)
        return {
            key: Sighting(int(pixels[key]), box, whole[key])
            for key, box in _boxes(self.visible).items()
        }


def _boxes(runs: OwnerRuns) -> dict[int, Box]:
    runs = runs[runs[:, 0].argsort()]
    owners, starts = np.unique(runs[:, 0], return_index=True)
    top, left = np.minimum.reduceat(runs[:, 1:3], starts).T
    bottom, right = np.maximum.reduceat(runs[:, 1::2], starts).T
    boxes = np.stack([left, top, right - left, bottom + 1 - top], 1)
    return {owner: Box(*box) for owner, box in zip(owners.tolist(), boxes.tolist(), strict=True)}
