"""The last phase: from the windows' latents to a file, one window in memory at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import torch

from ..geometry import AUDIO_LATENTS_PER_SECOND, CHUNK_FRAMES, SAMPLE_RATE
from ..progress import PhaseLabel, Progress
from ..video.blockout import Blockout
from ..video.canvas import Size
from ..video.sound import Samples, Sound
from ..video.write import VideoWriter, write_video
from .draft import resized
from .engine import BAD_VAE, Decoder
from .phases import Phase
from .recipe import Latents, check_finite, to_bytes
from .settings import Audio, source_sound
from .windows import OVERLAP_AUDIO_LATENTS, Window

AUDIO_BLOCK = 400
AUDIO_CONTEXT = 40
"""Latents on each side of a block: more than the audio decoder can see, so that blocks equal a whole decode."""


def decode(
    decoder: Decoder,
    blockout: Blockout,
    windows: Sequence[Window],
    latents_of: Callable[[Window], Latents],
    out: Path,
    progress: Progress,
    audio: Audio = "generated",
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Frames that were only held to reach 17n+5 are dropped, a draft's are enlarged, and the sound is cut or padded
    to the picture."""
    sound = source_sound(blockout) if audio == "source" else None
    if audio == "generated":
        sound = Sound(
            SAMPLE_RATE, generated_sound(decoder, [latents_of(window).audio for window in windows])
        )
    with write_video(out, blockout.size, sound, metadata) as writer:
        for window in windows:
            _add_window(
                writer,
                blockout.size,
                decoder,
                window,
                latents_of(window).video,
                len(windows),
                progress,
            )


def _add_window(
    writer: VideoWriter,
    size: Size,
    decoder: Decoder,
    window: Window,
    latent: torch.Tensor,
    windows: int,
    progress: Progress,
) -> None:
    tiles = window.geometry.frames // CHUNK_FRAMES * window.geometry.vae_tiles
    with Phase(progress, PhaseLabel("Decoding", window.number, windows), tiles) as phase:
        frames = decoder.decode_video(latent, phase)[window.shown.start : window.shown.stop]
    with Phase(
        progress, PhaseLabel("Writing the video", window.number, windows), len(window.shown)
    ) as phase:
        for frame in phase.counting(frames):
            check_finite(frame, "the decoded picture", BAD_VAE)
            writer.add_frame(resized(to_bytes(frame), size))


def generated_sound(decoder: Decoder, windows: Sequence[torch.Tensor]) -> Iterator[Samples]:
    """The latents are small (18 MB for 30 minutes), so they are joined whole and decoded in blocks."""
    timeline = torch.cat(
        [windows[0], *(latent[..., OVERLAP_AUDIO_LATENTS:] for latent in windows[1:])], dim=-1
    )
    hop = SAMPLE_RATE // AUDIO_LATENTS_PER_SECOND
    for start in range(0, timeline.shape[-1], AUDIO_BLOCK):
        lead = min(start, AUDIO_CONTEXT)
        block = (
            decoder.decode_audio(timeline[..., start - lead : start + AUDIO_BLOCK + AUDIO_CONTEXT])
            .float()
            .cpu()
        )
        check_finite(block, "the decoded sound", BAD_VAE)
        yield block[:, lead * hop : (lead + AUDIO_BLOCK) * hop].clamp(-1, 1).numpy()
