"""From a pick to the pixels of the thing that it is on, with SAM 2."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from ..video.canvas import Frame, Size
from ..vision.boxes import Rectangle, as_boxes, as_rectangle, ious, is_sprawling, window_of
from ..vision.proxies.proxy_map import Floats
from ..vision.regions import TOUCHING, Region
from .appearance import bins_of, histogram
from .sam2 import Sam2

_CONTEXT = 2  # a window's side over the thing's, so that the model sees it against its surroundings
_NARROWEST = 0.2  # of the picture's longer side: a small, quick thing must stay in its window
_COLOUR_SAY = 3  # logits: how far a pixel's colour can overrule the model
_SPECK = 0.05  # of the area of a mask's largest piece


def size_of(picture: Frame) -> Size:
    return Size(*picture.shape[1::-1])


def window_around(box: Sequence[float], size: Size) -> Rectangle:
    """A square around a box, moved and cut to lie within a picture of this size."""
    left, top, right, bottom = box
    side = max(_CONTEXT * max(right - left, bottom - top), _NARROWEST * max(size))
    sides = np.minimum(round(side), size)
    corner = np.clip((left + right, top + bottom) - sides, 0, 2 * (size - sides)) // 2
    return as_rectangle(np.r_[corner, corner + sides])


def region_of(logits: Floats, picture: Frame, window: Rectangle) -> Region | None:
    """The mask that the model's logits for a window of a picture stand for.

    Logits are coarse. Where they are unsure, a pixel goes with the side of the outline that has its colour.
    """
    bins = bins_of(picture[window_of(window)])
    soft = np.asarray(Image.fromarray(logits).resize(bins.shape[::-1], Image.Resampling.BILINEAR))
    if not (soft > 0).any():
        return None
    inside, outside = (histogram(bins[side]) + 1e-5 for side in (soft > 0, soft <= 0))
    say = np.log(inside / outside).clip(-_COLOUR_SAY, _COLOUR_SAY)
    return Region.tight(soft + say[bins] > 0, *window[:2])


def thing_at(model: Sam2, picture: Frame, place: Sequence[int]) -> Region | None:
    """The whole thing at a point, or in a box that is given by its corners."""
    size = size_of(picture)
    if len(place) == 2:
        # The first look gives its size, and a closer one its outline.
        first = _whole(_guesses(model, picture, (0, 0, *size), place), size)
        window = window_around(first.box if first else [*place, *place], size)
        return _whole(_guesses(model, picture, window, place), size) or first
    guesses = _guesses(model, picture, window_around(place, size), place)

    def fit(guess: tuple[Region, float]) -> float:
        return float(ious(as_boxes(guess[0].box), as_boxes(place))[0, 0] + guess[1] / 2)

    return max(guesses, key=fit)[0] if guesses else None


def agreement(model: Sam2, picture: Frame, body: Region) -> float:
    """The IoU of a body with the thing that the model sees at its middle."""
    size = size_of(picture)
    guesses = _guesses(model, picture, window_around(body.box, size), body.middle)
    return max(map(body.iou, _believed(guesses, size)), default=0)


def _whole(guesses: Sequence[tuple[Region, float]], size: Size) -> Region | None:
    return max(_believed(guesses, size), key=lambda region: region.area, default=None)


def _believed(guesses: Sequence[tuple[Region, float]], size: Size) -> list[Region]:
    """Those of nested masks that the model rates about as highly as its best, unless they are scenery."""
    things = [(it, quality) for it, quality in guesses if not is_scenery(it, size)]
    best = max((quality for _, quality in things), default=0)
    return [region for region, quality in things if quality >= 0.8 * best]


def is_scenery(region: Region, size: Size) -> bool:
    """Whether it spans the picture, or sprawls into a corner. A hero may be cut off at one edge, and so may a weapon."""
    left, top, right, bottom = region.box
    edges = np.count_nonzero(np.array([left, top, size.width - right, size.height - bottom]) <= 1)
    return right - left > 0.7 * size.width or (edges > 1 and is_sprawling(region.box, *size))


def corrected(
    model: Sam2, picture: Frame, thing: Region, place: Sequence[int], adds: bool
) -> Region | None:
    """A thing with the part at a point, or in a box, added to it or taken from it."""
    size = size_of(picture)
    around = as_boxes([thing.box, np.resize(place, 4)])
    window = window_around([*around[:, :2].min(0), *around[:, 2:].max(0)], size)
    whole = thing.mask_in((0, 0, *size))
    part = np.zeros_like(whole)
    if len(place) == 4 and not adds:
        part[window_of(as_rectangle(place))] = True
    elif guesses := _guesses(model, picture, window, place):
        # A part is neither the thing itself, nor all of the scenery behind it.
        parts = [it for it in guesses if it[0].area < (3 if adds else 0.8) * thing.area]
        chosen = (
            max(parts, key=lambda it: it[1]) if parts else min(guesses, key=lambda it: it[0].area)
        )
        part = chosen[0].mask_in((0, 0, *size))
    return Region.tight(whole | part if adds else whole & ~part)


def _guesses(
    model: Sam2, picture: Frame, window: Rectangle, place: Sequence[int]
) -> list[tuple[Region, float]]:
    """The model's masks for a point or a box, each with its quality."""
    prompt = np.subtract(place, np.resize(window[:2], len(place))).tolist()
    (nested,) = model.guesses(picture[window_of(window)], [prompt])
    regions = ((region_of(it.logits, picture, window), it.quality) for it in nested)
    return [(without_specks(region), quality) for region, quality in regions if region]


def without_specks(region: Region) -> Region:
    """A region less its pieces that are far smaller than its largest."""
    labels = ndimage.label(region.mask, TOUCHING)[0]
    areas = np.bincount(labels[region.mask])
    return Region.tight(areas[labels] >= _SPECK * areas.max(), region.left, region.top) or region
