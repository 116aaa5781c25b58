"""Sound as a stream, kept in step with the picture by counting samples from the start."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
"""Stereo samples, as [2, count], from -1 to 1."""

_JITTER = Fraction(1, 100)  # seconds by which a timestamp may be off with no sound lost or gained


class Sound:
    """A stream of stereo samples at `rate`, which can be read once."""

    def __init__(self, rate: int, chunks: Iterable[Samples]) -> None:
        self.rate = rate
        self._chunks = iter(chunks)
        self._pending = silence(0)

    def take(self, count: int) -> Samples:
        """The next `count` samples, with silence after the end."""
        while (short := count - self._pending.shape[1]) > 0:
            self._pending = np.concatenate(
                [self._pending, next(self._chunks, silence(short))], axis=1
            )
        taken = self._pending[:, :count]
        self._pending = self._pending[:, count:]
        return np.ascontiguousarray(taken)

    def at_rate(self, rate: int) -> "Sound":
        """The same sound at another rate. This one is used up by it."""
        return self if rate == self.rate else Sound(rate, self._resampled(rate))

    def _resampled(self, rate: int) -> Iterator[Samples]:
        resampler = av.AudioResampler("fltp", "stereo", rate)
        while True:
            frame = av.AudioFrame.from_ndarray(self.take(self.rate), format="fltp", layout="stereo")
            frame.sample_rate = self.rate
            for part in resampler.resample(frame):
                yield part.to_ndarray().astype(np.float32, copy=False)


def silence(count: int) -> Samples:
    return np.zeros((2, count), np.float32)


def laid_by_time(timed: Iterable[tuple[Fraction, Samples]], rate: int) -> Iterator[Samples]:
    """Place each chunk at its own time. What lies before 0 or is repeated is cut, and a gap becomes silence."""
    position = 0
    for time, chunk in timed:
        late = round(time * rate) - position
        if position and abs(late) <= _JITTER * rate:
            late = 0
        for done in range(0, late, rate):
            yield silence(min(rate, late - done))
        chunk = chunk[:, max(0, -late) :]
        position += max(0, late) + chunk.shape[1]
        yield chunk
