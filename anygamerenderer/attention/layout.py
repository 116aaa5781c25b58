"""Where the text, the references, the sound and the target lie among the packed rows, whichever engine packed them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

Grid = tuple[int, int, int]
"""A video's size in rows: its latent frames, and the rows down and across each."""
RowRanges = tuple[range, ...]
"""A set of rows, as ranges in ascending order."""

MISPLACED_GUIDE = "a guide does not lie on the target's frames"


class GuideRows(NamedTuple):
    """The rows of a video that lies on some of the target's frames."""

    start: int
    frames: int
    first: int
    """The target's latent frame at which it lies."""


class PictureRows(NamedTuple):
    """The rows of a reference that does not line up with the target: a picture, or another video."""

    start: int
    grid: Grid


@dataclass(frozen=True, eq=False)
class AlignedVideos:
    """A target, a reference that lines up with it row for row, and the other items. The text comes first."""

    grid: Grid
    reference: int
    """The aligned reference's first row."""
    target: int
    """The target's first row."""
    guides: tuple[GuideRows, ...]
    tags: Tensor
    """[text rows]: 0 in a vision block."""
    proxies: Tensor | None = None
    """[*grid]: bit c is set where a row shows a proxy of colour c."""
    pictures: tuple[PictureRows, ...] = ()

    @property
    def reference_rows(self) -> range:
        return range(self.reference, self.reference + math.prod(self.grid))


@dataclass(frozen=True, eq=False)
class RowLayout:
    """The packed sequence of one pass."""

    rows: int
    results: range
    """The rows that the output is read from: the audio and the target."""
    videos: AlignedVideos | str
    """Where the videos lie, or else why no reference lines up with the target."""

    @classmethod
    def packed(
        cls,
        tags: Tensor,
        grid: Grid,
        audio_rows: int,
        guide_frames: int = 0,
        proxies: Tensor | None = None,
    ) -> "RowLayout":
        """The layout of an ordinary window: text, reference, audio, target, and then any guide."""
        reference = len(tags)
        audio = reference + math.prod(grid)
        target = audio + audio_rows
        end = target + math.prod(grid)
        guides = (GuideRows(end, guide_frames, 0),) if guide_frames else ()
        videos = AlignedVideos(grid, reference, target, guides, tags, proxies)
        return cls(end + guide_frames * grid[1] * grid[2], range(audio, end), videos)

    @property
    def everything(self) -> RowRanges:
        return (range(self.rows),)

    def without(self, rows: range) -> RowRanges:
        before = range(rows.start)
        after = range(rows.stop, self.rows)
        return tuple(span for span in (before, after) if span)
