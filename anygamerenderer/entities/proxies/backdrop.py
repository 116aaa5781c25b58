"""A coloured sky, floor or wall, which must not be taken for a proxy."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ...progress import Progress
from ...video.blockout import Blockout
from ...video.canvas import Frame, Size, fit_picture
from ...video.proxy_map import (
    COLOURS,
    Floats,
    as_table,
    hue_and_chroma,
    look_up,
    nearest_colour,
    palette,
    proxy_map,
)
from ...video.timeline import resample

TINTED = 24
"""The chroma above which a pixel is no longer grey."""
VIVID = 170
"""The chroma from which a surface may as well be a proxy close to the camera."""

_SAMPLES = 12
_SAMPLE_WIDTH = 168
_EDGE = 20  # levels between neighbouring pixels at which one surface ends
_HUE_MARGIN = 10
_CHROMA_MARGIN = 22
_PLACES = ("sky", "floor", "walls")


@dataclass(frozen=True, eq=False)
class Backdrop:
    """A proxy of the backdrop's hue is still found where it is the more vivid."""

    ceiling: Floats = field(default_factory=lambda: np.zeros(360, np.float32))
    """For each degree of hue, the chroma up to which a pixel is the backdrop's."""
    parts: tuple[tuple[str, str], ...] = ()
    """Such as ("blue", "sky")."""

    @classmethod
    def learn(cls, frames: Iterable[Frame]) -> "Backdrop":
        """From a few frames spread over a clip: the smooth surfaces that keep lying along the picture's edges."""
        seen = np.stack(
            [_edge_surfaces(frame[:: (step := _step(frame)), ::step]) for frame in frames]
        )
        near = ndimage.maximum_filter1d(seen, 2 * _HUE_MARGIN + 1, mode="wrap")
        share = (near > 0).any(1).mean(0)
        strongest = near.max((0, 1))
        lasting = share >= np.where(strongest < VIVID, 0.15, 0.5)
        parts: list[tuple[str, str]] = []
        for place, hues in zip(_PLACES, (seen * lasting).sum(0), strict=True):
            named = np.bincount(nearest_colour(np.arange(360)), hues, len(COLOURS))
            if named.any() and (colour := COLOURS[named.argmax()]) not in dict(parts):
                parts.append((colour, place))
        return cls(
            np.where(lasting, strongest + _CHROMA_MARGIN, 0).astype(np.float32), tuple(parts)
        )

    def labels(self, frame: Frame) -> NDArray[np.uint8]:
        """As `proxy_map`, with len(COLOURS) added to the backdrop's labels."""
        return look_up(frame, self._table) if self.parts else proxy_map(frame)

    def limit(self, hue: NDArray) -> Floats:
        return self.ceiling[hue.astype(np.intp) % 360]

    @cached_property
    def _table(self) -> NDArray[np.uint8]:
        labels, hue, chroma = palette()
        return as_table(
            np.where((labels > 0) & (chroma <= self.limit(hue)), labels + len(COLOURS), labels)
        )


def find_backdrop(blockout: Blockout, progress: Progress | None = None) -> Backdrop:
    return Backdrop.learn(_samples(blockout, progress or Progress()))


def sample_size(size: Size) -> Size:
    scale = min(1, _SAMPLE_WIDTH / max(size))
    return Size(*(max(2, round(side * scale / 2) * 2) for side in size))


def _samples(blockout: Blockout, progress: Progress) -> Iterator[Frame]:
    """A dozen small frames, evenly spread. The others are decoded, but not converted."""
    count = blockout.frame_count
    source = blockout.source
    wanted = set(np.linspace(0, count - 1, _SAMPLES).round().tolist())
    with closing(source.pictures(blockout.start)) as pictures:
        for index, picture in enumerate(resample(pictures, blockout.start, count, source.rounding)):
            if index in wanted:
                yield fit_picture(picture, source.aspect, sample_size(blockout.size), blockout.fit)
            progress.update("Looking at the background", index + 1, count)


def _step(frame: Frame) -> int:
    return max(1, max(frame.shape) // _SAMPLE_WIDTH)


def _edge_surfaces(frame: Frame) -> Floats:
    """[place, hue]: the highest chroma in the surfaces that lie like a sky, a floor or a wall."""
    found = np.zeros((len(_PLACES), 360), np.float32)
    hue, chroma = hue_and_chroma(frame)
    # Shading changes a surface's brightness, and hardly the differences between its channels.
    tint = np.subtract(frame[..., 1:], frame[..., :-1], dtype=np.int16)
    smooth = (chroma > TINTED) & (
        ndimage.morphological_gradient(tint, size=(3, 3, 1)).max(2) < _EDGE
    )
    surfaces, count = ndimage.label(smooth)

    def share(pixels: NDArray) -> NDArray:
        return np.bincount(pixels.reshape(-1), minlength=count + 1) / pixels.size

    area = share(surfaces)
    mean = np.stack(
        [
            np.bincount(surfaces.reshape(-1), plane.reshape(-1))
            for plane in np.moveaxis(frame, 2, 0)
        ],
        1,
    )
    mean_hue, mean_chroma = hue_and_chroma(mean / (area * surfaces.size).clip(1)[:, None])
    vivid = mean_chroma >= VIVID
    name = 1 + nearest_colour(mean_hue) + len(COLOURS) * vivid
    name[0] = 0
    top = share(surfaces[0])
    bottom = share(surfaces[-1])
    sides = np.maximum(*map(share, surfaces.T[[0, -1]]))
    # Towers cut a sky into several surfaces.
    sky = (top > 0) & (np.bincount(name, top)[name] >= np.where(vivid, 0.2, 0.08))
    floor = bottom >= np.where(vivid, 0.5, 0.3)
    walls = (
        ~floor
        & (top < 0.8)
        & ((sides >= 0.55) | (~sky & (area >= 0.3)) | (~vivid & (sides >= 0.4)))
    )
    for place, chosen in enumerate((sky & ~floor & ~walls, floor, walls)):
        pixels = chosen[surfaces] & smooth
        np.maximum.at(found[place], hue[pixels].astype(np.intp) % 360, chroma[pixels])
    return found
