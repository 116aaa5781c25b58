"""The survey of a made-up recording: its borders, its HUD and its entities."""

import numpy as np
import pytest
from captures import HUD, SIZE, box, disc, draw, enemy_at
from PIL import Image, ImageDraw

from anygamerenderer.vision.footage.naming import colour_name
from anygamerenderer.vision.footage.survey import Survey
from anygamerenderer.vision.samples import Samples


def survey_of(picture):
    frames = np.stack([picture(frame) for frame in range(16)])
    return Survey.of(Samples(list(range(16)), frames, frames))


def with_paint(mask, colour, frame):
    picture = draw(frame, hud=False)
    picture[mask] = colour
    return picture


def names(survey):
    return sorted(colour_name(entity.rgb) for entity in survey.entities)


def test_a_bar_of_the_heros_colour_is_hud_and_each_class_is_an_entity():
    survey = survey_of(draw)
    left, top, width, height = HUD
    assert survey.left_out == [pytest.approx((left, top, left + width, top + height), abs=2)]
    assert names(survey) == ["purple", "red"]


def test_lettering_at_the_top_is_hud():
    text = Image.new("1", SIZE)
    ImageDraw.Draw(text).text((130, 6), "SCORE 1200", 1)
    survey = survey_of(lambda frame: with_paint(np.asarray(text), 255, frame))
    assert survey.left_out == [pytest.approx(text.getbbox(), abs=3)]


@pytest.mark.parametrize(
    ("mask", "kinds"),
    [
        (box(154, 95, 13, 2) | box(159, 90, 2, 13), ["crosshair"]),
        (disc(160, 96, 7), []),
        (disc(160, 104, 9), []),
    ],
)
def test_a_crosshair_is_hud_and_a_small_hero_at_the_centre_is_not(mask, kinds):
    survey = survey_of(lambda frame: with_paint(mask, (250, 220, 30), frame))
    assert [fixture.kind for fixture in survey.fixtures] == kinds


def test_a_patterned_weapon_in_a_corner_is_not_hud():
    weapon = disc(290, 192, 28, 55)
    stripes = np.where(np.indices(SIZE[::-1])[1] // 3 % 2, 255, 140)[weapon, None] * (1, 0.8, 0)
    assert not survey_of(lambda frame: with_paint(weapon, stripes, frame)).left_out


def test_a_ball_in_a_corner_before_a_still_camera_is_only_doubted():
    survey = survey_of(lambda _: with_paint(disc(30, 165, 14), (250, 220, 30), 0))
    assert [fixture.sure for fixture in survey.fixtures] == [False]


def test_bars_that_float_over_entities_are_no_class():
    def picture(frame):
        places = [enemy_at(which, frame) for which in (0, 1)]
        bars = np.any([box(x - 12, y - 22, 24, 4) for x, y in places], axis=0)
        return with_paint(bars, (250, 240, 60), frame)

    survey = survey_of(picture)
    assert names(survey) == ["purple", "red"]
    assert [colour_name(each.rgb) for each in survey.candidates if each.overlay] == ["yellow"]


def test_a_white_cloud_that_drifts_with_the_world_is_no_entity():
    survey = survey_of(lambda frame: with_paint(disc(280 - 9 * frame, 30, 20, 9), 250, frame))
    assert names(survey) == ["purple", "red"]


def test_a_colour_that_shows_all_along_a_row_of_gaps_is_no_entity():
    def picture(frame):
        gaps = np.any([box(x - 3 * frame, 30, 50, 20) for x in range(0, 400, 60)], axis=0)
        return with_paint(gaps, (250, 170, 40), frame)

    assert names(survey_of(picture)) == ["purple", "red"]


@pytest.mark.parametrize(("across", "down"), [(40, 0), (0, 30), (40, 30)])
def test_black_bars_are_cropped(across, down):
    survey = survey_of(lambda frame: np.pad(draw(frame), ((down, down), (across, across), (0, 0))))
    picture = across, down, across + SIZE.width, down + SIZE.height
    assert survey.picture == pytest.approx(picture, abs=1)


@pytest.mark.parametrize("shape", [(1, 2, 2), (2, 3, 64), (16, 64, 64)])
def test_a_blank_recording_of_any_size_has_nothing(shape):
    frames = np.zeros((*shape, 3), np.uint8)
    survey = Survey.of(Samples(list(range(len(frames))), frames, frames))
    assert not survey.fixtures
    assert not survey.candidates
