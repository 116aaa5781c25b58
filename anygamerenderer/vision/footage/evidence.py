"""The evidence that a group of colours is a class of entity, and the verdict on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..boxes import window_of
from ..proxies.proxy_map import Floats, hue_and_chroma, hue_difference
from ..regions import TOUCHING, Mask, Region, regions_of
from ..samples import Samples
from .candidates import find_patches, group_colours
from .naming import RGB
from .scenery import Codes

_STRIKING = 60  # contrast: what a designer paints so differently is meant to be noticed
_LASTS = 0.25  # of the samples
_COMPACT = 0.88  # of its patches. An entity is cut, or joins others, for a part of the time
_BAND = 0.6  # of a row of pixels: a colour that usually fills more is a sky between pillars
_SPECK = 20  # pixels: compression tints a block of 4x4, or a little more
_GLINT = 80  # pixels: sparks, snow and a mouse's arrow are smaller, and colourless
_COLOURLESS = 45  # chroma, under which lie stone, walls and a pale sky
_DRAB = 0.9  # the most that such a colour scores, unless it moves or is followed
_ATTACHED = 0.7  # of a part's patches. An entity touches another only in passing
_SHADED = 0.3  # the same, for a colour whose hue is so near that it may be the other's shade
_NEAR_HUE = 24  # degrees. The palette's own hues are 26 apart, or more
_STAYS = 0.6  # of the samples, in which one point of the screen is in or beside it
_ALONE = 2 / 3  # of a colour's area. Not a half, which the larger of any pair has
_FILLED = 0.8  # of a bar's box, whose last row may be a blend
_DOUBTFUL = 0.6  # the score from which the user is told of a candidate


@dataclass(eq=False)
class ColourClass:
    """A main colour with the parts that are attached to it, and the evidence for it."""

    shades: Mask
    """Which of SHADES are its main colour's."""
    all_shades: Mask
    """Those, and the shades of its parts, such as a nose, a window or a highlight."""
    rgb: RGB
    patches: list[Region]
    """The compact patches of its main colour."""
    moves: bool
    """Whether it was seen to change its place before a still camera."""
    followed: bool
    """Whether it is one thing that keeps its place on the screen while the world moves."""
    score: float
    """The weight of the evidence. From 1, it is an entity."""
    overlay: Literal["floating bar"] | None

    @property
    def verdict(self) -> Literal["entity", "doubtful", "scenery", "floating bar"]:
        if self.overlay:
            return self.overlay
        return "entity" if self.score >= 1 else "doubtful" if self.score >= _DOUBTFUL else "scenery"


def find_candidates(
    samples: Samples, codes: Codes, figures: Mask, contrast: Floats, world_moves: bool
) -> list[ColourClass]:
    """Every candidate, from the best evidence down. `figures` marks the pixels that may be an entity's."""
    groups = group_colours(codes, figures, contrast)
    labels = groups[codes] * figures
    numbers = np.stack([ndimage.label(each, TOUCHING)[0] for each in figures])
    things = [list(regions_of(each)) for each in numbers]
    weights = np.bincount(labels[figures], contrast[codes[figures]], minlength=1)[1:]
    candidates = []
    claimed: dict[ColourClass, set[Region]] = {}
    for group in np.argsort(-weights) + 1:
        if not (patches := find_patches(labels == group)):
            continue
        wholes = {it: things[it.frame][numbers[it.window][it.mask][0] - 1] for it in patches}
        shades = groups == group
        rgb = _colour(patches, samples)
        contrasts = np.concatenate([contrast[codes[it.window][it.mask]] for it in patches])
        striking = float(np.quantile(contrasts, 0.75)) / _STRIKING
        are_bars = _share(patches, [striking >= 1 and _is_bar(it, labels) for it in patches]) >= 0.5
        if not are_bars and (owner := _owner(wholes, rgb, claimed)):
            owner.all_shades |= shades
            continue
        # A small piece has the shape of all that it is connected with, as a kerb's stripe has the kerb's.
        shapes = [whole if whole.area > 3 * it.area else it for it, whole in wholes.items()]
        is_compact = [are_bars or shape.is_compact(samples.size) for shape in shapes]
        if not (compact := list(compress(patches, is_compact))):
            continue
        largest = largest_of_each_frame(compact)
        areas = [patch.area for patch in largest]
        stays = _keeps_its_place(largest, samples)
        moves = not (world_moves or stays)
        followed = world_moves and stays and sum(areas) > _ALONE * sum(it.area for it in patches)
        is_colourless = max(rgb) - min(rgb) < _COLOURLESS
        is_drab = is_colourless and not (moves or followed)
        # Many patches that often run together are a pattern, such as a kerb, and no crowd.
        is_pattern = len(patches) > 3 * len(labels) and _share(patches, is_compact) < _COMPACT
        is_band = np.median((labels == group).mean(2).max(1)) > _BAND
        score = float(
            min(_DRAB if is_drab else 2, striking)
            * min(1, len(largest) / len(labels) / _LASTS)
            * min(1, np.median(areas) / (_GLINT if is_colourless else _SPECK))
            * min(1, _share(patches, is_compact) / _COMPACT) ** 2
            * (not (is_pattern or is_band))
            * (2 if followed else 1.5 if moves else 1)
        )
        is_overlay = are_bars and score >= 1
        overlay: Literal["floating bar"] | None = "floating bar" if is_overlay else None
        found = ColourClass(shades, shades.copy(), rgb, compact, moves, followed, score, overlay)
        candidates.append(found)
        # What stands on a drab thing, as a turret does on its base, is no part of it.
        if not (are_bars or is_drab):
            claimed[found] = set(wholes.values())
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _owner(
    wholes: dict[Region, Region], rgb: RGB, claimed: dict[ColourClass, set[Region]]
) -> ColourClass | None:
    """The candidate that a colour's patches are attached to so often that they are a part of it."""
    for owner, things in claimed.items():
        turn = hue_difference(*hue_and_chroma(np.array([rgb, owner.rgb]))[0])
        attached = _share(list(wholes), [wholes[it] in things for it in wholes])
        if attached >= (_SHADED if abs(turn) < _NEAR_HUE else _ATTACHED):
            return owner
    return None


def largest_of_each_frame(patches: Sequence[Region]) -> list[Region]:
    """The largest patch of each frame that has one, in the frames' order."""
    ordered = sorted(patches, key=lambda patch: (patch.frame, patch.area))
    return list({patch.frame: patch for patch in ordered}.values())


def _colour(patches: Sequence[Region], samples: Samples) -> RGB:
    """The colour of the largest patches without their outlines, which are blended with what is behind."""
    largest = largest_of_each_frame(patches)
    insides = [samples.frames[it.window][it.depth >= min(2, it.depth.max())] for it in largest]
    return tuple(np.median(np.concatenate(insides), axis=0).astype(int).tolist())


def _share(patches: Sequence[Region], passed: Sequence[bool]) -> float:
    """The share of patches that pass. Each counts by its side, so that neither specks nor a close-up decide."""
    return float(np.average(passed, weights=np.sqrt([patch.area for patch in patches])))


def _keeps_its_place(largest: Sequence[Region], samples: Samples) -> bool:
    near = np.zeros(samples.frames.shape[1:3], int)
    for patch in largest:
        near[window_of(patch.box, min(patch.mask.shape) // 2)] += 1
    return bool(near.max() >= _STAYS * len(samples.frames))


def _is_bar(patch: Region, labels: NDArray[np.uint8]) -> bool:
    """Whether a patch is a floating health bar: a level, filled rectangle just above something else."""
    thickness, length = patch.mask.shape
    if patch.mask.mean() < _FILLED or length < 2 * thickness:
        return False
    # A bar that has drained lies to one side of its owner.
    below = labels[patch.frame, :, window_of(patch.box, length // 2)[1]][patch.box[3] :][:length]
    own = labels[patch.window][patch.mask][0]
    return bool(2 * np.count_nonzero((below > 0) & (below != own)) >= patch.area)
