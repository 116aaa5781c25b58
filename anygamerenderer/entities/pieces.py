"""The connected patches of proxy colour in a frame, without the backdrop and without fringes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..video.canvas import Frame
from ..video.proxy_map import COLOURS, hue_and_chroma, hue_difference
from .backdrop import VIVID, Backdrop
from .runs import Ints, Runs, components

_SAME_HUE = 14  # degrees. Named hues are at least 26 apart
_FRINGE_WIDTH = 3.5  # pixels; more beside a large patch, whose edge an encoder blurs further
_ABOVE_BACKDROP = 8  # levels of chroma by which a whole patch must clear the backdrop's ceiling


@dataclass(frozen=True)
class Pieces:
    runs: Runs
    """Labelled with 1 + the piece's index."""
    area: NDArray[np.float64]
    width: NDArray[np.float64]
    """Twice the area over the perimeter: a line's width, or a disc's radius."""
    rgb: NDArray[np.float64]
    """The mean along its middle."""

    @classmethod
    def measure(cls, frame: Frame, runs: Runs, contacts: tuple[Ints, Ints, Ints]) -> "Pieces":
        index, (one, other, shared) = runs.label - 1, contacts
        area = np.bincount(index, runs.length).astype(float)
        inside = np.bincount(index[one], shared * (index[one] == index[other]), len(area))
        perimeter = 2 * (area + np.bincount(index) - inside)
        middles = frame[runs.row, (runs.left + runs.right) // 2] * runs.length[:, None]
        rgb = np.stack([np.bincount(index, channel) / area for channel in middles.T], axis=1)
        return cls(runs, area, 2 * area / perimeter, rgb)

    def only(self, kept: NDArray[np.bool_]) -> "Pieces":
        runs = self.runs.relabelled(np.where(kept, np.cumsum(kept), 0)[self.runs.label - 1])
        return Pieces(runs, self.area[kept], self.width[kept], self.rgb[kept])


def find_pieces(frame: Frame, backdrop: Backdrop) -> tuple[Pieces, int]:
    """Also gives the number of the backdrop's pixels."""
    runs = Runs.of(backdrop.labels(frame))
    one, other, shared = contacts = runs.contacts()
    alike = runs.label[one] == runs.label[other]
    group = components(len(runs), one[alike], other[alike])
    patches = Pieces.measure(frame, runs.relabelled(group + 1), contacts)
    hue, chroma = hue_and_chroma(patches.rgb)
    behind = (np.bincount(group, runs.label > len(COLOURS)) > 0) | (chroma < backdrop.limit(hue) + _ABOVE_BACKDROP)
    first, second, shared = group[one[~alike]], group[other[~alike]], shared[~alike]
    kept = ~behind & ~_fringes(patches, behind, first, second, shared)
    backdrop_area = int(patches.area[behind].sum())

    # A hue on the border between two names breaks one proxy into patches of both.
    same = (np.abs(hue_difference(hue[first], hue[second])) < _SAME_HUE) & ~behind[first] & ~behind[second]
    if same.any():
        # Each joins one larger neighbour, or a blend would join the two proxies that it lies between.
        pairs = np.stack([first[same], second[same]])
        smaller, larger = np.take_along_axis(pairs, patches.area[pairs].argsort(0), 0)
        smaller, chosen = np.unique(smaller, return_index=True)
        whole = components(len(hue), smaller, larger[chosen])
        patches = Pieces.measure(frame, runs.relabelled(whole[group] + 1), contacts)
        apart = whole[first] != whole[second]
        first, second, shared = whole[first[apart]], whole[second[apart]], shared[apart]
        behind = np.bincount(whole, behind) > 0
        kept = ~behind & ~_fringes(patches, behind, first, second, shared)
    return patches.only(kept), backdrop_area


def _fringes(patches: Pieces, behind: NDArray[np.bool_], first: Ints, second: Ints, shared: Ints) -> NDArray[np.bool_]:
    """A fringe is narrow, lies along a neighbour, and is a blend: of its colour with grey, or of two neighbours'."""
    own, neighbour = np.r_[first, second], np.r_[second, first]
    hue, chroma = hue_and_chroma(patches.rgb)
    turn = hue_difference(hue[neighbour], hue[own])

    def any_neighbour(is_so: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(own, is_so, len(hue)) > 0

    narrow = any_neighbour(patches.width[own] < np.clip(patches.width[neighbour] / 4, _FRINGE_WIDTH, 2 * _FRINGE_WIDTH))
    faded = any_neighbour(chroma[neighbour] * np.cos(np.radians(turn)) > chroma[own])
    strong = chroma[neighbour] > 0.7 * chroma[own]
    between = any_neighbour(strong & (turn > 0) & (turn < 100)) & any_neighbour(strong & (turn < 0) & (turn > -100))
    seam = any_neighbour(behind[neighbour] & (chroma[own] < np.minimum(VIVID, 1.5 * chroma[neighbour])))
    along = np.bincount(own, np.r_[shared, shared], len(hue)) > 0.15 * 2 * patches.area / patches.width
    return narrow & along & (faded | between | seam)
