"""Where the text, the reference, the sound and the target lie among the packed rows, whichever engine packed them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

Grid = tuple[int, int, int]
"""Latent frames, and the rows down and across each."""
RowRanges = tuple[range, ...]
"""Rows, in order."""


class GuideRows(NamedTuple):
    start: int
    frames: int
    first: int
    """The target's latent frame at which it lies."""


@dataclass(frozen=True, eq=False)
class AlignedVideos:
    """A reference that lines up with the target, row for row. The text comes first."""

    grid: Grid
    reference: int
    """Its first row."""
    target: int
    guides: tuple[GuideRows, ...]
    tags: Tensor
    """[text rows]: 0 in a vision block."""
    proxies: Tensor | None = None
    """[*grid]: bit c is set where a row shows a proxy of colour c."""

    @property
    def reference_rows(self) -> range:
        return range(self.reference, self.reference + math.prod(self.grid))


@dataclass(frozen=True, eq=False)
class RowLayout:
    rows: int
    results: range
    """The rows that the output is read from: the audio and the target."""
    videos: AlignedVideos | str
    """Or why they do not line up."""

    @classmethod
    def packed(
        cls,
        tags: Tensor,
        grid: Grid,
        audio_rows: int,
        guide_frames: int = 0,
        proxies: Tensor | None = None,
    ) -> "RowLayout":
        """Text, reference, audio, target, and then any guide."""
        audio = len(tags) + math.prod(grid)
        end = audio + audio_rows + math.prod(grid)
        guides = (GuideRows(end, guide_frames, 0),) if guide_frames else ()
        videos = AlignedVideos(grid, len(tags), audio + audio_rows, guides, tags, proxies)
        return cls(end + guide_frames * grid[1] * grid[2], range(audio, end), videos)

    @property
    def everything(self) -> RowRanges:
        return (range(self.rows),)

    def without(self, rows: range) -> RowRanges:
        return tuple(span for span in (range(rows.start), range(rows.stop, self.rows)) if span)
