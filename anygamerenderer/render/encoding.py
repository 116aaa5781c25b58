"""The first phase: reading the blockout, and encoding its windows and the caption."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from ..geometry import CHUNK_FRAMES, Geometry
from ..progress import PhaseLabel, Progress
from ..prompt.caption import check_caption
from ..video.blockout import Blockout
from ..video.canvas import Frame
from ..video.still import Still
from . import recipe
from .conditioning import Conditioning, Guide, Picture, Prompt
from .engine import BAD_VAE, Encoder, ShowsPictures
from .phases import Phase
from .planning.scan import BlockoutScan, picture_hash
from .proxy_rows import proxy_rows
from .windows import Window, single_pass


class CheckedBlockout(BlockoutScan):
    """A blockout that has been read once, and is read again a window at a time."""

    def proxies(self, window: Window) -> Tensor | None:
        cells = self.cells(window.frames)
        return proxy_rows(cells, window.geometry) if cells else None

    def frames(self, window: Window) -> Tensor:
        return recipe.stack_frames(self.read_again(window.frames), window.geometry)


class Briefing(NamedTuple):
    """What one window is told."""

    caption: str
    pictures: tuple[Still, ...] = ()
    first_frame: Still | None = None


def checked_caption(
    encoder: Encoder, caption: str, geometry: Geometry, progress: Progress, pictures: int = 0
) -> str:
    """The caption as the model is given it, or `InputError` if it is too long for a pass of that size."""
    caption = check_caption(caption, progress.warn)
    if pictures and not isinstance(encoder, ShowsPictures):
        raise InputError("This engine cannot be shown pictures. Remove them from the spec.")
    picture_rows = pictures * math.prod(geometry.grid[1:])
    recipe.check_text_rows(geometry.text_rows(encoder.count_tokens(caption)) + picture_rows)
    return caption


def condition(
    encoder: Encoder,
    blockout: Blockout,
    caption: str,
    progress: Progress,
    pictures: tuple[Still, ...] = (),
    first_frame: Still | None = None,
) -> Conditioning:
    """The conditioning of one pass over the whole blockout, for another sampler."""
    whole = single_pass(blockout)
    caption = checked_caption(encoder, caption, whole.geometry, progress, len(pictures))
    clip = CheckedBlockout(blockout, progress, find_proxies=True)
    briefing = Briefing(caption, pictures, first_frame)
    return encode_windows(encoder, clip, {whole: briefing}, 1, progress)[whole]


def encode_frames(
    encoder: Encoder,
    frames: Callable[[], Tensor],
    geometry: Geometry,
    label: str,
    progress: Progress,
) -> Tensor:
    """The latent of a pass's frames, or of a single picture. `label` names the phase."""
    tiles = math.ceil(geometry.frames / CHUNK_FRAMES) * geometry.vae_tiles
    with Phase(progress, label, tiles) as phase:
        latent = recipe.reference_latent(encoder.encode_video(frames(), phase))
    recipe.check_finite(latent, "the encoded blockout or picture", BAD_VAE)
    return latent


def encode_windows(
    encoder: Encoder,
    clip: CheckedBlockout,
    briefings: Mapping[Window, Briefing],
    windows: int,
    progress: Progress,
) -> dict[Window, Conditioning]:
    """Encode some of a take's `windows`, each with its caption and its pictures.

    Every latent comes first and then every prompt, so that each encoder is loaded once. Encodings are remembered
    by their content, so a new caption or seed repeats only what depends on it.
    """
    size = clip.blockout.size
    glimpses: dict[Window, Tensor] = {}

    def frames_of(window: Window) -> Tensor:
        frames = clip.frames(window)
        glimpses[window] = recipe.prompt_pictures(frames, window.geometry)
        return frames

    def reference(window: Window) -> Tensor:
        label = PhaseLabel("Encoding the blockout", window.number, windows)
        return encode_frames(encoder, partial(frames_of, window), window.geometry, label, progress)

    def still_latent(pixels: Frame) -> Tensor:
        geometry = Geometry(1, pixels.shape[1], pixels.shape[0])
        frames = partial(_as_frames, pixels)
        encode = partial(encode_frames, encoder, frames, geometry, "Encoding the picture", progress)
        return encoder.references.get(picture_hash(pixels), encode)

    def extras(briefing: Briefing) -> tuple[Guide | Picture, ...]:
        pictures = [Picture(still_latent(still.as_reference(size))) for still in briefing.pictures]
        first = briefing.first_frame
        return (*pictures, Guide(still_latent(first.as_frame(size)))) if first else tuple(pictures)

    def prompt(window: Window, caption: str, stills: list[Frame]) -> Prompt:
        with Phase(progress, PhaseLabel("Encoding the caption", window.number, windows)) as phase:
            if window not in glimpses:
                frames_of(window)
            encode = encoder.encode_prompt
            if stills:
                assert isinstance(encoder, ShowsPictures)
                encode = partial(encoder.encode_prompt_with, [*map(_as_frames, stills)])
            encoded = encode(glimpses.pop(window), caption, phase)
        recipe.check_finite(
            encoded.states,
            "the encoded caption",
            "Check the text encoder's file, and run it in bf16.",
        )
        return encoded

    def remembered_prompt(window: Window, briefing: Briefing) -> Prompt:
        stills = [still.as_reference(size) for still in briefing.pictures]
        key = (clip.content(window), briefing.caption, *map(picture_hash, stills))
        return encoder.prompts.get(key, partial(prompt, window, briefing.caption, stills))

    references = {
        window: encoder.references.get(clip.content(window), partial(reference, window))
        for window in briefings
    }
    items = {window: extras(briefing) for window, briefing in briefings.items()}
    prompts = {
        window: remembered_prompt(window, briefing) for window, briefing in briefings.items()
    }
    return {
        window: Conditioning(
            prompts[window], references[window], proxies=clip.proxies(window), extras=items[window]
        )
        for window in briefings
    }


def _as_frames(pixels: Frame) -> Tensor:
    return torch.tensor(pixels)[None]
