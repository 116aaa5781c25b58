"""Which pieces are parts of one proxy that something in front of it has cut apart."""

import numpy as np
from numpy.typing import NDArray

from ..video.canvas import Frame
from ..video.proxy_map import hue_and_chroma, hue_difference
from .pieces import Pieces
from .runs import Ints

_MAX_PIECES = 400  # of one colour. More are texture, and pairing them all would take long
_REACH = 2  # pixels from a piece's edge at which its surroundings are read
_CONTRAST = 7  # levels
_WIRE = 0.45  # a wire frame fills less of its box than this


def pairs_to_join(frame: Frame, boxes: Ints, area: NDArray, colour: Ints) -> tuple[Ints, Ints]:
    """[2, n] twice: the pairs that lie as the two sides of a cut would, and those of them that show the occluder."""
    members = np.flatnonzero(np.bincount(colour)[colour] <= _MAX_PIECES)
    pairs = members[np.array(np.nonzero(np.triu(colour[members, None] == colour[members], 1)))]
    one, other = boxes[pairs]
    gap = np.maximum(one[:, :2], other[:, :2]) - np.minimum(one[:, 2:], other[:, 2:])  # along x and y; < 0 overlaps
    sides = boxes[:, 2:] - boxes[:, :2]
    shorter, longer = sides[pairs].min(0), sides[pairs].max(0)

    # Compression breaks a wire frame's lines, so its pieces need only be close.
    wiry = (area < _WIRE * sides.prod(1))[pairs].any(0)
    nested = gap.max(1) < np.where(wiry, np.maximum(3, longer.max(1) / 10), 0)
    likely, certain = nested.copy(), nested.copy()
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
    boxes, area, (hue, chroma) = pieces.runs.boxes(len(pieces.area)), pieces.area, hue_and_chroma(pieces.rgb)
    sides = boxes[:, 2:] - boxes[:, :2]
    large = np.flatnonzero(sides.min(1) >= 12)[:_MAX_PIECES]
    beyond = np.maximum(boxes[large, :2] - boxes[:, None, :2], boxes[:, None, 2:] - boxes[large, 2:]).max(2)
    turn = np.abs(hue_difference(hue[:, None], hue[large]))
    tinted = (area < _WIRE * sides.prod(1))[large] & (turn < 60) & (beyond <= sides[large].max(1) / 5 + _REACH)
    echo = (
        (pieces.width[:, None] < 2.5) & (beyond <= 3 * _REACH) & (turn < 20) & (chroma[:, None] < 0.7 * chroma[large])
    )
    return ((tinted | echo) & (8 * area[:, None] < area[large])).any(1)


def _occluded(frame: Frame, one: Ints, other: Ints) -> NDArray[np.bool_]:
    """Between two proxies in a row shows the same background as beside them. An occluder looks different, and its
    edges go on past the pieces' ends. The boxes are side by side."""
    swap = (one[:, 0] > other[:, 0])[:, None]
    left, right = np.where(swap, other, one).T, np.where(swap, one, other).T
    middle = (left[2] + right[0] - 1) // 2

    def differ(rows: Ints, columns: Ints, others: Ints) -> NDArray[np.bool_]:
        rows = rows.clip(0, frame.shape[0] - 1)
        first, second = (frame[rows, x.clip(0, frame.shape[1] - 1)].sum(-1, np.int32) for x in (columns, others))
        return np.abs(first - second) > 3 * _CONTRAST

    top, bottom = np.maximum(left[1], right[1]), np.minimum(left[3], right[3])
    rows = top + (bottom - top) * np.arange(1, 6)[:, None] // 6
    inner = np.minimum(left[2] + _REACH, middle), np.maximum(right[0] - 1 - _REACH, middle)
    unlike = differ(rows, inner[0], left[0] - 1 - _REACH).sum(0) + differ(rows, inner[1], right[2] + _REACH).sum(0)
    junctions = sum(
        differ(np.stack([box[1] - 1 - _REACH, box[3] + _REACH]), within, edge).sum(0)
        for box, within, edge in ((left, inner[0], left[2] - 1 - _REACH), (right, inner[1], right[0] + _REACH))
    )
    # An occluder leaves ends of one height. A near proxy beside a far one does not.
    even = bottom - top >= 0.45 * np.maximum(left[3] - left[1], right[3] - right[1])
    return even & (unlike / 10 + junctions / 4 >= 0.9)
