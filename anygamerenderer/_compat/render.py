"""Adapters for callers of `render` as it was released."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..attention.record import PassRecord
from ..geometry import Geometry
from ..progress import SAMPLING, PhaseLabel, Progress
from ..render.conditioning import Conditioning
from ..render.decoding import decode_sound
from ..render.encoding import Briefing, CheckedBlockout, encode_windows
from ..render.engine import Decoder, Encoder, Engine
from ..render.planning.planner import Planner
from ..render.planning.request import Request
from ..render.recipe import Held, Latents, Predict, Sigmas, denoise
from ..render.sampling import continuing, sample_window
from ..render.saving.resume import ResumeFolder
from ..render.settings import Settings
from ..render.take import TakeSampler
from ..render.windows import OVERLAP_AUDIO_LATENTS, Window
from ..video.blockout import Blockout
from ..video.sound import Samples


def unlabelled(phase: str) -> str:
    return phase.partition(" (window ")[0]


def label(name: str, window: int, windows: int) -> str:
    return PhaseLabel(name, window, windows)


def euler(
    predict: Predict,
    noise: Latents,
    levels: list[Sigmas],
    on_step: Callable[[int, Tensor], None],
    pinned: Latents | None = None,
) -> Latents:
    held = Held.prefix(pinned, noise.video.shape, noise.audio.shape) if pinned else None
    return denoise(predict, noise, levels, on_step, held)


def sample(
    engine: Engine,
    conditioning: Conditioning,
    geometry: Geometry,
    settings: Settings,
    progress: Progress,
    previous: Latents | None = None,
    name: str = SAMPLING,
    on_step: Callable[[int], None] = lambda _: None,
    record: PassRecord | None = None,
) -> Latents:
    held, guide = continuing(previous, geometry) if previous else (None, None)
    conditioning = replace(conditioning, guide=guide if settings.guide else None)
    speed = settings.profile
    return sample_window(
        engine, conditioning, geometry, speed, settings.seed, progress, held, name, on_step, record
    )


def encode_group(
    encoder: Encoder,
    clip: CheckedBlockout,
    group: Sequence[Window],
    windows: int,
    caption: str,
    progress: Progress,
) -> list[Conditioning]:
    encoded = encode_windows(
        encoder, clip, dict.fromkeys(group, Briefing(caption)), windows, progress
    )
    return [encoded[window] for window in group]


def generated_sound(decoder: Decoder, windows: Sequence[Tensor]) -> Iterator[Samples]:
    later = [latent[..., OVERLAP_AUDIO_LATENTS:] for latent in windows[1:]]
    return decode_sound(decoder, torch.cat([windows[0], *later], dim=-1))


class _SampledRequest(Request):
    """A request whose blockout already has the size that the network sees."""

    @property
    def sampled(self) -> Blockout:
        return self.blockout


class Take(TakeSampler):
    def __init__(
        self,
        engine: Engine,
        clip: CheckedBlockout,
        caption: str,
        settings: Settings,
        folder: ResumeFolder,
        progress: Progress,
    ) -> None:
        request = _SampledRequest(clip.blockout, caption, replace(settings, cuts="none"))
        begun = folder.any_window()
        plan = Planner(request, clip, progress).settled(
            lambda _: begun.window if begun else None, engine.fits
        )
        super().__init__(engine, plan, clip, lambda _: folder, progress)
