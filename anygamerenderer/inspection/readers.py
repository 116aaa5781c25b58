"""The inspector's two ways to find proxies in a frame: by the palette in a blockout, and by a survey in footage."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from ..prompt.spec import Color
from ..video.canvas import BLOCKOUT_GREY, Frame, Size
from ..vision.boxes import Rectangle, as_boxes, as_rectangle, rescaled, window_of
from ..vision.footage.candidates import find_patches, without_hairlines
from ..vision.footage.evidence import ColourClass, largest_of_each_frame
from ..vision.footage.naming import colour_name
from ..vision.footage.scenery import encode
from ..vision.footage.survey import Survey
from ..vision.proxies.backdrop import Backdrop
from ..vision.proxies.blobs import MIN_AREA, Proxies, find_proxies
from ..vision.proxies.proxy_map import COLOURS, HUES
from ..vision.proxies.runs import PixelRuns
from ..vision.regions import Mask, Region

_MOST_UNSURE = 4  # that are named
_SMALLEST = 1 / 10  # of a class's usual area: less is a stain of its colour


class HudPart(NamedTuple):
    """Something that is drawn on the screen, and is not in the world."""

    kind: str
    """A panel, bar, crosshair, floating bar or border."""
    box: Rectangle | None = None
    """Its left, top, right and bottom on the canvas, if it keeps its place."""


class Undrafted(NamedTuple):
    """A colour that stands out in footage, and gets no subject."""

    name: str
    """A proxy colour, or white, grey or black."""
    evidence: float
    """Its weight. From 1 it is an entity, and only lacks a proxy colour."""


@dataclass(frozen=True)
class PaletteReader:
    """Takes every pixel of a proxy colour for a proxy's, but for the backdrop's and the HUD's."""

    backdrop: Backdrop = field(default_factory=Backdrop)
    hud: tuple[HudPart, ...] = ()

    def __call__(self, frame: Frame) -> Proxies:
        if self.hud:
            frame = frame.copy()
        for box in filter(None, (part.box for part in self.hud)):
            frame[window_of(box)] = BLOCKOUT_GREY
        return find_proxies(frame, self.backdrop)


@dataclass(frozen=True)
class FootageReader:
    """Finds the entities that a survey is confident of, each with its lit, shaded and attached parts."""

    survey: Survey

    @cached_property
    def classes(self) -> dict[Color, list[ColourClass]]:
        """The entities by their proxy colour, from the best evidence down."""
        classes: dict[Color, list[ColourClass]] = {}
        for entity in self.survey.entities:
            if (name := colour_name(entity.rgb)) in COLOURS:
                classes.setdefault(cast(Color, name), []).append(entity)
        return classes

    @property
    def undrafted(self) -> tuple[Undrafted, ...]:
        best: dict[str, float] = {}
        for candidate in self.survey.candidates:
            name = colour_name(candidate.rgb)
            if candidate.verdict in ("entity", "doubtful") and name not in self.classes:
                best.setdefault(name, candidate.score)
        return tuple(Undrafted(*each) for each in best.items())[:_MOST_UNSURE]

    def __call__(self, frame: Frame) -> Proxies:
        size = Size(frame.shape[1], frame.shape[0])
        picture = window_of(self.survey.picture)
        small = np.asarray(Image.fromarray(frame).resize(self.survey.size, Image.Resampling.BOX))
        codes = encode(small[picture])[None]
        for box in self.survey.left_out:
            codes[0][window_of(box)] = self._scenery_code
        ids = np.zeros(small.shape[:2], np.int32)
        colours: list[Color] = []
        for colour, entities in self.classes.items():
            for entity in entities:
                for patch in _bodies(entity, codes):
                    free = ids[picture][window_of(patch.box)]
                    colours.append(colour)
                    free[patch.mask & (free == 0)] = len(colours)
        return _as_proxies(ids, colours, size)

    @cached_property
    def _scenery_code(self) -> int:
        """A shade that no entity has."""
        return int(np.any([each.all_shades for each in self.survey.entities], axis=0).argmin())


def _bodies(entity: ColourClass, codes: NDArray[np.uint16]) -> list[Region]:
    """Each of a class's entities in one frame. Patches that only a seam or an attached part divides are one."""
    _, height, width = codes.shape
    main = without_hairlines(entity.shades[codes])
    area = np.median([patch.area for patch in largest_of_each_frame(entity.patches)])
    seam = 2 * max(1, round(np.sqrt(area) / 8)) + 1
    beside = ndimage.maximum_filter(main, (1, 2 * seam + 1, 2 * seam + 1))
    whole: Mask = entity.all_shades[codes] & beside
    closed = ndimage.minimum_filter(ndimage.maximum_filter(whole, (1, seam, seam)), (1, seam, seam))
    return [
        patch
        for patch in find_patches(closed)
        if main[patch.window][patch.mask].sum() >= max(MIN_AREA, _SMALLEST * area)
        and patch.is_compact(Size(width, height))
    ]


def _as_proxies(ids: NDArray[np.int32], colours: list[Color], size: Size) -> Proxies:
    """The proxies of a small map of ids from 1, on a canvas of `size`."""
    enlarged = np.asarray(Image.fromarray(ids).resize(size, Image.Resampling.NEAREST))
    runs = PixelRuns.of(enlarged)
    shown, labels = np.unique(runs.label, return_inverse=True)
    hues = np.array([HUES[colour] for colour in colours], np.float32)[shown - 1]
    chromas = np.full_like(hues, 255)
    return Proxies(size, runs.relabelled(labels + 1), hues, chromas, np.ones_like(shown), shown)


def hud_of(survey: Survey, size: Size, floating: bool) -> tuple[HudPart, ...]:
    """A survey's HUD and borders, on a canvas of `size`. With `floating`, also the HUD that moves about."""

    def placed(kind: str, box: Rectangle) -> HudPart:
        return HudPart(kind, as_rectangle(rescaled(as_boxes(box), survey.size, size)))

    parts = [
        placed(each.kind, survey.uncropped(each.box, 2)) for each in survey.fixtures if each.sure
    ]
    parts += [placed("border", box) for box in survey.borders]
    if floating:
        parts += {HudPart(each.overlay) for each in survey.candidates if each.overlay}
    return tuple(parts)
