"""The HUD: what is drawn on the screen, and not in the world."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from ...video.canvas import Size
from ..boxes import Rectangle, holds, widened, window_of
from ..proxies.proxy_map import proxy_map
from ..regions import Mask, Region, regions_of
from ..samples import Frames, difference

_EDGE = 24  # levels across two pixels: more than compression makes of a smooth surface
_HARD = (60, 120)  # levels. A HUD's outline is hard, and harder than scenery that touches it
_FIXED = 0.8  # of the frames. In the others, the world behind may match an outline
_LINE = 0.7  # of the side: a longer line is a horizon or a wall, and stays before any camera
_WORD_GAP = 0.024  # of the longer side: the gap across which marks are one element
_STROKE = 7  # pixels: what is thinner is a line, with the blur on its two sides
_MARGIN = 0.1  # of the side: a HUD keeps to the edge, within a television's safe area
_DEPTH = 0.35  # of the side: how far in a HUD reaches, as a large map does
_FILLS = 0.6  # of its box. A round map fills 0.79, and a slanted thing about a half
_UPRIGHT = 0.9  # the same, of a rectangle with rounded corners
_LONG = 3.5  # width over height, of a bar or a line of text


@dataclass(frozen=True)
class Fixture:
    """Something near the picture's edge, or at its very centre, that keeps its place on the screen."""

    box: Rectangle
    kind: Literal["panel", "bar", "crosshair"]
    sure: bool
    """Whether it is HUD. If not, it may as well be a followed player, or stand before a still camera."""


def fixed_edges(frames: Frames, figures: Mask) -> tuple[Frames, bool]:
    """The strength of the edge that each pixel keeps, and whether most edges outside `figures` move."""
    steps = np.stack([_steps(frame) for frame in frames])
    usual = np.sort(steps, axis=0)[int((1 - _FIXED) * len(frames))]
    # A fine texture has an edge everywhere as it scrolls by, but none in the mean of the frames.
    edges = np.minimum(usual, _steps(frames.mean(0).astype(np.uint8)))
    fixed = edges > _EDGE
    lines = (fixed.mean(0) > _LINE) | (fixed.mean(1, keepdims=True) > _LINE)
    seen = ((steps > _EDGE) & ~ndimage.maximum_filter(figures | lines, (1, 5, 5))).mean(0)
    return edges, bool(seen[~fixed].sum() > seen[fixed].sum() + max(fixed.shape) / 10)


def find_fixtures(edges: Frames, world_moves: bool) -> list[Fixture]:
    """The boxes near the picture's edge that fixed, hard edges enclose, or fill as lettering does."""
    height, width = edges.shape
    gap = round(_WORD_GAP * max(height, width)) | 1
    fixtures: list[Fixture] = []
    for level in _HARD:
        joined = ndimage.binary_fill_holes(ndimage.grey_closing(edges > level, (3, gap)))
        solid = ndimage.grey_opening(joined, (_STROKE, _STROKE), mode="constant")
        for region in regions_of(ndimage.label(solid)[0]):
            left, top, right, bottom = box = region.box
            at_side, at_end = _near_edges(box, width, height)
            is_long = bottom - top <= min((right - left) / _LONG, _DEPTH * height / 2)
            is_in_corner = at_side and bool(region.mask.mean() >= _UPRIGHT)
            sure = at_end and (is_long or is_in_corner) and right - left < _LINE * width
            # A followed player may be low in the middle or half way up a side, and a weapon reaches in from below.
            is_aside = top <= _MARGIN * height or (at_side and at_end)
            sure |= world_moves and is_aside and bottom < height
            is_new = not any(holds(known.box, box) and known.sure >= sure for known in fixtures)
            if (at_side or at_end) and is_new and region.mask.mean() >= _FILLS:
                fixtures.append(Fixture(box, "bar" if is_long else "panel", sure))
    return fixtures + (_crosshair(edges) if world_moves else [])


def _crosshair(edges: Frames) -> list[Fixture]:
    """Strokes around the very centre, which leave the target in view. A followed hero is solid, or goes further."""
    centre = _centre(*edges.shape[::-1])
    marks = ndimage.binary_fill_holes(edges[window_of(centre)] > _HARD[0])
    strokes = Region.tight(marks, *centre[:2])
    if not strokes or ndimage.minimum_filter(marks, _STROKE + 2, mode="constant").any():
        return []
    return [Fixture(strokes.box, "crosshair", True)] if _is_centred(strokes.box, centre) else []


def _is_centred(box: Rectangle, around: Rectangle) -> bool:
    gaps = np.subtract(box, around) * (1, 1, -1, -1)
    return bool(gaps.min() > 0 and np.ptp(gaps) <= 2)


def _centre(width: int, height: int) -> Rectangle:
    return widened((width // 2, height // 2) * 2, round(_MARGIN * height / 2), Size(width, height))


def may_have_hud(frames: Frames) -> bool:
    """A quick look at a blockout: whether a patch of a proxy colour keeps its place near an edge, or at the centre."""
    fixed = (proxy_map(frames) > 0).mean(0) >= _FIXED
    height, width = fixed.shape
    for patch in regions_of(ndimage.label(fixed)[0]):
        is_held = patch.box[3] == height and patch.mask.mean() < _UPRIGHT
        is_marginal = any(_near_edges(patch.box, width, height)) and not is_held
        if is_marginal or _is_centred(patch.box, _centre(width, height)):
            return True
    return False


def _steps(frame: Frames) -> Frames:
    """How far the colour changes across each pixel, in the direction in which it changes most."""
    wide = np.pad(frame, ((1, 1), (1, 1), (0, 0)), "edge")
    across = difference(wide[1:-1, 2:], wide[1:-1, :-2])
    return np.maximum(across, difference(wide[2:, 1:-1], wide[:-2, 1:-1]))


def _near_edges(box: Rectangle, width: int, height: int) -> list[bool]:
    """Whether a box keeps to the left or right edge, and whether to the top or bottom one."""
    return [
        min(start, side - end) <= _MARGIN * side and min(end, side - start) <= _DEPTH * side
        for start, end, side in ((*box[::2], width), (*box[1::2], height))
    ]
