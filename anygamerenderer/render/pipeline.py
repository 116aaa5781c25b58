"""From a blockout and a caption to a video file, on any engine."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import __version__
from ..geometry import CHUNK_FRAMES, FPS, SAMPLE_RATE, Geometry
from ..progress import Progress
from ..prompt.caption import check_caption
from ..video.blockout import Blockout
from ..video.write import write_video
from . import recipe
from .engine import Conditioning, Decoder, Encoder, Engine, Prompt, explaining_memory
from .phases import Phase
from .recipe import Latents
from .settings import Settings, single_pass

REPORT_VERSION = 1
_BAD_VAE = "Check that the VAE file is whole, or run it in float32."


@dataclass(frozen=True)
class Report:
    """How a take was made."""

    engine: str
    kernel: str
    frames: int
    width: int
    height: int
    seed: int
    steps: int
    speed: str
    anygamerenderer: str = __version__
    version: int = REPORT_VERSION

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)


def render(
    engine: Engine, blockout: Blockout, caption: str, out: Path, settings: Settings, progress: Progress
) -> Report:
    """Write `out`: as many frames as `blockout` has, with generated sound."""
    geometry = single_pass(blockout)
    with explaining_memory(engine.memory_advice):
        conditioning = condition(engine, blockout, caption, progress)
        latents = sample(engine, conditioning, geometry, settings, progress)
        decode(engine, latents, blockout, out, progress)
    return Report(engine.name, engine.kernel, blockout.frame_count, *blockout.size, **asdict(settings))


def condition(encoder: Encoder, blockout: Blockout, caption: str, progress: Progress) -> Conditioning:
    """Encodings are remembered by their content, so a new caption or seed repeats only what depends on it."""
    geometry = single_pass(blockout)
    caption = check_caption(caption, progress.warn)
    with Phase(progress, "Reading the blockout", blockout.frame_count) as phase:
        frames = recipe.stack_frames(phase.counting(blockout.frames()), geometry)
    content = (geometry, hashlib.sha256(frames.numpy().data).digest())

    def encode_reference() -> Tensor:
        tiles = math.ceil(geometry.frames / CHUNK_FRAMES) * geometry.vae_tiles
        with Phase(progress, "Encoding the blockout", tiles) as phase:
            latent = recipe.reference_latent(encoder.encode_video(frames, phase))
        recipe.check_finite(latent, "the encoded blockout", _BAD_VAE)
        return latent

    def encode_prompt() -> Prompt:
        with Phase(progress, "Encoding the caption") as phase:
            prompt = encoder.encode_prompt(recipe.prompt_pictures(frames, geometry), caption, phase)
        recipe.check_finite(prompt.states, "the encoded caption", "Check the text encoder's file, and run it in bf16.")
        return prompt

    reference = encoder.references.get(content, encode_reference)
    return Conditioning(encoder.prompts.get((content, caption), encode_prompt), reference)


def sample(
    engine: Engine, conditioning: Conditioning, geometry: Geometry, settings: Settings, progress: Progress
) -> Latents:
    noised = Conditioning(conditioning.prompt, recipe.noised_reference(conditioning.reference, settings.seed))
    noise, levels = recipe.initial_noise(geometry, settings.seed), recipe.schedule(settings.steps)
    with Phase(progress, "Sampling", settings.steps) as phase:

        def on_step(_: int, denoised: Tensor) -> None:
            phase.advance()
            progress.preview(denoised)

        return engine.sample(
            noised, noise, levels, settings.seed, partial(recipe.euler, levels=levels, on_step=on_step)
        )


def decode(decoder: Decoder, latents: Latents, blockout: Blockout, out: Path, progress: Progress) -> None:
    """The frames that were only held to reach 17n+5 are dropped, and the sound is cut or padded to match."""
    geometry, count = single_pass(blockout), blockout.frame_count
    with Phase(progress, "Decoding the picture", geometry.frames // CHUNK_FRAMES * geometry.vae_tiles) as phase:
        frames = decoder.decode_video(latents.video, phase)[:count]
    with Phase(progress, "Decoding the sound"):
        sound = decoder.decode_audio(latents.audio).float().cpu()
    recipe.check_finite(sound, "the decoded sound", _BAD_VAE)
    sound = pad(sound.clamp(-1, 1), (0, round(count * SAMPLE_RATE / FPS) - sound.shape[1]))
    with Phase(progress, "Writing the video", count) as phase, write_video(out, blockout.size, SAMPLE_RATE) as writer:
        for frame in phase.counting(frames):
            recipe.check_finite(frame, "the decoded picture", _BAD_VAE)
            writer.add_frame((frame.float().clamp(0, 1) * 255).round().to("cpu", torch.uint8).contiguous().numpy())
        writer.add_sound(sound.numpy())
