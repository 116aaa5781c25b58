"""A recording's own sound, mixed to stereo."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from ..errors import InputError
from .sound import Samples, silence

RATE = 48_000


def main_track(container: InputContainer) -> av.AudioStream | None:
    """The audio track that a player would choose: the default one, or else the first."""
    tracks = [track for track in container.streams.audio if track.codec_context is not None]
    return max(
        tracks, key=lambda track: bool(track.disposition & Disposition.default), default=None
    )


def _decodable(container: InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
    """The track's frames, less those of broken packets, which become silence as in a player.

    A seek can land in the middle of a packet.
    """
    for packet in container.demux(track):
        # Some decoders say only -1, which is EPERM.
        with suppress(av.InvalidDataError, av.error.PermissionError):
            yield from track.decode(packet)


def timed_samples(
    container: InputContainer, origin: Fraction
) -> Iterator[tuple[Fraction, Samples]]:
    """The main track as stereo at `RATE`, with times counted from `origin`."""
    track = main_track(container)
    if track is None:
        return
    resampler = av.AudioResampler()
    input_format = None
    time = Fraction(0)
    for frame in _decodable(container, track):
        frame_format = (frame.format.name, frame.layout.name, frame.rate)
        if frame_format != input_format:
            input_format = frame_format
            resampler = av.AudioResampler("fltp", "stereo", RATE)
        if frame.pts is not None and frame.time_base:
            time = frame.pts * frame.time_base - origin
        frame.pts = None  # or the resampler would close the gaps
        for part in resampler.resample(frame):
            yield time, part.to_ndarray().astype(np.float32, copy=False)
            time += Fraction(part.samples, RATE)


def to_stereo(samples: NDArray[np.floating], rate: int) -> Samples:
    """Mix [channels, count] samples to stereo at the same rate, as a file's sound is mixed.

    The channels are in FFmpeg's usual order for their number: six are 5.1.
    """
    channels, count = samples.shape
    if not count:
        return silence(0)
    try:
        layout = av.AudioLayout(f"{channels}c")
        # Interleaved, because PyAV miscounts the planes of eight channels.
        interleaved = np.ascontiguousarray(samples.T, np.float32).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=layout.name)
        frame.sample_rate = rate
        resampler = av.AudioResampler("fltp", "stereo", rate)
        parts = resampler.resample(frame) + resampler.resample(None)
    except (av.FFmpegError, ValueError) as error:
        raise InputError(
            f"Sound with {channels} channels at {rate} Hz cannot be mixed down. Give mono, stereo, 5.1 or 7.1."
        ) from error
    return np.concatenate([part.to_ndarray() for part in parts], axis=1, dtype=np.float32)
