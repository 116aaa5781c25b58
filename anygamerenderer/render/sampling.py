"""The second phase: sampling one window, and estimating how long the rest will take."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from torch import Tensor

from ..attention.record import PassRecord
from ..geometry import Geometry
from ..progress import SAMPLING, Progress
from . import recipe
from .conditioning import Conditioning
from .engine import Engine
from .phases import Phase
from .recipe import Held, Latents
from .speed import SpeedProfile
from .windows import OVERLAP_AUDIO_LATENTS, OVERLAP_LATENTS


def continuing(previous: Latents, geometry: Geometry) -> tuple[Held, Tensor]:
    """What a window holds in order to go on from `previous`, and the same video latents as a guide."""
    video = previous.video[:, :, -OVERLAP_LATENTS:]
    audio = previous.audio[..., -OVERLAP_AUDIO_LATENTS:]
    return Held.prefix(Latents(video, audio), geometry.video_shape, geometry.audio_shape), video


def sample_window(
    engine: Engine,
    conditioning: Conditioning,
    geometry: Geometry,
    speed: SpeedProfile,
    seed: int,
    progress: Progress,
    held: Held | None = None,
    phase_name: str = SAMPLING,
    on_step: Callable[[int], None] = lambda _: None,
    record: PassRecord | None = None,
) -> Latents:
    """Run one pass of the network, and fill in `record`. `on_step` gets the number of each finished step."""
    noised = conditioning.map_latents(partial(recipe.noised_reference, seed=seed))
    noised = replace(noised, tier=speed.tier(record))
    noise = recipe.initial_noise(geometry, seed)
    levels = recipe.schedule(speed.steps, speed.adapter)
    fresh = recipe.fresh_noises(geometry, seed) if speed.adds_noise else None
    steps_to_run = speed.steps - (held.start_step if held else 0)
    with Phase(progress, phase_name, steps_to_run) as phase:

        def after_step(step: int, denoised: Tensor) -> None:
            on_step(step)
            phase.advance()
            progress.preview(denoised)

        loop = partial(recipe.denoise, levels=levels, on_step=after_step, held=held, fresh=fresh)
        return engine.sample(noised, noise, levels, seed, loop)


class TimeEstimator:
    """The sampling time that is left, from the steps measured so far."""

    def __init__(self, steps: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._steps = steps
        self._clock = clock
        self._seconds = 0.0
        self._work = 0.0
        self._last = 0.0

    def after_step(self, step: int, geometry: Geometry, later: Iterable[Geometry]) -> float | None:
        """The seconds left after that step of a window, with the `later` windows still to come."""
        now = self._clock()
        if step > 1:  # a window's first step may include loading the model and trying the kernels
            self._seconds += now - self._last
            self._work += _work(geometry)
        self._last = now
        left = (self._steps - step) * _work(geometry) + self._steps * sum(map(_work, later))
        return left * self._seconds / self._work if self._work else None


def _work(geometry: Geometry) -> float:
    """A step's relative cost. Attention grows with the square of the rows, and equals the rest at about 27,000."""
    return geometry.rows() * (geometry.rows() + 27_000)
