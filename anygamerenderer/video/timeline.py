"""Which source frame each 24 fps frame shows. Times are exact fractions of a second."""

import math
import sys
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import TypeVar

from ..errors import InputError
from ..geometry import FPS

T = TypeVar("T")


def exact(value: float) -> Fraction:
    """The number that the user meant: 0.1 is a tenth, and 5.1666667 is 124/24."""
    return Fraction(value).limit_denominator(100_000)


def exact_span(start: float, duration: float, name: str) -> tuple[Fraction, Fraction]:
    """A span's start and duration as exact numbers. A duration is 0 only if it was given as 0."""
    for option, seconds in (("start", start), ("duration", duration)):
        if not 0 <= seconds <= sys.float_info.max:
            raise InputError(f"{name}: {option} is {seconds}. Give a number of seconds, 0 or more.")
    return exact(start), exact(duration) or Fraction(duration)


def frame_count(duration: Fraction, rounding: Fraction = Fraction(0)) -> int:
    """The number of 24 fps frames in `duration`, rounded up.

    An excess smaller than the `rounding` of the file's timestamps is not a frame.
    """
    whole = math.floor(duration * FPS)
    excess = duration - Fraction(whole, FPS)
    return max(1, whole if excess == 0 or excess < rounding else whole + 1)


def resample(
    frames: Iterable[tuple[Fraction, T]],
    start: Fraction,
    count: int,
    rounding: Fraction = Fraction(0),
    rate: Fraction = Fraction(FPS),
) -> Iterator[T]:
    """For each instant start + i/rate, the nearest frame that is at most half a step ahead; the earlier on a tie.

    The limit keeps a frame that ends a long hold from showing early. `rounding` is how far the container may have
    moved a timestamp, so that a tie falls the same way in every container.
    """
    source = iter(frames)
    current = next(source, None)
    if current is None:
        return
    coming = next(source, None)
    for index in range(count):
        now = start + index / rate
        while coming is not None:
            behind = now - current[0]
            ahead = coming[0] - now
            no_nearer = ahead >= behind - rounding
            too_early = ahead > (1 / rate + rounding) / 2
            if ahead > 0 and (no_nearer or too_early):
                break
            current = coming
            coming = next(source, None)
        yield current[1]
