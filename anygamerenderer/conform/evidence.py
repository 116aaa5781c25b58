"""The evidence that a mask is the player, or another entity. None of it is about any one colour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage

from ..video.canvas import Size
from ..vision.boxes import as_boxes, centres, ious
from ..vision.regions import Region
from ..vision.samples import Samples, difference
from .appearance import bins_of, histogram, likeness, resemblance

WEIGHTS = {
    "whole": 7,  # it is all of one thing
    "size": 1.25,  # it has the size of a thing
    "shape": 3.5,  # it is neither flat nor thin
    "inside": 1.25,  # the picture's edge does not cut it, unless from below
    "lasts": 1,  # its colours are found in each sample
    "recurs": 2.5,  # and SAM 2 finds a like mask there
    "unique": 1,  # nothing else in the picture looks like it
    "central": 1.5,  # the camera keeps it near the middle
    "steady": 3,  # and in one place
    "lively": 2.5,  # it, or what is behind it, changes
    "apart": 1,  # it moves against its surroundings
}
"""Each kind of evidence is a logarithm of at most about 0, and a mask's score is their weighted sum."""

_USUAL_SIDE = 0.09  # of the picture's
_USUAL_SHAPE = 1.3  # height over width
_FOUND = 0.6  # of the resemblance that it has in its own sample
_PATCH = 32  # pixels across the small picture of a thing and its surroundings
_SHIFT = 6  # of those pixels: the furthest that either is followed to the later frame
_CHANGED = 16  # levels


@dataclass(frozen=True, eq=False)
class Evidence:
    region: Region
    sightings: dict[int, Region]
    """The mask, moved to where its colours are, for each sample that has them."""
    kinds: dict[str, float]

    @property
    def score(self) -> float:
        return _score(self.kinds)

    @property
    def is_followed(self) -> bool:
        """Whether the camera keeps it in one place near the middle."""
        return 3 * self.kinds["steady"] + self.kinds["central"] + self.kinds["lasts"] > -0.9

    @property
    def moves(self) -> bool:
        return self.kinds["apart"] > -0.5

    @property
    def is_entity(self) -> bool:
        """Whether it moves, and would be a fair player if the camera followed it."""
        return self.moves and self.score_without("steady", "central") > -3

    def score_without(self, *kinds: str) -> float:
        return _score({it: value for it, value in self.kinds.items() if it not in kinds})

    def match(self, other: Region) -> float:
        """The IoU of another mask's box with its own in that sample."""
        seen = self.sightings.get(other.frame)
        return float(ious(as_boxes(seen.box), as_boxes(other.box))[0, 0]) if seen else 0

    def overlaps(self, other: Region) -> bool:
        """Whether another mask is a part of it, or holds it."""
        seen = self.sightings.get(other.frame)
        return seen is not None and 3 * seen.shared(other) > min(seen.area, other.area)


def first_impression(region: Region, quality: float, size: Size) -> float:
    """The part of a mask's score that needs no other sample."""
    return _score(_at_first_sight(region, quality, size))


def _score(kinds: dict[str, float]) -> float:
    return sum(WEIGHTS[kind] * value for kind, value in kinds.items())


def _at_first_sight(region: Region, quality: float, size: Size) -> dict[str, float]:
    height, width = region.mask.shape
    left, top, right, _ = region.box
    side = np.sqrt(region.area / (size.width * size.height))
    return {
        "whole": np.log(quality + 0.01),
        "size": -(np.log(side / _USUAL_SIDE) ** 2) / 2,
        "shape": -(np.log(height / width / _USUAL_SHAPE) ** 2),
        "inside": -float(min(left, top, size.width - right) <= 1),
    }


class Weigher:
    """A shot's samples, in which masks are weighed."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._bins = bins_of(samples.frames)
        self._colours = histogram(self._bins[:, ::2, ::2])

    def weigh(self, region: Region, quality: float, masks: Sequence[Region]) -> Evidence:
        """`masks` are all that SAM 2 found in the shot."""
        size = self._samples.size
        sightings, rival = self._search(region)
        evidence = Evidence(region, sightings, {})
        matches: dict[int, float] = {}
        for other in masks:
            matches[other.frame] = max(matches.get(other.frame, 0), evidence.match(other))
        matches.pop(region.frame)
        places = centres(as_boxes([it.box for it in sightings.values()]))
        change, apart = self._motion(region, sightings)
        kinds = _at_first_sight(region, quality, size) | {
            "lasts": np.log(len(sightings) / len(self._bins)),
            "recurs": np.log(0.1 + np.mean([*matches.values()] or [1])),
            "unique": np.log(1.3 - rival),
            "central": -3 * np.hypot(*np.abs(places / size - (0.5, 0.57)).mean(0)),
            "steady": -5 * np.hypot(*places.std(0)) / max(size),
            "lively": np.log(0.03 + change),
            "apart": np.log((1 + apart) / 10),
        }
        return replace(evidence, kinds=kinds)

    def _search(self, region: Region) -> tuple[dict[int, Region], float]:
        """Where a mask's colours are in each sample, and how like it the next best place in its own is, from 0 to 1."""
        own = histogram(self._bins[region.window][region.mask])
        step = int(np.clip(min(region.mask.shape) // 5, 2, 8))
        height, width = (max(1, round(side / step)) for side in region.mask.shape)
        found = resemblance(own, self._colours, self._bins[:, ::step, ::step], (height, width))
        rows, columns = np.ogrid[: found.shape[1], : found.shape[2]]
        home = tuple((centres(as_boxes(region.box))[0, ::-1] // step).astype(int).tolist())
        found /= max(found[region.frame][home], 1e-3)
        is_away = (abs(rows - home[0]) > height) | (abs(columns - home[1]) > width)
        rival = found[region.frame][is_away].max(initial=0).clip(max=1)

        def is_like(seen: Region) -> float:
            return likeness(own, histogram(self._bins[seen.window][:: step // 2, :: step // 2]))

        usual = is_like(region)
        sightings = {region.frame: region}
        for order in (range(region.frame + 1, len(found)), range(region.frame - 1, -1, -1)):
            last = home
            for index in order:
                # Of two like things, it is the one that is nearer to where it was.
                far = ((rows - last[0]) ** 2 + (columns - last[1]) ** 2) / max(found.shape) ** 2
                liking = found[index].clip(max=1.2) * (1 + np.exp(-50 * far)) + found[index] / 5
                place = tuple(map(int, np.unravel_index(liking.argmax(), liking.shape)))
                down, across = (step * np.subtract(place, home)).tolist()
                seen = replace(
                    region, left=region.left + across, top=region.top + down, frame=index
                )
                if (
                    min(1, found[index][place] / _FOUND) * (is_like(seen) / usual) ** 2
                    > _FOUND**1.5
                ):
                    sightings[index] = seen
                    last = place
        return dict(sorted(sightings.items())), float(rival)

    def _motion(self, region: Region, sightings: dict[int, Region]) -> tuple[float, float]:
        """The share of it, or else of its surroundings, that changes between samples, and how far it moves apart.

        The second is the levels of difference that are left when one shift must carry both to the later frame.
        """
        samples = self._samples
        reach = max(1.1 * max(region.mask.shape), 0.05 * max(samples.size))
        everywhere = np.ones(samples.frames.shape[1:3], bool)
        own = ndimage.maximum_filter(
            _patch(region.mask_in((0, 0, *samples.size)), region, reach), 2
        )
        own[_PATCH // 2, _PATCH // 2] = True
        around = ~ndimage.maximum_filter(own, 3) & _patch(everywhere, region, reach)
        around[0, 0] = True
        patches = {at: _patch(samples.frames[at], it, reach) for at, it in sightings.items()}
        changed = [difference(*pair) > _CHANGED for pair in pairwise(patches.values())]
        change = max(np.mean([it[part] for it in changed] or 0) for part in (own, around))
        aparts = []
        for index in [*sightings][::3]:
            later = _patch(samples.later[index], sightings[index], reach, _SHIFT).astype(np.int16)
            shifted = sliding_window_view(later, (_PATCH, _PATCH), (0, 1))
            errors = np.abs(shifted - np.moveaxis(patches[index], 2, 0)).sum(2).clip(max=90)
            inner, outer = (errors[..., part].mean(2) for part in (own, around))
            aparts.append((inner + outer).min() - inner.min() - outer.min())
        return float(change), max(0, float(np.mean(aparts)))


def _patch(picture: np.ndarray, region: Region, reach: float, margin: int = 0) -> np.ndarray:
    """A small picture of all that is within `reach` of a region's middle, with `margin` more of its own pixels."""
    side = _PATCH + 2 * margin
    x, y = centres(as_boxes(region.box))[0].tolist()
    reach *= side / _PATCH
    crop = Image.fromarray(picture).crop((x - reach, y - reach, x + reach, y + reach))
    return np.array(crop.resize((side, side), Image.Resampling.BOX))
