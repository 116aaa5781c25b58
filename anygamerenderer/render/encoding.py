"""The first phase: reading the blockout, and encoding its windows and the caption."""

import math
from collections.abc import Mapping
from functools import partial

from torch import Tensor

from ..geometry import CHUNK_FRAMES, Geometry
from ..progress import PhaseLabel, Progress
from ..prompt.caption import check_caption
from ..video.blockout import Blockout
from ..video.canvas import Frame
from . import recipe
from .conditioning import Conditioning, Prompt
from .engine import BAD_VAE, Encoder
from .phases import Phase
from .proxy_rows import Cells, proxy_cells, proxy_rows
from .request import Fingerprint
from .windows import Window, single_pass


class CheckedBlockout:
    """A blockout that has been read once, for its fingerprint and proxies, and is read again a window at a time."""

    def __init__(self, blockout: Blockout, progress: Progress, find_proxies: bool = False) -> None:
        def look_for_proxies(frame: Frame) -> None:
            if find_proxies:
                self._cells.append(proxy_cells(frame))

        self.blockout = blockout
        self._cells: list[Cells] = []
        self._fingerprint = Fingerprint(blockout, progress, look_for_proxies)

    def proxies(self, window: Window) -> Tensor | None:
        cells = self._cells[window.first : window.first + window.geometry.frames]
        return proxy_rows(cells, window.geometry) if cells else None

    def content(self, window: Window | None = None) -> str:
        return self._fingerprint.content(window)

    def frames(self, window: Window) -> Tensor:
        part = self.blockout.part(window.first, window.geometry.frames)
        frames = self._fingerprint.verified(part.frames(), window)
        return recipe.stack_frames(frames, window.geometry)


def checked_caption(encoder: Encoder, caption: str, geometry: Geometry, progress: Progress) -> str:
    """The caption as the model is given it, or `InputError` if it is too long for a pass of that size."""
    caption = check_caption(caption, progress.warn)
    recipe.check_text_rows(geometry.text_rows(encoder.count_tokens(caption)))
    return caption


def condition(
    encoder: Encoder, blockout: Blockout, caption: str, progress: Progress
) -> Conditioning:
    """The conditioning of one pass over the whole blockout, for another sampler."""
    whole = single_pass(blockout)
    caption = checked_caption(encoder, caption, whole.geometry, progress)
    clip = CheckedBlockout(blockout, progress, find_proxies=True)
    return encode_windows(encoder, clip, {whole: caption}, 1, progress)[whole]


def encode_windows(
    encoder: Encoder,
    clip: CheckedBlockout,
    captions: Mapping[Window, str],
    windows: int,
    progress: Progress,
) -> dict[Window, Conditioning]:
    """Encode some of a take's `windows`, each with its caption.

    Every reference comes first and then every prompt, so that each encoder is loaded once. Encodings are remembered
    by their content, so a new caption or seed repeats only what depends on it.
    """
    pictures: dict[Window, Tensor] = {}

    def reference(window: Window) -> Tensor:
        geometry = window.geometry
        tiles = math.ceil(geometry.frames / CHUNK_FRAMES) * geometry.vae_tiles
        label = PhaseLabel("Encoding the blockout", window.number, windows)
        with Phase(progress, label, tiles) as phase:
            frames = clip.frames(window)
            pictures[window] = recipe.prompt_pictures(frames, geometry)
            latent = recipe.reference_latent(encoder.encode_video(frames, phase))
        recipe.check_finite(latent, "the encoded blockout", BAD_VAE)
        return latent

    def prompt(window: Window) -> Prompt:
        with Phase(progress, PhaseLabel("Encoding the caption", window.number, windows)) as phase:
            if window not in pictures:
                pictures[window] = recipe.prompt_pictures(clip.frames(window), window.geometry)
            encoded = encoder.encode_prompt(pictures.pop(window), captions[window], phase)
        recipe.check_finite(
            encoded.states,
            "the encoded caption",
            "Check the text encoder's file, and run it in bf16.",
        )
        return encoded

    references = {
        window: encoder.references.get(clip.content(window), partial(reference, window))
        for window in captions
    }
    prompts = {
        window: encoder.prompts.get((clip.content(window), caption), partial(prompt, window))
        for window, caption in captions.items()
    }
    return {
        window: Conditioning(prompts[window], references[window], proxies=clip.proxies(window))
        for window in captions
    }
