"""The survey: all that a few frames tell about a recording. The inspector and Conform both go by it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...video.canvas import BLOCKOUT_GREY, Size
from ..boxes import Rectangle, as_rectangle, moved, widened
from ..proxies.proxy_map import COLOURS, Floats
from ..regions import Mask
from ..samples import Frames, Samples
from .borders import FRAME, find_picture
from .candidates import STANDS_OUT, without_hairlines
from .evidence import ColourClass, find_candidates
from .hud import Fixture, find_fixtures, fixed_edges
from .look import Look
from .scenery import Codes, encode, find_contrast


@dataclass(frozen=True, eq=False)
class Survey:
    """A recording's samples, and what they show. Each finding is worked out when it is first asked for.

    Boxes are in the pixels of `samples`, which hold only the `picture`.
    """

    size: Size
    """The size of the samples before they were cropped."""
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
        picture = picture or find_picture(samples.frames)
        inside = tuple(as_rectangle(np.subtract(box, picture[:2] * 2).clip(0)) for box in hidden)
        return cls(samples.size, picture, samples.cropped(picture), inside)

    def uncropped(self, box: Rectangle, margin: int = 0) -> Rectangle:
        """A box in the pixels of the uncropped samples, with a margin as far as the picture goes."""
        return moved(widened(box, margin, self.samples.size), *self.picture[:2])

    @property
    def borders(self) -> list[Rectangle]:
        """The bars around the picture that are more than a window's frame, in the uncropped samples."""
        left, top, right, bottom = self.picture
        width, height = self.size
        bars = [(0, 0, width, top), (0, bottom, width, height)]
        bars += [(0, 0, left, height), (right, 0, width, height)]
        return [bar for bar in bars if min(bar[2] - bar[0], bar[3] - bar[1]) > FRAME * height]

    @property
    def world_moves(self) -> bool:
        return self._edges[1]

    @cached_property
    def look(self) -> Look:
        """What the colours of all but the HUD are like."""
        frames = self.samples.frames.copy()
        for left, top, right, bottom in self.left_out:
            frames[:, top:bottom, left:right] = BLOCKOUT_GREY
        return Look.of(frames)

    @cached_property
    def fixtures(self) -> list[Fixture]:
        return find_fixtures(*self._edges)

    @cached_property
    def candidates(self) -> list[ColourClass]:
        """Every group of colours that stands out, from the best evidence down."""
        figures = self._figures.copy()
        for left, top, right, bottom in self.left_out:
            figures[:, top:bottom, left:right] = False
        return find_candidates(self.samples, self.codes, figures, self.contrast, self.world_moves)

    @property
    def entities(self) -> list[ColourClass]:
        """The confident candidates: as many as the palette has colours."""
        return [each for each in self.candidates if each.verdict == "entity"][: len(COLOURS)]

    @property
    def left_out(self) -> list[Rectangle]:
        """The boxes of the HUD, and the `hidden` ones."""
        return [*(fixture.box for fixture in self.fixtures if fixture.sure), *self.hidden]

    @cached_property
    def codes(self) -> Codes:
        return encode(self.samples.frames)

    @cached_property
    def contrast(self) -> Floats:
        """How far each of SHADES stands out from the scenery."""
        return find_contrast(self.codes)

    @cached_property
    def _figures(self) -> Mask:
        return without_hairlines((self.contrast > STANDS_OUT)[self.codes])

    @cached_property
    def _edges(self) -> tuple[Frames, bool]:
        return fixed_edges(self.samples.frames, self._figures)
