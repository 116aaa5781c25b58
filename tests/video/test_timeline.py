import math
from fractions import Fraction
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anygamerenderer.video.timeline import frame_count, resample

RATES = st.fractions(1, 240, max_denominator=1001)


def shown(times, count, start=Fraction(0), rounding=Fraction(0)):
    return list(
        resample(((time, index) for index, time in enumerate(times)), start, count, rounding)
    )


@pytest.mark.slow
@given(
    st.lists(st.fractions(Fraction(1, 300), 1, max_denominator=300), max_size=30),
    st.fractions(0, 2, max_denominator=100),
)
def test_each_frame_is_the_nearest_that_is_not_too_far_ahead(gaps, start):
    times = [Fraction(0), *accumulate(gaps)]
    for index, chosen in enumerate(shown(times, 60, start)):
        now = start + Fraction(index, 24)
        latest = now + Fraction(1, 48)
        allowed = [time for time in times if time <= latest]
        assert times[chosen] == min(allowed, key=lambda time: abs(time - now))


@given(RATES, st.integers(1, 100_000))
def test_the_frame_count_covers_the_duration(rate, frames):
    assert frame_count(frames / rate) == math.ceil(frames / rate * 24)


@pytest.mark.slow
@given(st.sampled_from([12, 15, 16, 24, 25, 30, 48, 50, 60, 120, 144]), st.integers(1, 300))
def test_millisecond_timestamps_change_nothing(rate, frames):
    exact = [Fraction(index, rate) for index in range(frames)]
    rounded = [Fraction(round(time * 1000), 1000) for time in exact]
    tick = Fraction(1, 1000)
    count = frame_count(Fraction(frames, rate))
    assert frame_count(rounded[-1] + Fraction(1, rate), tick) == count
    assert shown(rounded, count, rounding=tick) == shown(exact, count)
