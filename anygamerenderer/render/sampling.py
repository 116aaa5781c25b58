"""The second phase: sampling one window, joined to the one before it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from torch import Tensor

from ..attention.record import PassRecord, Tier
from ..geometry import Geometry
from ..progress import Progress
from . import recipe
from .engine import Conditioning, Engine
from .phases import Phase
from .recipe import Latents
from .settings import Settings
from .windows import OVERLAP_AUDIO_LATENTS, OVERLAP_LATENTS


def sample(
    engine: Engine,
    conditioning: Conditioning,
    geometry: Geometry,
    settings: Settings,
    progress: Progress,
    previous: Latents | None = None,
    name: str = "Sampling",
    on_step: Callable[[int], None] = lambda _: None,
    record: PassRecord | None = None,
) -> Latents:
    """One pass with `settings.seed`. Its start is pinned to the end of `previous`. It fills in `record`."""
    seed = settings.seed
    pinned = None
    guide = None
    if previous:
        pinned = Latents(
            previous.video[:, :, -OVERLAP_LATENTS:], previous.audio[..., -OVERLAP_AUDIO_LATENTS:]
        )
        guide = recipe.noised_reference(pinned.video, seed) if settings.guide else None
    tier = Tier(settings.tuning if settings.speed == "fast" else None, record or PassRecord())
    noised = replace(
        conditioning,
        reference=recipe.noised_reference(conditioning.reference, seed),
        guide=guide,
        tier=tier,
    )
    noise = recipe.initial_noise(geometry, seed)
    levels = recipe.schedule(settings.steps_run)
    with Phase(progress, name, settings.steps_run) as phase:

        def after_step(step: int, denoised: Tensor) -> None:
            on_step(step)
            phase.advance()
            progress.preview(denoised)

        loop = partial(recipe.euler, levels=levels, on_step=after_step, pinned=pinned)
        return engine.sample(noised, noise, levels, seed, loop)


class TimeEstimator:
    """The sampling time that is left, from the steps measured so far."""

    def __init__(self, steps: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._steps = steps
        self._clock = clock
        self._seconds = self._work = self._last = 0.0

    def after_step(self, step: int, geometry: Geometry, later: Iterable[Geometry]) -> float | None:
        now = self._clock()
        if step > 1:  # a window's first step may include loading the model and trying the kernels
            self._seconds += now - self._last
            self._work += _work(geometry)
        self._last = now
        left = (self._steps - step) * _work(geometry) + self._steps * sum(map(_work, later))
        return left * self._seconds / self._work if self._work else None


def _work(geometry: Geometry) -> float:
    """Attention grows with the square of the rows, and equals the rest of a step at about 27,000 of them."""
    return geometry.rows() * (geometry.rows() + 27_000)
