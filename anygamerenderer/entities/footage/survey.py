"""The survey: all that a few frames tell about a recording. The inspector and Conform both go by it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...video.canvas import BLOCKOUT_GREY
from ..proxies.proxy_map import COLOURS, Floats
from .borders import find_picture
from .candidates import STANDS_OUT, Mask, without_hairlines
from .evidence import Candidate, find_candidates
from .hud import FixedEdges, Fixture, find_fixtures
from .look import is_clean_blockout
from .samples import Rectangle, Samples
from .scenery import SHADES, Codes, contrast_with, encode, find_scenery


@dataclass(frozen=True, eq=False)
class Survey:
    """A recording's samples, and what they show. Each finding is worked out when it is first asked for.

    Boxes are in the pixels of `samples`, which hold only the `picture`.
    """

    picture: Rectangle
    """Where the picture lies within the recording's borders."""
    samples: Samples
    hidden: tuple[Rectangle, ...] = ()
    """Boxes in which no entity is looked for, besides the HUD's."""

    @classmethod
    def of(
        cls, samples: Samples, picture: Rectangle | None = None, hidden: Sequence[Rectangle] = ()
    ) -> "Survey":
        """Survey uncropped samples. `picture` and `hidden` are in their pixels."""
        left, top, right, bottom = picture or find_picture(samples.frames)
        survey = cls((left, top, right, bottom), samples.cropped((left, top, right, bottom)))
        moved = np.subtract(np.reshape(hidden, (-1, 4)), (left, top) * 2).clip(0).astype(int)
        return replace(survey, hidden=tuple(map(tuple, moved.tolist())))

    @property
    def world_moves(self) -> bool:
        return self._edges.world_moves

    @cached_property
    def is_blockout(self) -> bool:
        """Whether all but the HUD is pale grey, or else a flat proxy."""
        frames = self.samples.frames.copy()
        for left, top, right, bottom in self._left_out:
            frames[:, top:bottom, left:right] = BLOCKOUT_GREY
        return is_clean_blockout(frames)

    @cached_property
    def fixtures(self) -> list[Fixture]:
        return find_fixtures(self._edges, self._figures)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Every group of colours that stands out, from the best evidence down."""
        figures = self._figures.copy()
        for left, top, right, bottom in self._left_out:
            figures[:, top:bottom, left:right] = False
        return find_candidates(self.samples, self._codes, figures, self._contrast, self.world_moves)

    @property
    def entities(self) -> list[Candidate]:
        """The confident candidates: as many as the palette has colours."""
        return [each for each in self.candidates if each.verdict == "entity"][: len(COLOURS)]

    @property
    def _left_out(self) -> list[Rectangle]:
        return [*(fixture.box for fixture in self.fixtures if fixture.sure), *self.hidden]

    @cached_property
    def _codes(self) -> Codes:
        return encode(self.samples.frames)

    @cached_property
    def _contrast(self) -> Floats:
        shades = np.flatnonzero(np.bincount(self._codes.ravel(), minlength=len(SHADES)))
        return contrast_with(find_scenery(self._codes), shades)

    @cached_property
    def _figures(self) -> Mask:
        return without_hairlines((self._contrast > STANDS_OUT)[self._codes])

    @cached_property
    def _edges(self) -> FixedEdges:
        return FixedEdges.find(self.samples.frames, self._figures)
