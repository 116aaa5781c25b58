"""What a recording has around the game's picture: black bars, a window's frame and its title bar."""

import numpy as np

from ..boxes import Rectangle
from ..samples import Frames, difference

FRAME = 0.02  # of the side: a window's frame is a few pixels thick
_SAME = 14  # levels by which compression moves a flat colour
_BLUR = 2  # rows over which scaling and compression spread a band's edge
_TITLE = 0.15  # of the side: a title bar, with a menu, on a small window
_BARS = 0.4  # of the side: upright video in a wide picture leaves bars of 0.34


def find_picture(frames: Frames) -> Rectangle:
    """The rectangle within a recording's borders."""
    left, right = _borders(frames[::2].swapaxes(1, 2), may_be_titled=False)
    top, bottom = _borders(frames[::2, :, left:right], may_be_titled=True)
    return left, top, right, bottom


def _borders(frames: Frames, may_be_titled: bool) -> tuple[int, int]:
    """The picture's first row, and the one after its last.

    A still camera also shows a flat sky over a straight horizon. So a thick band must have a title, or a twin opposite.
    """
    height = frames.shape[1]
    (first, titled), (last, _) = _band(frames), _band(frames[:, ::-1])
    alike = np.median(difference(frames[0, first // 2], frames[0, -1 - last // 2])) <= _SAME
    twins = alike and 2 * min(first, last) >= max(first, last)
    top = first if twins or first <= (_TITLE if may_be_titled and titled else FRAME) * height else 0
    return top, height - (last if twins or last <= FRAME * height else 0)


def _band(frames: Frames) -> tuple[int, bool]:
    """The height of the flat, unchanging band along the top, and whether it has marks such as a title."""
    rows = frames[:, : int(_BARS * frames.shape[1])]
    colour = np.median(rows[0], axis=1).astype(np.uint8)
    plain = (difference(rows, colour[:, None]) <= _SAME).mean((0, 2))
    steady = (difference(rows, rows[:1]) <= _SAME).mean((0, 2)) > 0.9
    height = 0
    for start in range(min(_BLUR + 1, len(colour))):
        # A title covers under half of a row. A frame's line may lie above it.
        inside = steady & (plain > 0.5) & (difference(colour, colour[start]) <= _SAME)
        end = start + int(np.r_[inside[start:], False].argmin())
        if start < end < len(colour) - _BLUR:
            # A sky fades, and a band ends at once.
            step = difference(rows[:, max(start, end - _BLUR)], rows[:, end + _BLUR])
            height = max(height, end + 1) if np.median(step) > 2 * _SAME else height
    # A title floats in its bar, and a pillar crosses a band from side to side.
    marked = plain[1 : max(1, height - 1)] < 0.97
    return height, bool(marked.any() and not marked[:_BLUR].all() and not marked[-_BLUR:].all())
