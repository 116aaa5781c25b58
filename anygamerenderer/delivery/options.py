"""What the user chooses for a delivery."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, get_args

from ..conform.plan import ConformPlan, parse_region
from ..errors import InputError
from ..video.blockout import Blockout
from ..video.canvas import MAX_SIDE, Size
from ..video.placement import Box
from ..video.source import Source
from ..video.timeline import exact
from .interpolation import Interpolation

DeliveredAudio = Literal["generated", "source", "mix", "none"]

HUD = "hud"
"""In `keep`, the boxes that Conform hid in this take."""
MAX_RATE = 240
_NTSC_RATES = [Fraction(rate * 1000, 1001) for rate in (24, 30, 48, 60, 120)]


@dataclass(frozen=True)
class Delivery:
    """How a render is delivered. By default it is only written in another format."""

    like: Source | None = None
    """The recording that the render is to lie on."""
    size: Size | None = None
    fps: float | None = None
    keep: tuple[Box | str, ...] = ()
    """Boxes of the recording to lay over the render, and `hud`."""
    plan: ConformPlan | None = None
    """A plan whose hidden boxes are kept."""
    audio: DeliveredAudio = "generated"
    interpolate: Interpolation = "motion"
    blockout: Blockout | None = None
    """What was rendered, for a render whose report does not say."""

    def __post_init__(self) -> None:
        for name, kind in (("audio", DeliveredAudio), ("interpolate", Interpolation)):
            if getattr(self, name) not in get_args(kind):
                choices = ", ".join(get_args(kind))
                raise InputError(f'{name} "{getattr(self, name)}" is not known. Use {choices}.')
        if self.fps is not None and not 1 <= self.fps <= MAX_RATE:
            raise InputError(f"fps is {self.fps:g}. Give 1 to {MAX_RATE}.")
        if self.size and not all(2 <= side <= MAX_SIDE for side in self.size):
            raise InputError(f"size {self.size}: each side must be from 2 to {MAX_SIDE}.")
        from_source = {
            "keep": self.keep,
            "plan": self.plan,
            f"audio {self.audio}": self.audio in ("source", "mix"),
        }
        for name, is_asked in from_source.items():
            if is_asked and self.like is None:
                raise InputError(
                    f"{name} takes from the source, and there is none. Give --like, or connect source."
                )

    @property
    def rate(self) -> Fraction | None:
        """`fps` as an exact number: 59.94 means 60000/1001."""
        if self.fps is None:
            return None
        return next((rate for rate in _NTSC_RATES if abs(rate - self.fps) < 0.005), exact(self.fps))


def parse_keep(text: str) -> tuple[Box | str, ...]:
    """The boxes in a text such as `hud; 16,40,300,32`."""
    parts = (part.strip().strip("[]()") for part in re.split(r"[;\n]", text) if part.strip())
    return tuple(HUD if part.lower() == HUD else parse_region(part, "keep") for part in parts)
