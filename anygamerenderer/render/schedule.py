"""The noise levels of a pass. It does not import torch."""

from typing import NamedTuple

from ..weights.few_step import FewStepAdapter

VIDEO_SHIFT = 12.0
AUDIO_SHIFT = 3.0


class Sigmas(NamedTuple):
    """The noise level of each stream, from 1 (noise) to 0 (clean)."""

    video: float
    audio: float


def schedule(steps: int, adapter: FewStepAdapter | None = None) -> list[Sigmas]:
    """The noise levels of a pass, from 1 to 0: an adapter's own, or else those of `steps` even steps."""
    bases = adapter.bases if adapter else [1 - step / steps for step in range(steps + 1)]
    return [Sigmas(_shifted(base, VIDEO_SHIFT), _shifted(base, AUDIO_SHIFT)) for base in bases]


def _shifted(base: float, shift: float) -> float:
    return shift * base / (1 + (shift - 1) * base)
