"""The proxies in one frame of a blockout."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from ...prompt.spec import Color
from ...video.blockout import Blockout
from ...video.canvas import Frame, Size
from ...video.proxy_map import COLOURS, hue_and_chroma, nearest_colour
from .backdrop import Backdrop
from .pieces import find_pieces, pairs_to_join, scraps
from .runs import PixelRuns, components

MIN_AREA = 6
"""Pixels."""

_GREY = Backdrop()


@dataclass(frozen=True)
class Blob:
    """One proxy, or several of one colour that touch."""

    color: Color
    box: tuple[int, int, int, int]
    """Left, top, right and bottom. The last two are exclusive."""
    area: int
    hue: float
    chroma: float
    pieces: int
    cluster: int
    """Blobs that share it lie as the parts of one hidden proxy would, although no occluder shows between them."""


@dataclass(frozen=True)
class Proxies:
    size: Size
    blobs: list[Blob]
    runs: PixelRuns
    """Labelled with 1 + the blob's index."""
    backdrop_area: int = 0

    @cached_property
    def ids(self) -> NDArray[np.int32]:
        """[height, width]: 0 for no proxy, or else 1 + its index in `blobs`."""
        return self.runs.paint(self.size.height, self.size.width)

    def mask(self, index: int) -> NDArray[np.bool_]:
        """A blob's pixels, within its box."""
        left, top, right, bottom = self.blobs[index].box
        own = self.runs.relabelled((self.runs.label == index + 1).astype(np.intp))
        return own.paint(bottom - top, right - left, top, left) > 0


def frames_and_proxies(
    blockout: Blockout, backdrop: Backdrop
) -> Generator[tuple[Frame, Proxies], None, None]:
    """Each frame is decoded while the one before it is searched."""
    with closing(blockout.frames()) as frames, ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = reader.submit(next, frames, None)
            yield frame, find_proxies(frame, backdrop)


def find_proxies(frame: Frame, backdrop: Backdrop = _GREY, join: bool = True) -> Proxies:
    """With `join`, the pieces that an occluder leaves of a proxy are one blob."""
    size = Size(frame.shape[1], frame.shape[0])
    pieces, backdrop_area = find_pieces(frame, backdrop)
    pieces = pieces.only(pieces.area >= MIN_AREA)
    pieces = pieces.only(~scraps(pieces))
    count = len(pieces.area)
    whole = cluster = np.arange(count)
    if join and count > 1:
        colour = nearest_colour(hue_and_chroma(pieces.rgb)[0])
        likely, certain = pairs_to_join(frame, pieces.runs.boxes(count), pieces.area, colour)
        whole = components(count, *certain)
        cluster = components(count, *likely)
    runs = pieces.runs.relabelled(whole[pieces.runs.label - 1] + 1)
    area = np.bincount(whole, pieces.area)
    hue, chroma = hue_and_chroma(
        np.stack([np.bincount(whole, c * pieces.area) / area for c in pieces.rgb.T], axis=1)
    )
    clusters = np.zeros(len(area), np.intp)
    clusters[whole] = cluster
    columns = (
        nearest_colour(hue),
        runs.boxes(len(area)),
        area,
        hue,
        chroma,
        np.bincount(whole),
        clusters,
    )
    blobs = [
        Blob(cast(Color, COLOURS[name]), tuple(box), int(pixels), *rest)
        for name, box, pixels, *rest in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return Proxies(size, blobs, runs, backdrop_area)
