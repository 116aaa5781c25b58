"""Finding entities by colour: which shades a class has, and its bodies in a frame."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..video.canvas import Frame, Size
from ..vision.boxes import Rectangle, box_of, moved, window_of
from ..vision.footage.candidates import STANDS_OUT, without_hairlines
from ..vision.footage.scenery import SHADES, Codes, encode
from ..vision.footage.survey import Survey
from ..vision.proxies.proxy_map import Floats
from ..vision.regions import TOUCHING, Mask, Region
from .bodies import bodies_in, grown, joined
from .key import distances, key_from_pixels
from .plan import ColourKey

Pixels = NDArray[np.uint8]
"""Some of an entity's pixels, as [count, 3] RGB."""

_FAINT = 10  # contrast with the scenery, under which a shade is the scenery's whatever it is near
_DISTINCT = 15  # the same, for a colour that was picked
_LOOSE = 1.8  # distance from a key, up to which a shade beside the entity is its highlight or shade
_SHADE_REACH = 0.4  # of the side of a body's main colour: how far from that its shades go


@dataclass(frozen=True, eq=False)
class ClassColours:
    """Which of SHADES belong to one class of entity."""

    main: Mask
    """Shades that are the class's wherever they show."""
    attached: Mask
    """Shades that are the class's only beside those: its trim, its highlights and its shaded side."""
    distance: Floats
    """Each shade's distance from the nearest key."""
    is_distinct: bool
    """Whether its colour stands out from the scenery's."""


def learn_colours(
    survey: Survey, picked: Sequence[Pixels], keys: Sequence[ColourKey] = ()
) -> ClassColours:
    """The colours of the class that these pixels were picked on.

    A pick on a red coat gives that red in light and in shade, and the colours that stay beside it, such as a belt.
    """
    contrast = survey.contrast
    own = [_main_key(pixels, contrast) for pixels in picked]
    distance = distances([*own, *keys])
    codes = [int(encode(np.array(key.rgb, np.uint8))) for key in own]
    standing_out = [code for code in codes if contrast[code] > _DISTINCT]
    if not standing_out and not keys:
        return ClassColours(distance <= 0.6, distance <= 1, distance, is_distinct=False)
    weakest = min(contrast[standing_out], default=0)
    main = (distance <= 1) & (contrast > np.clip(0.6 * weakest, _FAINT, STANDS_OUT))
    if keys:
        main |= distances(keys) <= 1
    attached = (distance <= _LOOSE) & (contrast > max(_FAINT, 0.2 * weakest))
    for shades in map(encode, picked):
        attached[shades] |= contrast[shades] > STANDS_OUT
    for candidate in survey.candidates:
        if candidate.all_shades[standing_out].any():
            main |= candidate.shades
            attached |= candidate.all_shades
            distance = np.minimum(distance, distances([ColourKey(rgb=candidate.rgb)]))
    return ClassColours(main, attached, distance, is_distinct=True)


def colours_to_erase(
    survey: Survey, pixels: Pixels, entities: Iterable[ClassColours]
) -> ClassColours:
    """The picked colour alone, with no parts, and with no shade that is an entity's."""
    key = _main_key(pixels, survey.contrast)
    distance = distances([key])
    main = distance <= 1
    for candidate in survey.candidates:
        if candidate.overlay and candidate.shades[encode(np.array(key.rgb, np.uint8))]:
            main |= candidate.shades
            distance = np.minimum(distance, distances([ColourKey(rgb=candidate.rgb)]))
    free = survey.contrast > STANDS_OUT
    for colours in entities:
        free &= ~colours.main
    return ClassColours(main & free, (distance <= _LOOSE) & free, distance, is_distinct=True)


def _main_key(pixels: Pixels, contrast: Floats) -> ColourKey:
    """If some of the pixels stand out from the scenery, only they count."""
    contrasts = contrast[encode(pixels)]
    strong = float(np.quantile(contrasts, 0.9))
    if strong > STANDS_OUT:
        pixels = pixels[contrasts >= max(STANDS_OUT, 0.6 * strong)]
    return key_from_pixels(pixels)


class Keyer:
    """Finds the bodies of several classes. A shade that two of them claim goes to the one whose key is nearer."""

    def __init__(self, classes: Mapping[int, ClassColours], hidden: Sequence[Rectangle]) -> None:
        self._hidden = hidden
        self._owners = np.zeros(len(SHADES), np.uint8)
        """For each shade, 0 or its class's group + 1."""
        nearest = np.full(len(SHADES), np.inf)
        for group, colours in classes.items():
            wins = colours.main & (colours.distance < nearest)
            self._owners[wins] = group + 1
            nearest[wins] = colours.distance[wins]
        self._classes = {
            group: replace(colours, attached=colours.attached & (self._owners == 0))
            for group, colours in classes.items()
        }

    def __call__(self, frame: Frame) -> list[Region]:
        if not self._classes:
            return []
        codes = encode(frame)
        owners = self._owners.take(codes)
        for box in self._hidden:
            owners[window_of(box)] = 0
        found: dict[int, list[Region]] = {group: [] for group in self._classes}
        for window, own in _neighbourhoods(owners):
            for owner in np.flatnonzero(np.bincount(own[own > 0])).tolist():
                found[owner - 1] += self._bodies(owner - 1, own == owner, codes, window)
        return [body for bodies in found.values() for body in joined(bodies)]

    def _bodies(
        self, group: int, main: Mask, codes: Codes, window: tuple[slice, slice]
    ) -> Iterator[Region]:
        """One class's bodies, given its main colour's pixels in a window."""
        main = without_hairlines(main)
        if not main.any():
            return
        colours = self._classes[group]
        largest = np.bincount(ndimage.label(main, TOUCHING)[0][main]).max()
        reach = max(1, round(_SHADE_REACH * np.sqrt(largest)))
        wider = Region(*box_of(window)[:2], main).around(reach, Size(*codes.shape[::-1]))
        seeds = wider.mask
        whole = seeds | (colours.attached.take(codes[window_of(wider.box)]) & grown(seeds, reach))
        for body in bodies_in(without_hairlines(whole), group, wider.left, wider.top):
            is_seed = seeds[window_of(moved(body.box, -wider.left, -wider.top))]
            own = codes[window_of(body.box)][is_seed & body.mask]
            if len(own):
                yield replace(body, likeness=float((colours.distance[own] <= 1).mean()))


def _neighbourhoods(owners: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """A window for each cluster of keyed pixels, and the owners of that cluster in it. All else is skipped."""
    cell = 2
    clusters = ndimage.label(grown(owners[::cell, ::cell] > 0, 2))[0]
    for number, (rows, columns) in enumerate(ndimage.find_objects(clusters), 1):
        window = (
            slice(rows.start * cell, rows.stop * cell),
            slice(columns.start * cell, columns.stop * cell),
        )
        own = owners[window]
        inside = (clusters[rows, columns] == number).repeat(cell, 0).repeat(cell, 1)
        yield window, own * inside[: own.shape[0], : own.shape[1]]
