"""The watch that a followed thing's masks keep on themselves."""

import numpy as np
import pytest

from anygamerenderer.conform.doubts import Outline, troubles
from anygamerenderer.video.canvas import Size
from anygamerenderer.vision.regions import Region

USUAL = Outline(400)


def with_frames(frames, sighting):
    return [sighting if number in frames else USUAL for number in range(120)]


@pytest.mark.parametrize(
    ("sighting", "trouble"),
    [
        (Outline(), "vanishes"),
        (Outline(900), "balloons"),
        (Outline(150), "shrinks"),
        (Outline(400, is_split=True), "splits"),
        (Outline(400, likeness=0.2), "changes"),
    ],
)
@pytest.mark.parametrize("frames", [range(50, 70), range(8), range(110, 120)])
def test_a_trouble_is_named_with_its_frames(sighting, trouble, frames):
    assert [*troubles(with_frames(frames, sighting))] == [(trouble, frames)]


def test_a_thing_that_comes_nearer_is_no_trouble():
    assert not [*troubles([Outline(100 + 5 * number) for number in range(120)])]


def test_a_thing_that_leaves_by_the_edge_is_not_lost():
    leaving = [*[USUAL] * 40, *[Outline(200, is_at_edge=True)] * 4, *[Outline()] * 40]
    assert not [*troubles(leaving)]


def test_a_trouble_that_comes_and_goes_is_named_once():
    assert [*troubles(with_frames(range(30, 60, 3), Outline()))] == [("vanishes", range(30, 58))]


def test_a_mask_in_two_halves_is_split():
    mask = np.ones((10, 21), bool)
    mask[:, 10] = False
    assert Outline.of(Region(50, 50, mask), Size(200, 200)) == Outline(210, is_split=True)
