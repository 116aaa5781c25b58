"""The connected patches of proxy colour in a frame, without the backdrop and without fringes.

Which pieces are parts of one proxy that something in front of it has cut apart.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...video.canvas import Frame
from ...video.proxy_map import COLOURS, hue_and_chroma, hue_difference
from .backdrop import VIVID, Backdrop
from .runs import Ints, PixelRuns, components

_SAME_HUE = 14  # degrees. Named hues are at least 26 apart
_FRINGE_WIDTH = 3.5  # pixels; more beside a large patch, whose edge an encoder blurs further
_ABOVE_BACKDROP = 8  # levels of chroma by which a whole patch must clear the backdrop's ceiling


@dataclass(frozen=True)
class Pieces:
    runs: PixelRuns
    """Labelled with 1 + the piece's index."""
    area: NDArray[np.float64]
    width: NDArray[np.float64]
    """Twice the area over the perimeter: a line's width, or a disc's radius."""
    rgb: NDArray[np.float64]
    """The mean along its middle."""

    @classmethod
    def measure(cls, frame: Frame, runs: PixelRuns, contacts: tuple[Ints, Ints, Ints]) -> "Pieces":
        index = runs.label - 1
        (one, other, shared) = contacts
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
    runs = PixelRuns.of(backdrop.labels(frame))
    one, other, shared = contacts = runs.contacts()
    alike = runs.label[one] == runs.label[other]
    group = components(len(runs), one[alike], other[alike])
    patches = Pieces.measure(frame, runs.relabelled(group + 1), contacts)
    hue, chroma = hue_and_chroma(patches.rgb)
    behind = (np.bincount(group, runs.label > len(COLOURS)) > 0) | (
        chroma < backdrop.limit(hue) + _ABOVE_BACKDROP
    )
    first = group[one[~alike]]
    second = group[other[~alike]]
    shared = shared[~alike]
    kept = ~behind & ~_fringes(patches, behind, first, second, shared)
    backdrop_area = int(patches.area[behind].sum())

    # A hue on the border between two names breaks one proxy into patches of both.
    same = (
        (np.abs(hue_difference(hue[first], hue[second])) < _SAME_HUE)
        & ~behind[first]
        & ~behind[second]
    )
    if same.any():
        # Each joins one larger neighbour, or a blend would join the two proxies that it lies between.
        pairs = np.stack([first[same], second[same]])
        smaller, larger = np.take_along_axis(pairs, patches.area[pairs].argsort(0), 0)
        smaller, chosen = np.unique(smaller, return_index=True)
        whole = components(len(hue), smaller, larger[chosen])
        patches = Pieces.measure(frame, runs.relabelled(whole[group] + 1), contacts)
        apart = whole[first] != whole[second]
        first = whole[first[apart]]
        second = whole[second[apart]]
        shared = shared[apart]
        behind = np.bincount(whole, behind) > 0
        kept = ~behind & ~_fringes(patches, behind, first, second, shared)
    return patches.only(kept), backdrop_area


def _fringes(
    patches: Pieces, behind: NDArray[np.bool_], first: Ints, second: Ints, shared: Ints
) -> NDArray[np.bool_]:
    """A fringe is narrow, lies along a neighbour, and is a blend: of its colour with grey, or of two neighbours'."""
    own = np.r_[first, second]
    neighbour = np.r_[second, first]
    hue, chroma = hue_and_chroma(patches.rgb)
    turn = hue_difference(hue[neighbour], hue[own])

    def any_neighbour(is_so: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(own, is_so, len(hue)) > 0

    narrow = any_neighbour(
        patches.width[own] < np.clip(patches.width[neighbour] / 4, _FRINGE_WIDTH, 2 * _FRINGE_WIDTH)
    )
    faded = any_neighbour(chroma[neighbour] * np.cos(np.radians(turn)) > chroma[own])
    strong = chroma[neighbour] > 0.7 * chroma[own]
    between = any_neighbour(strong & (turn > 0) & (turn < 100)) & any_neighbour(
        strong & (turn < 0) & (turn > -100)
    )
    seam = any_neighbour(
        behind[neighbour] & (chroma[own] < np.minimum(VIVID, 1.5 * chroma[neighbour]))
    )
    along = (
        np.bincount(own, np.r_[shared, shared], len(hue)) > 0.15 * 2 * patches.area / patches.width
    )
    return narrow & along & (faded | between | seam)


_MAX_PIECES = 400  # of one colour. More are texture, and pairing them all would take long
_REACH = 2  # pixels from a piece's edge at which its surroundings are read
_CONTRAST = 7  # levels
_WIRE = 0.45  # a wire frame fills less of its box than this


def pairs_to_join(frame: Frame, boxes: Ints, area: NDArray, colour: Ints) -> tuple[Ints, Ints]:
    """[2, n] twice: the pairs that lie as the two sides of a cut would, and those of them that show the occluder."""
    members = np.flatnonzero(np.bincount(colour)[colour] <= _MAX_PIECES)
    pairs = members[np.array(np.nonzero(np.triu(colour[members, None] == colour[members], 1)))]
    one, other = boxes[pairs]
    gap = np.maximum(one[:, :2], other[:, :2]) - np.minimum(
        one[:, 2:], other[:, 2:]
    )  # along x and y; < 0 overlaps
    sides = boxes[:, 2:] - boxes[:, :2]
    shorter = sides[pairs].min(0)
    longer = sides[pairs].max(0)

    # Compression breaks a wire frame's lines, so its pieces need only be close.
    wiry = (area < _WIRE * sides.prod(1))[pairs].any(0)
    nested = gap.max(1) < np.where(wiry, np.maximum(3, longer.max(1) / 10), 0)
    likely = nested.copy()
    certain = nested.copy()
    for axis, picture in enumerate((frame, frame.swapaxes(0, 1))):
        across = 1 - axis
        level = -gap[:, across] >= 0.7 * shorter[:, across]
        close = gap[:, axis] <= np.maximum(shorter[:, across], sides[pairs].sum(0)[:, axis]) * 1.5
        chosen = np.flatnonzero(level & close & ~nested)
        if len(chosen):
            order = [axis, across, axis + 2, across + 2]
            likely[chosen] = True
            certain[chosen] |= _occluded(picture, one[chosen][:, order], other[chosen][:, order])
    return pairs[:, likely], pairs[:, certain]


def scraps(pieces: Pieces) -> NDArray[np.bool_]:
    """Compression leaves faint echoes beside a proxy, and tints bits of a wire frame with a neighbouring hue."""
    boxes = pieces.runs.boxes(len(pieces.area))
    area = pieces.area
    (hue, chroma) = hue_and_chroma(pieces.rgb)
    sides = boxes[:, 2:] - boxes[:, :2]
    large = np.flatnonzero(sides.min(1) >= 12)[:_MAX_PIECES]
    beyond = np.maximum(
        boxes[large, :2] - boxes[:, None, :2], boxes[:, None, 2:] - boxes[large, 2:]
    ).max(2)
    turn = np.abs(hue_difference(hue[:, None], hue[large]))
    tinted = (
        (area < _WIRE * sides.prod(1))[large]
        & (turn < 60)
        & (beyond <= sides[large].max(1) / 5 + _REACH)
    )
    echo = (
        (pieces.width[:, None] < 2.5)
        & (beyond <= 3 * _REACH)
        & (turn < 20)
        & (chroma[:, None] < 0.7 * chroma[large])
    )
    return ((tinted | echo) & (8 * area[:, None] < area[large])).any(1)


def _occluded(frame: Frame, one: Ints, other: Ints) -> NDArray[np.bool_]:
    """Between two proxies in a row shows the same background as beside them. An occluder looks different, and its
    edges go on past the pieces' ends. The boxes are side by side."""
    swap = (one[:, 0] > other[:, 0])[:, None]
    left = np.where(swap, other, one).T
    right = np.where(swap, one, other).T
    middle = (left[2] + right[0] - 1) // 2

    def differ(rows: Ints, columns: Ints, others: Ints) -> NDArray[np.bool_]:
        rows = rows.clip(0, frame.shape[0] - 1)
        first, second = (
            frame[rows, x.clip(0, frame.shape[1] - 1)].sum(-1, np.int32) for x in (columns, others)
        )
        return np.abs(first - second) > 3 * _CONTRAST

    top = np.maximum(left[1], right[1])
    bottom = np.minimum(left[3], right[3])
    rows = top + (bottom - top) * np.arange(1, 6)[:, None] // 6
    inner = np.minimum(left[2] + _REACH, middle), np.maximum(right[0] - 1 - _REACH, middle)
    unlike = differ(rows, inner[0], left[0] - 1 - _REACH).sum(0) + differ(
        rows, inner[1], right[2] + _REACH
    ).sum(0)
    junctions = sum(
        differ(np.stack([box[1] - 1 - _REACH, box[3] + _REACH]), within, edge).sum(0)
        for box, within, edge in (
            (left, inner[0], left[2] - 1 - _REACH),
            (right, inner[1], right[0] + _REACH),
        )
    )
    # An occluder leaves ends of one height. A near proxy beside a far one does not.
    even = bottom - top >= 0.45 * np.maximum(left[3] - left[1], right[3] - right[1])
    return even & (unlike / 10 + junctions / 4 >= 0.9)
