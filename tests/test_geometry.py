"""The "Frames" and "Conditioning" arithmetic of docs/recipe.md."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anygamerenderer.geometry import Geometry


def test_the_trained_pass():
    geometry = Geometry.covering(124)
    assert (geometry.frames, geometry.width, geometry.height) == (124, 1344, 768)
    assert (geometry.video_shape, geometry.audio_shape) == ((1, 24, 37, 48, 84), (1, 32, 2, 207))
    assert (geometry.text_rows(0), geometry.video_rows, geometry.audio_rows) == (6101, 37_296, 414)
    assert geometry.video_rows == 37 * 24 * 42
    assert geometry.rows(0) == 6101 + 2 * 37_296 + 414


@pytest.mark.parametrize(
    ("frames", "held"), [(1, 22), (48, 56), (107, 107), (120, 124), (130, 141), (360, 362)]
)
def test_lengths_are_held_up_never_cut_down(frames, held):
    assert Geometry.covering(frames).frames == held


@given(st.integers(22, 362))
def test_latents_span_1_4_4_4_4_frames(frames):
    geometry = Geometry.covering(frames)
    assert 0 <= geometry.frames - frames < 17
    assert (
        sum((1, 4, 4, 4, 4)[index % 5] for index in range(geometry.latent_frames))
        == geometry.frames
    )
    assert abs(geometry.audio_shape[-1] - geometry.frames / 24 * 40) < 0.5


@pytest.mark.parametrize(
    ("frames", "size"),
    [
        (124, (1344, 768)),
        (294, (1344, 768)),
        (311, (1280, 736)),
        (328, (1248, 704)),
        (345, (1216, 704)),
    ],
)
def test_the_text_encoders_pixel_cap(frames, size):
    assert Geometry(frames).prompt_size == size
