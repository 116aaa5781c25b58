"""The things in a shot: SAM 2's masks on a few of its samples, ranked by the evidence that each is the player."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..progress import Progress, tracked
from ..vision.regions import Region
from ..vision.samples import Samples, difference
from .appearance import bins_of, histogram
from .doubts import Outline
from .evidence import Evidence, Weigher, first_impression
from .sam2 import Sam2
from .segmenting import Closeup, closer
from .tracking import Keyframe, Tracker

_LOOKS = 4  # samples that the model is shown
_PEAKS = 12  # points on rare colours, and as many on those that also change
_GRID = (0.3, 0.42, 0.5, 0.58, 0.7), (0.35, 0.5, 0.62, 0.75, 0.9)  # where a camera keeps its hero
_INSIDE = 0.75  # of a part, that lies in its whole
_WEIGHED = 64  # masks, by their first impression
CLEAR_LEAD = 2.5
"""The lead in score over the next thing, from which the best is surely the player."""
_FINALISTS = 4
_TRIAL = 6  # the score that a thing loses if it does not hold at all in its trial
_AS_GOOD = 1  # by which a whole may score less than its part, and still be taken for the thing


@dataclass(frozen=True, eq=False)
class Thing:
    views: list[Region]
    """Its masks in different samples, the best first."""
    evidence: Evidence
    score: float
    pixels: np.ndarray


def find_things(model: Sam2, samples: Samples, progress: Progress) -> list[Thing]:
    """Every separate thing, from the best evidence down."""
    weighed = weigh_masks(model, samples, progress)
    things: list[Thing] = []
    for best in weighed:
        if any(thing.evidence.overlaps(best.region) for thing in things):
            continue
        # Of nested masks, the largest that moves as one.
        wholes = [
            it
            for it in weighed
            if it.score_without("size", "shape") >= best.score_without("size", "shape") - _AS_GOOD
            and it.region.frame == best.region.frame
            and it.region.shared(best.region) >= _INSIDE * best.region.area
        ]
        whole = max(wholes, key=lambda it: it.region.area)
        others = {
            it.region.frame: it.region for it in weighed[::-1] if whole.match(it.region) > 0.5
        }
        others.pop(whole.region.frame, None)
        pixels = samples.frames[whole.region.window][whole.region.mask]
        things.append(Thing([whole.region, *others.values()], whole, best.score, pixels))
    finalists = [it for it in things[:_FINALISTS] if it.score > things[0].score - CLEAR_LEAD]
    tried = [_tried(model, samples, it, len(finalists) > 1) for it in finalists]
    rest = things[len(tried) :]
    return [*sorted(tried, key=lambda it: -it.score), *rest]


def _tried(model: Sam2, samples: Samples, thing: Thing, has_rivals: bool) -> Thing:
    """A thing after a closer look and, if it has rivals, a trial: SAM 2 follows it through a few other samples.

    A patch of ground or sky that happened to look like a thing soon spreads, or falls apart.
    """
    first, *others = thing.views
    region = replace(closer(model, samples.frames[first.frame], first), frame=first.frame)
    holds = []
    for step in (-2, 2) if has_rivals else ():
        indices = [*range(first.frame + step, len(samples.frames) if step > 0 else -1, step)][:2]
        if indices:
            tracker = Tracker(model, Keyframe(0, samples.frames[first.frame], region))
            seen = [Outline.of(tracker(samples.frames[at]), samples.size) for at in indices]
            sizes = [sorted((it.extent, region.mask.size)) for it in seen]
            holds += [
                less / more / (1 + it.is_split)
                for it, (less, more) in zip(seen, sizes, strict=True)
            ]
    score = thing.score + _TRIAL * (np.mean(holds or 1) - 1)
    return replace(thing, views=[region, *others], score=float(score))


def weigh_masks(model: Sam2, samples: Samples, progress: Progress) -> list[Evidence]:
    scene = Weigher(samples)
    count = len(samples.frames)
    looks = np.unique((np.arange(_LOOKS) * 2 + 1) * count // (2 * _LOOKS)).tolist()
    masks = [
        (replace(region, frame=index), quality)
        for index in tracked(looks, len(looks), "Looking for things with SAM 2", progress)
        for region, quality in Closeup(model, samples.frames[index]).things(_points(samples, index))
    ]
    masks.sort(key=lambda mask: -first_impression(mask[0], mask[1], samples.size))
    regions = [region for region, _ in masks]
    weighed = [scene.weigh(*mask, regions) for mask in masks[:_WEIGHED]]
    return sorted(weighed, key=lambda it: -it.score)


def _points(samples: Samples, index: int) -> list[tuple[int, int]]:
    """Where to ask the model. A grid would miss small things, so most points are on what catches the eye."""
    width, height = samples.size
    side = max(width, height)
    picture = samples.frames[index]
    surprise = -np.log(histogram(bins_of(samples.frames[:, ::4, ::4])) + 1e-5)
    rows, columns = np.ogrid[:height, :width]
    central = np.exp(-4 * ((columns / width - 0.5) ** 2 + (rows / height - 0.5) ** 2))
    rare = (surprise - surprise.min())[bins_of(picture)] ** 2 * central
    change = difference(picture, samples.frames[index - len(samples.frames) // 3]).clip(max=60)
    points = [(int(width * x), int(height * y)) for x in _GRID[0] for y in _GRID[1]]
    for appeal in (rare, rare * change):
        spots = ndimage.gaussian_filter(appeal, side / 160)
        spots -= 0.7 * ndimage.uniform_filter(appeal, side // 10)
        is_peak = (spots == ndimage.maximum_filter(spots, side // 24)) & (spots > 0)
        peaks = np.argwhere(is_peak)[np.argsort(-spots[is_peak], kind="stable"), ::-1]
        known = np.array(points[len(_GRID[0]) * len(_GRID[1]) :] or [(-side, -side)])
        is_new = np.abs(peaks[:, None] - known).sum(2).min(1) > side / 60
        points += map(tuple, peaks[is_new][:_PEAKS].tolist())
    return points
