"""The numbers that the model must be fed, as upstream feeds them. Both engines get them from here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..errors import InputError, RenderError
from ..geometry import PROMPT_STRIDE, Geometry
from ..video.canvas import Frame

VIDEO_SHIFT = 12.0
AUDIO_SHIFT = 3.0
POSTERIOR_SEED = 42
REFERENCE_CLEAN = 0.999
MAX_TEXT_ROWS = 32_768


class Latents(NamedTuple):
    video: Tensor
    """[1, 24, latent frames, height / 16, width / 16]"""
    audio: Tensor
    """[1, 32, 2, audio latents]"""


class Sigmas(NamedTuple):
    video: float
    audio: float


Predict = Callable[[Latents, Sigmas], Latents]
"""The network at t = 1 − σ. Its prediction points from noise towards the result."""


@dataclass(frozen=True)
class Posterior:
    moments: Tensor
    """The video VAE's raw output: 24 channels of mean, then 24 of log-variance."""
    latents_mean: Tensor
    latents_std: Tensor


def stack_frames(frames: Iterable[Frame], geometry: Geometry) -> Tensor:
    """uint8 [frames, height, width, 3], with the last frame held to the pass's length."""
    stacked = torch.empty(geometry.frames, geometry.height, geometry.width, 3, dtype=torch.uint8)
    count = 0
    for count, frame in enumerate(frames, 1):
        stacked[count - 1].numpy()[:] = frame
    stacked[count:] = stacked[count - 1]
    return stacked


def to_bytes(picture: Tensor) -> Frame:
    """From 0 to 1, to 8 bits."""
    return (picture.float().clamp(0, 1) * 255).round().to("cpu", torch.uint8).contiguous().numpy()


def prompt_pictures(frames: Tensor, geometry: Geometry) -> Tensor:
    """What the text encoder sees: every 12th frame, shrunk if they hold too many pixels. The engine pairs them."""
    pictures = frames[::PROMPT_STRIDE]
    width, height = geometry.prompt_size
    if (height, width) != pictures.shape[1:3]:
        pictures = interpolate(
            pictures.movedim(3, 1), (height, width), mode="bicubic", antialias=True
        ).movedim(1, 3)
    return pictures.clone(memory_format=torch.contiguous_format)


def check_text_rows(rows: int) -> None:
    if rows > MAX_TEXT_ROWS:
        raise InputError(
            f"The caption and its pictures make {rows:,} tokens; H3 takes {MAX_TEXT_ROWS:,}. Shorten it."
        )


def _noise(seed: int, *shapes: Iterable[int]) -> list[Tensor]:
    generator = torch.Generator("cpu").manual_seed(seed)
    return [
        torch.randn(tuple(shape), generator=generator, dtype=torch.float32, device="cpu")
        for shape in shapes
    ]


def reference_latent(posterior: Posterior) -> Tensor:
    """A sample of the posterior (not its mean), rounded through float16, then normalised by channel."""
    mean, log_variance = posterior.moments.float().cpu().chunk(2, dim=1)
    sample = (
        mean + (0.5 * log_variance.clamp(-30, 20)).exp() * _noise(POSTERIOR_SEED, mean.shape)[0]
    )
    centre, spread = (
        x.float().cpu().view(1, -1, 1, 1, 1)
        for x in (posterior.latents_mean, posterior.latents_std)
    )
    return (sample.half().float() - centre) / spread


def noised_reference(latent: Tensor, seed: int) -> Tensor:
    """What the network sees of a reference or a guide, the same at every step."""
    return REFERENCE_CLEAN * latent + (1 - REFERENCE_CLEAN) * _noise(seed, latent.shape)[0]


def initial_noise(geometry: Geometry, seed: int) -> Latents:
    return Latents(*_noise(seed, geometry.video_shape, geometry.audio_shape))


def schedule(steps: int) -> list[Sigmas]:
    """`steps` + 1 levels, from 1 to 0."""
    bases = [1 - step / steps for step in range(steps + 1)]
    return [Sigmas(*(s * b / (1 + (s - 1) * b) for s in (VIDEO_SHIFT, AUDIO_SHIFT))) for b in bases]


def euler(
    predict: Predict,
    noise: Latents,
    levels: list[Sigmas],
    on_step: Callable[[int, Tensor], None],
    pinned: Latents | None = None,
) -> Latents:
    """Each stream steps along its own sigmas, in float32. `on_step` gets the steps done and the denoised video.

    The first latents of each stream are held on the straight path from their noise to `pinned`.
    """
    x = noise
    steps = len(levels) - 1
    for step in range(1, steps + 1):
        now = levels[step - 1]
        then = levels[step]
        video, audio = (stream.to(x.video.device, torch.float32) for stream in predict(x, now))
        for name, prediction in (("video", video), ("audio", audio)):
            check_finite(
                prediction,
                f"the {name} at step {step} of {steps}",
                "Run the transformer in bf16 (float16 overflows), and check that the model and LoRA files are whole.",
            )
        denoised = x.video + now.video * video
        x = Latents(
            x.video + (now.video - then.video) * video, x.audio + (now.audio - then.audio) * audio
        )
        if pinned:
            _pin(x.video, pinned.video, noise.video, then.video, time_axis=2)
            _pin(x.audio, pinned.audio, noise.audio, then.audio, time_axis=3)
        on_step(step, denoised)
    return x


def _pin(x: Tensor, clean: Tensor, noise: Tensor, sigma: float, time_axis: int) -> None:
    start = time_axis, 0, clean.shape[time_axis]
    x.narrow(*start).copy_((1 - sigma) * clean.to(x) + sigma * noise.narrow(*start))


def check_finite(values: Tensor, what: str, remedy: str) -> None:
    if not values.isfinite().all():
        raise RenderError(
            f"NaN or infinity appeared in {what}, so the render was stopped. {remedy}"
        )
