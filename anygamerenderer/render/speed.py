"""What each speed means. Its name is looked up here, once, and everything else reads the resulting value."""

from dataclasses import dataclass
from typing import Literal

from ..attention.tuning import UNVERIFIED_FAST, Tuning
from ..geometry import DRAFT_STEPS, TRAINED_STEPS
from ..video.blockout import Blockout
from .draft import shrunk

Speed = Literal["exact", "fast", "draft"]


@dataclass(frozen=True)
class SpeedProfile:
    """How a speed samples."""

    name: Speed
    steps: int
    half_size: bool = False
    """Whether it samples at half the width and height."""
    tuning: Tuning | None = None
    """The settings of sparse attention and reuse, or None for exact attention."""

    @property
    def is_exact(self) -> bool:
        return self.tuning is None and not self.half_size

    def sampled(self, blockout: Blockout) -> Blockout:
        """The blockout at the size that the network sees."""
        return shrunk(blockout) if self.half_size else blockout

    def caveats(self, blockout: Blockout) -> list[str]:
        """What the user should know of this speed before it runs."""
        caveats = [UNVERIFIED_FAST] if self.tuning else []
        if self.half_size:
            caveats.append(
                f"draft: {self.steps} steps at {self.sampled(blockout).size}, enlarged to {blockout.size}. It is for "
                "judging a spec, and is not the final picture. Its quality is unverified on the real weights."
            )
        return caveats


def resolve_speed(
    name: Speed, steps: int = TRAINED_STEPS, tuning: Tuning | None = None
) -> SpeedProfile:
    """The profile of a speed, given the steps and the tuning that the user asked for."""
    if name == "fast":
        return SpeedProfile(name, steps, tuning=tuning or Tuning())
    if name == "draft":
        return SpeedProfile(name, min(steps, DRAFT_STEPS), half_size=True)
    return SpeedProfile(name, steps)
