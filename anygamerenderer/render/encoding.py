"""The first phase: reading the blockout, and encoding its windows and the caption."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from functools import partial

from torch import Tensor

from ..errors import InputError
from ..geometry import CHUNK_FRAMES, Geometry
from ..progress import PhaseLabel, Progress
from ..prompt.caption import check_caption
from ..video.blockout import Blockout
from ..video.canvas import Frame
from . import recipe
from .engine import BAD_VAE, Conditioning, Encoder, Prompt
from .phases import Phase
from .proxy_rows import Cells, proxy_cells, proxy_rows
from .settings import single_pass
from .windows import Window


class CheckedBlockout:
    """A blockout whose every frame has been decoded once: a damaged file is found before any model runs, and the
    frames' digests identify it."""

    def __init__(self, blockout: Blockout, progress: Progress, find_proxies: bool = False) -> None:
        self.blockout = blockout
        self._digests: list[bytes] = []
        self._cells: list[Cells] = []
        with Phase(progress, "Reading the blockout", blockout.frame_count) as phase:
            for frame in phase.counting(blockout.frames()):
                self._digests.append(hashlib.sha256(frame.data).digest())
                if find_proxies:
                    self._cells.append(proxy_cells(frame))

    def proxies(self, window: Window) -> Tensor | None:
        cells = self._cells[window.first : window.first + window.geometry.frames]
        return proxy_rows(cells, window.geometry) if cells else None

    def content(self, window: Window | None = None) -> str:
        digests = self._of(window) if window else self._digests
        return hashlib.sha256(str(self.blockout.size).encode() + b"".join(digests)).hexdigest()

    def frames(self, window: Window) -> Tensor:
        def unchanged(frames: Iterable[Frame]) -> Iterable[Frame]:
            for frame, digest in zip(frames, self._of(window), strict=True):
                if hashlib.sha256(frame.data).digest() != digest:
                    raise InputError(
                        f"{self.blockout.source.name}: gave other frames on a second reading. If it did not change "
                        "during the render, it cannot be read from the middle: export it as an MP4."
                    )
                yield frame

        part = self.blockout.part(window.first, window.geometry.frames)
        return recipe.stack_frames(unchanged(part.frames()), window.geometry)

    def _of(self, window: Window) -> list[bytes]:
        return self._digests[window.first : window.first + window.geometry.frames]


def checked_caption(encoder: Encoder, caption: str, geometry: Geometry, progress: Progress) -> str:
    caption = check_caption(caption, progress.warn)
    recipe.check_text_rows(geometry.text_rows(encoder.count_tokens(caption)))
    return caption


def condition(
    encoder: Encoder, blockout: Blockout, caption: str, progress: Progress
) -> Conditioning:
    """For one pass over the whole blockout."""
    whole = single_pass(blockout)
    caption = checked_caption(encoder, caption, whole.geometry, progress)
    clip = CheckedBlockout(blockout, progress, find_proxies=True)
    return encode_group(encoder, clip, [whole], 1, caption, progress)[0]


def encode_group(
    encoder: Encoder,
    clip: CheckedBlockout,
    group: Sequence[Window],
    windows: int,
    caption: str,
    progress: Progress,
) -> list[Conditioning]:
    """Every reference, then every prompt, so that each encoder is loaded once. Encodings are remembered by their
    content, so a new caption or seed repeats only what depends on it."""
    pictures: dict[Window, Tensor] = {}

    def reference(window: Window) -> Tensor:
        geometry = window.geometry
        tiles = math.ceil(geometry.frames / CHUNK_FRAMES) * geometry.vae_tiles
        with Phase(
            progress, PhaseLabel("Encoding the blockout", window.number, windows), tiles
        ) as phase:
            frames = clip.frames(window)
            pictures[window] = recipe.prompt_pictures(frames, geometry)
            latent = recipe.reference_latent(encoder.encode_video(frames, phase))
        recipe.check_finite(latent, "the encoded blockout", BAD_VAE)
        return latent

    def prompt(window: Window) -> Prompt:
        with Phase(progress, PhaseLabel("Encoding the caption", window.number, windows)) as phase:
            if window not in pictures:
                pictures[window] = recipe.prompt_pictures(clip.frames(window), window.geometry)
            encoded = encoder.encode_prompt(pictures.pop(window), caption, phase)
        recipe.check_finite(
            encoded.states,
            "the encoded caption",
            "Check the text encoder's file, and run it in bf16.",
        )
        return encoded

    references = [
        encoder.references.get(clip.content(window), partial(reference, window)) for window in group
    ]
    prompts = [
        encoder.prompts.get((clip.content(window), caption), partial(prompt, window))
        for window in group
    ]
    return [
        Conditioning(prompts[i], references[i], proxies=clip.proxies(window))
        for i, window in enumerate(group)
    ]
