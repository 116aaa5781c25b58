"""A video file's own sound."""

from collections.abc import Iterator
from fractions import Fraction

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from .sound import Samples

RATE = 48_000


def main_track(container: InputContainer) -> av.AudioStream | None:
    """The one that a player would choose: the default track, or else the first."""
    tracks = [track for track in container.streams.audio if track.codec_context is not None]
    return max(tracks, key=lambda track: bool(track.disposition & Disposition.default), default=None)


def timed_samples(container: InputContainer, origin: Fraction) -> Iterator[tuple[Fraction, Samples]]:
    """The main track as stereo at `RATE`, with times counted from `origin`."""
    track = main_track(container)
    if track is None:
        return
    resampler, kind, time = av.AudioResampler(), None, Fraction(0)
    for frame in container.decode(track):
        if kind != (kind := (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("fltp", "stereo", RATE)
        if frame.pts is not None and frame.time_base:
            time = frame.pts * frame.time_base - origin
        frame.pts = None  # or the resampler would close the gaps
        for part in resampler.resample(frame):
            yield time, part.to_ndarray().astype(np.float32, copy=False)
            time += Fraction(part.samples, RATE)
