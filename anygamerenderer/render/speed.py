"""What each speed means. Its name is looked up here, once, and everything else reads the resulting value."""

from dataclasses import dataclass
from typing import Literal

from ..attention.record import PassRecord
from ..attention.tuning import (
    ADAPTER_DENSE_STEPS,
    ADDS_NOISE,
    DENSE_STEPS,
    UNVERIFIED_FAST,
    Tier,
    Tuning,
)
from ..geometry import DRAFT_STEPS, TRAINED_STEPS
from ..video.blockout import Blockout
from ..weights.few_step import UNTRIED_STACK, FewStepAdapter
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
    """The settings of sparse attention, reuse and the step cache, or None for exact attention."""
    adapter: FewStepAdapter | None = None
    """The few-step adapter, which decides the steps, their sigmas and their rule."""

    @property
    def is_exact(self) -> bool:
        return self.tuning is None and not self.half_size

    @property
    def adds_noise(self) -> bool:
        return self.adapter is not None and self.adapter.adds_noise

    def tier(self, record: PassRecord | None = None) -> Tier:
        """What the attention of one pass is told."""
        dense_steps = ADAPTER_DENSE_STEPS if self.adapter else DENSE_STEPS
        cache_off = ADDS_NOISE if self.adds_noise else None
        return Tier(self.tuning, record or PassRecord(), dense_steps, cache_off)

    def sampled(self, blockout: Blockout) -> Blockout:
        """The blockout at the size that the network sees."""
        return shrunk(blockout) if self.half_size else blockout

    def caveats(self, blockout: Blockout) -> list[str]:
        """What the user should know of this speed before it runs."""
        caveats = [UNVERIFIED_FAST] if self.tuning else []
        if self.adapter:
            caveats.append(UNTRIED_STACK)
        if self.half_size:
            caveats.append(
                f"draft: {self.steps} steps at {self.sampled(blockout).size}, enlarged to {blockout.size}. It is for "
                "judging a spec, and is not the final picture. Its quality is unverified on the real weights."
            )
        return caveats


def resolve_speed(
    name: Speed,
    steps: int = TRAINED_STEPS,
    tuning: Tuning | None = None,
    adapter: FewStepAdapter | None = None,
) -> SpeedProfile:
    """The profile of a speed, given the steps and the tuning that the user asked for. An adapter has its own steps."""
    if adapter:
        steps = adapter.steps
    elif name == "draft":
        steps = min(steps, DRAFT_STEPS)
    tuning = (tuning or Tuning()) if name == "fast" else None
    return SpeedProfile(name, steps, name == "draft", tuning, adapter)


def overridden_steps(steps: int, adapter: FewStepAdapter | None) -> str | None:
    """A warning if the user has chosen steps that the adapter's take the place of."""
    if adapter and steps not in (TRAINED_STEPS, adapter.steps):
        return f"steps is {steps}, but {adapter.part.title} has its own schedule, which is used."
    return None
