"""From a pick to the pixels of the thing that it is on, with SAM 2."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from ..video.canvas import Frame, Size
from ..vision.boxes import (
    Rectangle,
    as_boxes,
    as_rectangle,
    enclosing,
    ious,
    is_sprawling,
    window_of,
)
from ..vision.proxies.proxy_map import Floats
from ..vision.regions import TOUCHING, Region
from .appearance import bins_of, histogram, likeness
from .bodies import grown
from .sam2 import Sam2

_CONTEXT = 2  # a window's side over the thing's, so that the model sees it against its surroundings
_NARROWEST = 0.2  # of the picture's longer side: a small, quick thing must stay in its window
_COLOUR_SAY = 3  # logits: how far a pixel's colour can overrule the model


class Rated(NamedTuple):
    region: Region
    quality: float
    """From 0 to 1."""


def size_of(picture: Frame) -> Size:
    return Size(*picture.shape[1::-1])


def window_around(box: Sequence[float], size: Size) -> Rectangle:
    """A square around a box, moved and cut to lie within a picture of this size."""
    left, top, right, bottom = box
    side = max(_CONTEXT * max(right - left, bottom - top), _NARROWEST * max(size))
    sides = np.minimum(round(side), size)
    corner = np.clip((left + right, top + bottom) - sides, 0, 2 * (size - sides)) // 2
    return as_rectangle(np.r_[corner, corner + sides])


def region_of(logits: Floats, picture: Frame, window: Rectangle, speck: float) -> Region | None:
    """The mask that logits for a window of a picture stand for, less the pieces under `speck` of the largest.

    Logits are coarse. Where they are unsure, a pixel goes with the side of the outline that has its colour.
    """
    shape = picture[window_of(window)].shape[1::-1]
    soft = np.asarray(Image.fromarray(logits).resize(shape, Image.Resampling.BILINEAR))
    if not (near := Region.tight(soft > 0)):
        return None
    left, top, *_ = box = near.around(max(near.mask.shape), Size(*shape)).box
    soft = soft[window_of(box)]
    bins = bins_of(picture[window_of(window)][window_of(box)])
    inside, outside = (histogram(bins[side]) + 1e-5 for side in (soft > 0, soft <= 0))
    say = np.log(inside / outside).clip(-_COLOUR_SAY, _COLOUR_SAY)
    labels = ndimage.label(soft + say[bins] > 0, TOUCHING)[0]
    areas = np.bincount(labels[labels > 0], minlength=1)
    return Region.tight(
        (areas >= max(1, speck * areas.max()))[labels], window[0] + left, window[1] + top
    )


class Closeup:
    """The model's look at a window of a picture. Each further question about it is cheap."""

    def __init__(self, model: Sam2, picture: Frame, around: Sequence[float] | None = None) -> None:
        self._picture = picture
        self._size = size = size_of(picture)
        self._window = (0, 0, *size) if around is None else window_around(around, size)
        self._ask = model.look_at(picture[window_of(self._window)])

    def masks(self, places: Sequence[Sequence[int]], speck: float = 0.05) -> list[Rated]:
        """The different masks at some points or in some boxes, the best first."""
        prompts = [np.subtract(it, np.resize(self._window[:2], len(it))).tolist() for it in places]
        taken: list[np.ndarray] = []
        masks = []
        for logits, quality in sorted(self._ask(prompts), key=lambda guess: -guess[1]):
            coarse = logits > 0
            if all((coarse & it).sum() < 0.8 * (coarse | it).sum() for it in taken):
                taken.append(coarse)
                if region := region_of(logits, self._picture, self._window, speck):
                    masks.append(Rated(region, quality))
        return masks

    def things(self, points: Sequence[Sequence[int]]) -> list[Rated]:
        """The masks at some points that may be things, each rated by how whole it is.

        At a point, the model rates a part above the whole. But only a whole thing comes back from its own box, and
        has other colours outside its outline than inside.
        """
        things = []
        for region, quality in self.masks(points, speck=1):
            if quality > 0.15 and not self._is_scenery(region):
                again = max(
                    (it.iou(region) * sure for it, sure in self.masks([region.box])), default=0
                )
                things.append(Rated(region, 0.8 * again + 0.2 * self._contrast(region)))
        return things

    def _is_scenery(self, region: Region) -> bool:
        """Whether it spans the picture, or sprawls into a corner. A hero or a weapon may be cut off at one edge."""
        left, top, right, bottom = region.box
        width, height = self._size
        edges = sum(gap <= 1 for gap in (left, top, width - right, height - bottom))
        return right - left > 0.7 * width or (edges > 1 and is_sprawling(region.box, width, height))

    def _contrast(self, region: Region) -> float:
        wider = region.around(4, self._size)
        bins = bins_of(self._picture[window_of(wider.box)])
        rims = (histogram(bins[side & grown(~side, 3)]) for side in (wider.mask, ~wider.mask))
        return 1 - likeness(*rims)


def thing_at(model: Sam2, picture: Frame, place: Sequence[int]) -> Region | None:
    """The whole thing at a point, or in a box that is given by its corners."""
    if len(place) == 2:
        things = Closeup(model, picture).things([place])
        things = things or Closeup(model, picture, [*place, *place]).things([place])
        return closer(model, picture, _wholest(things)) if things else None

    def fit(mask: Rated) -> float:
        return float(ious(as_boxes(mask.region.box), as_boxes(place))[0, 0] + mask.quality / 2)

    masks = Closeup(model, picture, place).masks([place])
    return max(masks, key=fit).region if masks else None


def closer(model: Sam2, picture: Frame, region: Region) -> Region:
    """A mask as it is at a closer look, which may find a limb that it lacked or scenery that it had."""
    things = Closeup(model, picture, region.box).things([region.middle, region.box])
    return _wholest([it for it in things if it.region.iou(region) > 0.3] or [Rated(region, 1)])


def _wholest(things: Sequence[Rated]) -> Region:
    """The largest of those that are about as whole as the best."""
    best = max(quality for _, quality in things)
    return max((it for it, quality in things if quality >= best - 0.04), key=lambda it: it.area)


def agreement(model: Sam2, picture: Frame, body: Region) -> float:
    """The IoU of a body with the likest of the things that the model sees at its middle."""
    things = Closeup(model, picture, body.box).things([body.middle])
    best = max((quality for _, quality in things), default=0)
    return max((overlap(body, it) for it, quality in things if quality >= 0.85 * best), default=0)


def overlap(one: Region, other: Region) -> float:
    """The IoU of two masks that were made in different ways, and so differ by a pixel all round."""
    box = enclosing([one.box, other.box])
    first, second = one.mask_in(box), other.mask_in(box)
    near = (first & grown(second, 1)) | (second & grown(first, 1))
    return float(near.sum() / (first | second).sum())


def corrected(
    model: Sam2, picture: Frame, thing: Region, place: Sequence[int], adds: bool
) -> Region | None:
    """A thing with the part at a point, or in a box, added to it or taken from it."""
    everything = (0, 0, *size_of(picture))
    around = as_boxes(np.r_[thing.box, np.resize(place, 4)])
    masks = Closeup(model, picture, [*around[:, :2].min(0), *around[:, 2:].max(0)]).masks([place])
    # A part is neither the thing itself, nor all of the scenery behind it.
    parts = [it for it, _ in masks if it.area < (3 if adds else 0.8) * thing.area]
    whole = thing.mask_in(everything)
    part = parts[0].mask_in(everything) if parts else np.zeros_like(whole)
    if not parts or (len(place) == 4 and not adds):
        part[window_of(as_rectangle(np.resize(place, 4)), 2)] = True
    return Region.tight(whole | part if adds else whole & ~part)
