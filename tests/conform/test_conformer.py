"""Conforming a made-up capture by colour, with no model, against the truth that it was drawn from."""

import numpy as np
import pytest
from captures import (
    FRAMES,
    HERO,
    HUD,
    SIZE,
    box,
    classes,
    disc,
    draw,
    enemy,
    enemy_at,
    hero,
    iou,
    painted,
    recording,
    write_capture,
)
from clips import beep, beep_time, write_clip
from scipy import ndimage

from anygamerenderer import examples
from anygamerenderer.conform.conformer import Conformer
from anygamerenderer.conform.doubts import Doubt
from anygamerenderer.conform.editing import Amendments, clicked
from anygamerenderer.conform.given_masks import GivenMasks
from anygamerenderer.conform.plan import ConformPlan, Pick, PlanBox
from anygamerenderer.errors import InputError
from anygamerenderer.inspection.inspector import inspect_blockout
from anygamerenderer.progress import Progress
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.vision.proxies.proxy_map import proxy_map

QUIET = Progress()


@pytest.fixture(scope="module")
def conformer(tmp_path_factory):
    return Conformer(recording(write_capture(tmp_path_factory.mktemp("capture") / "take.mp4")))


@pytest.fixture(scope="module")
def automatic(conformer):
    return conformer.apply(conformer.propose(QUIET, segment="colour").plan, QUIET)


def point(place, frame=0):
    return {"x": place[0], "y": place[1], "time": frame / 24}


def plan_of(*proxies, **more):
    proxies = [{"segment": "colour", **proxy} for proxy in proxies]
    return ConformPlan.model_validate({"proxies": proxies, "hide": [(4, 4, 98, 18)], **more})


HERO_AS_BLUE = {"color": "blue", "picks": [point(HERO)]}
ENEMIES_AS_CYAN = {"color": "cyan", "segment": "colour", "picks": [point(enemy_at(0, 0))]}


def frames_of(conformer, plan, **more):
    return list(conformer.apply(plan, QUIET, **more).blockout.frames())


def test_the_automatic_plan_colours_each_class_whole_and_nothing_else(automatic):
    assert classes(automatic.draft(automatic.inspect(QUIET))) == {"red": False, "purple": True}
    for number, frame in enumerate(automatic.blockout.frames()):
        enemies = enemy(0, number) | enemy(1, number)
        assert iou(painted(frame, "red"), hero()) > 0.85
        assert iou(painted(frame, "purple"), enemies) > 0.8
        # Compression may bleed a colour across a block of 8 pixels, and a little of that is keyed.
        outside = ndimage.distance_transform_edt(~(hero() | enemies))[proxy_map(frame) > 0]
        assert outside.max() < 8
        assert (outside > 4).mean() < 0.005
        assert len(np.unique(frame[ndimage.binary_erosion(hero(), iterations=3)], axis=0)) == 1


def test_the_world_is_pale_grey_keeps_its_motion_and_has_no_hud_or_rim(automatic):
    frames = np.stack(list(automatic.blockout.frames())).astype(int)
    sky = frames[:, :64]
    assert np.ptp(sky, axis=3).max() == 0
    assert 140 <= sky.min() <= sky.max() <= 235
    assert np.ptp(frames[0, :30, :110, 0] - frames[0, :30, 200:201, 0]) <= 6
    floor = np.s_[170:, :120]
    for number in (0, 7):
        is_light = draw(number)[floor][..., 1] > 114
        grey = frames[number][floor][..., 0]
        assert grey[is_light].mean() > grey[~is_light].mean() + 10
    rim = ndimage.binary_dilation(hero(), iterations=5) & (np.ptp(frames[0], axis=2) == 0)
    assert frames[0][rim].min() >= frames[0][floor].min() - 3


def test_the_inspector_takes_the_result_for_a_clean_blockout_of_the_same_classes(automatic):
    inspection = inspect_blockout(automatic.blockout, QUIET)
    assert inspection.is_certain
    assert classes(inspection.draft()) == {"red": False, "purple": True}


def test_a_part_has_the_very_frames_of_the_whole(conformer):
    blockout = conformer.apply(plan_of({**ENEMIES_AS_CYAN, "shape": "box"}), QUIET).blockout
    assert np.array_equal(list(blockout.part(13, 5).frames()), list(blockout.frames())[13:18])


@pytest.mark.slow
@pytest.mark.parametrize("path", examples.BLOCKOUTS, ids=lambda path: path.stem)
def test_a_clean_blockout_is_left_untouched_and_needs_no_model(path):
    clip = plan_blockout(open_source(path), duration=2)
    conformer = Conformer(clip, "./no-model")
    proposal = conformer.propose(QUIET)
    assert conformer.apply(proposal.plan, QUIET).blockout is clip
    assert not proposal.doubts


def test_with_a_pick_only_that_class_is_coloured_and_the_hud_is_still_found(conformer):
    given = ConformPlan.model_validate({"proxies": [ENEMIES_AS_CYAN]})
    plan = conformer.propose(QUIET, given).plan
    (hidden,) = plan.hide
    assert box(*hidden)[box(*HUD)].all()
    frame = frames_of(conformer, plan)[10]
    assert iou(proxy_map(frame) > 0, enemy(0, 10) | enemy(1, 10)) > 0.8
    assert painted(frame, "cyan").any()


def test_a_key_needs_no_pick(conformer):
    frame = frames_of(conformer, plan_of({"color": "green", "keys": [{"rgb": (160, 80, 220)}]}))[3]
    assert iou(painted(frame, "green"), enemy(0, 3) | enemy(1, 3)) > 0.8


def test_a_point_to_leave_out_holds_for_that_entity_in_every_frame(conformer):
    plan = plan_of({**ENEMIES_AS_CYAN, "exclude": [point(enemy_at(1, 12), 12)]})
    for number, frame in enumerate(frames_of(conformer, plan)):
        assert iou(painted(frame, "cyan"), enemy(0, number)) > 0.8


def test_clicks_add_a_class_leave_one_out_bring_it_back_and_remove_the_class(conformer):
    def click(plan, place, frame, colour=None):
        shown = conformer.apply(plan, QUIET)
        plan = clicked(conformer, plan, shown, Pick(**point(place, frame)), colour)
        return Amendments(segment="colour").applied_to(plan)

    def counts(plan):
        return {use.color: use.most for use in conformer.apply(plan, QUIET).inspect(QUIET).colours}

    plan = click(click(plan_of(), enemy_at(0, 2), 2), HERO, 0, "yellow")
    assert counts(plan) == {"yellow": 1, "purple": 2}
    plan = click(plan, enemy_at(1, 5), 5)
    assert counts(plan) == {"yellow": 1, "purple": 1}
    plan = click(click(plan, enemy_at(1, 20), 20), HERO, 9)
    assert counts(plan) == {"purple": 2}


@pytest.mark.parametrize(
    ("shape", "filled"), [("box", 1), ("cylinder", 0.96), ("ellipsoid", 0.785)]
)
def test_a_proxy_becomes_a_shape_in_its_box(conformer, shape, filled):
    conformed = conformer.apply(plan_of({**HERO_AS_BLUE, "shape": shape}), QUIET)
    mask = painted(next(conformed.blockout.frames()), "blue")
    (window,) = ndimage.find_objects(mask.astype(int))
    assert [(side.start, side.stop) for side in window] == [
        pytest.approx(it, abs=2) for it in ((111, 160), (146, 175))
    ]
    assert mask[window].mean() == pytest.approx(filled, abs=0.03)
    assert conformed.draft(conformed.inspect(QUIET))["shape"] == shape.replace(
        "ellipsoid", "sphere"
    )


def test_a_flash_is_not_coloured_and_a_dropout_is_bridged(tmp_path):
    def change(picture, frame):
        if frame in (8, 9):
            picture[disc(100, 170, 9)] = 160, 80, 220
        if frame == 14:
            picture[enemy(0, frame)] = 70, 110, 55
        return picture

    conformer = Conformer(recording(write_capture(tmp_path / "take.mp4", change)))
    for number, frame in enumerate(frames_of(conformer, plan_of(ENEMIES_AS_CYAN))):
        assert iou(painted(frame, "cyan"), enemy(0, number) | enemy(1, number)) > 0.75


def test_health_bars_that_float_are_painted_out_and_get_no_colour(tmp_path):
    def bars(frame):
        return np.any(
            [box(x - 12, y - 22, 24, 4) for x, y in (enemy_at(0, frame), enemy_at(1, frame))],
            axis=0,
        )

    def change(picture, frame):
        picture[bars(frame)] = 250, 240, 60
        return picture

    conformer = Conformer(recording(write_capture(tmp_path / "take.mp4", change)))
    proposal = conformer.propose(QUIET, segment="colour")
    assert {proxy.color for proxy in proposal.plan.proxies} == {"red", "purple"}
    assert "overlay" in {doubt.code for doubt in proposal.doubts}
    frame = frames_of(conformer, proposal.plan)[6]
    assert frame[bars(6)].max() <= frame[170:, :120].max() + 5


def test_a_title_bar_is_cropped_and_the_canvas_has_the_pictures_shape(tmp_path):
    def windowed(picture, frame):
        bar = np.full((24, SIZE.width, 3), 245, np.uint8)
        bar[8:16, 10:90:3] = 20
        return np.vstack([bar, picture])

    conformer = Conformer(
        plan_blockout(open_source(write_capture(tmp_path / "take.mp4", windowed)))
    )
    plan = conformer.propose(QUIET, segment="colour").plan
    assert plan.crop == pytest.approx((0, 24, *SIZE), abs=2)
    assert conformer.recording.size.width < 1200 < conformer.apply(plan, QUIET).blockout.size.width


def test_sound_and_timing_are_kept_and_times_count_from_the_span(tmp_path):
    path = write_clip(
        tmp_path / "take.mp4", [draw(frame) for frame in range(24)], 12, sounds=[beep(1.25, 2)]
    )
    conformer = Conformer(recording(path, start=1))
    blockout = conformer.apply(
        plan_of({"color": "cyan", "picks": [point(enemy_at(0, 18), 12)]}), QUIET
    ).blockout
    frames = list(blockout.frames())
    assert len(frames) == 24
    assert iou(painted(frames[8], "cyan"), enemy(0, 16) | enemy(1, 16)) > 0.8
    blockout.save(tmp_path / "out.mp4", QUIET)
    assert beep_time(tmp_path / "out.mp4") == pytest.approx(0.25, abs=0.01)


def test_what_was_coloured_after_all_is_not_said_to_be_left_grey(conformer):
    on_the_hero = Doubt("left-out", "", seconds=0.25, point=HERO)
    on_an_enemy = Doubt("left-out", "", seconds=0.25, point=enemy_at(0, 6))
    weak = Doubt("weak-entity", "", seconds=0.25, point=HERO)
    result = conformer.apply(plan_of(HERO_AS_BLUE), QUIET, doubts=[on_the_hero, on_an_enemy, weak])
    assert result.doubts == (on_an_enemy, weak)


def test_a_pick_on_the_scenery_is_doubted(conformer):
    result = conformer.apply(plan_of({"color": "red", "picks": [point((30, 180))]}), QUIET)
    assert [doubt.code for doubt in result.doubts] == ["scenery-colour"]
    assert "sam2" in str(result.doubts[0])


def test_an_entitys_colour_is_never_erased_and_that_is_said(conformer):
    result = conformer.apply(plan_of(ENEMIES_AS_CYAN, erase=[point(enemy_at(1, 0))]), QUIET)
    assert iou(painted(next(result.blockout.frames()), "cyan"), enemy(0, 0) | enemy(1, 0)) > 0.8
    assert [str(doubt)[:28] for doubt in result.doubts] == ["Nothing is erased at 270,120"]


def test_masks_stand_in_for_picks_at_any_size_with_their_holes_filled(conformer):
    def mask(number):
        return (disc(60 + number, 160, 15) & ~disc(60 + number, 160, 4))[::2, ::2].astype(
            np.float32
        )

    frame = frames_of(conformer, plan_of(HERO_AS_BLUE), masks={"orange": GivenMasks(FRAMES, mask)})[
        9
    ]
    assert iou(painted(frame, "orange"), disc(69, 160, 15)) > 0.85
    assert iou(painted(frame, "blue"), hero()) > 0.85


@pytest.mark.parametrize(
    ("count", "shape", "message"),
    [
        (10, (192, 320), "has 10 masks, and the recording has 24 frames"),
        (24, (64, 64), "another shape"),
    ],
)
def test_masks_of_another_video_are_refused(conformer, count, shape, message):
    with pytest.raises(InputError, match=message):
        conformer.apply(
            plan_of(), QUIET, {"red": GivenMasks(count, lambda _: np.zeros(shape, np.float32))}
        )


@pytest.mark.parametrize(
    ("proxy", "more", "message"),
    [
        (
            {"picks": [point((320, 5))]},
            {},
            "the red pick 320,5@0 is outside the picture, which is 320x192",
        ),
        ({"picks": [point(HERO, 48)]}, {}, "is outside the clip, which lasts 1.00 s"),
        ({"picks": [point(HERO)]}, {"crop": (0, 0, 100, 100)}, "is outside the crop 0,0,100,100"),
        ({"picks": [point((10, 10))]}, {}, "is in the hidden box"),
        ({"picks": [point(HERO)]}, {"crop": (100, 0, 300, 192)}, "is not inside the picture"),
        ({"picks": [point(HERO)]}, {"hide": [(400, 0, 9, 9)]}, "hidden box 400,0,9,9 is outside"),
        ({}, {}, "no pick for red"),
        ({"picks": [point(HERO)], "add": [point(HERO)]}, {}, "which needs SAM 2"),
        ({"segment": "mask"}, {}, "takes red from masks, and there are none"),
    ],
)
def test_a_plan_that_does_not_fit_is_refused(conformer, proxy, more, message):
    with pytest.raises(InputError, match=message):
        conformer.apply(plan_of({"color": "red", **proxy}, **more), QUIET)


def test_a_plan_is_refused_on_another_clip_and_holds_for_another_export(automatic, tmp_path):
    def apply(name, change=lambda picture, frame: picture, **span):
        clip = recording(write_capture(tmp_path / name, change), **span)
        return Conformer(clip).apply(automatic.plan, QUIET)

    assert apply("again.mkv", lambda picture, _: picture // 4 * 4).doubts == ()
    with pytest.raises(InputError, match=r"made for take\.mp4, and this is other footage"):
        apply("other.mp4", lambda picture, _: picture[::-1].copy())
    with pytest.raises(InputError, match="of 320x192, and this is 160x96"):
        apply("small.mp4", lambda picture, _: picture[::2, ::2].copy())


@pytest.mark.parametrize("span", [{"start": 0.5}, {"duration": 0.25}, {"start": 0.9}])
def test_automatic_picks_never_block_a_trim(automatic, tmp_path, span):
    conformer = Conformer(recording(write_capture(tmp_path / "take.mp4"), **span))
    conformed = conformer.apply(automatic.plan, QUIET)
    assert iou(painted(conformed.blockout.frame(1), "red"), hero()) > 0.85
    assert conformed.doubts == ()


def test_automatic_picks_never_block_a_crop_or_a_hidden_box(conformer, automatic):
    changes = Amendments(crop=PlanBox(0, 64, 140, 128), hide=[PlanBox(40, 80, 12, 40)])
    conformed = conformer.apply(changes.applied_to(automatic.plan), QUIET)
    assert [proxy.color for proxy in conformed.plan.proxies] == ["purple"]
    assert conformed.doubts == ()


def test_a_users_pick_stays_on_its_frame_when_the_span_starts_later(conformer, tmp_path):
    given = plan_of({"color": "cyan", "picks": [point(enemy_at(0, 18), 18)]})
    later = Conformer(recording(write_capture(tmp_path / "take.mp4"), start=0.5))
    conformed = later.apply(conformer.propose(QUIET, given).plan, QUIET)
    assert conformed.plan.proxies[0].picks[0].time == 0.25
    assert iou(painted(conformed.blockout.frame(0), "cyan"), enemy(0, 12) | enemy(1, 12)) > 0.8


def another_level(picture, frame):
    """After a second, a level whose floor has the colour of the first one's enemies."""
    if frame < 24:
        return picture
    level = np.full_like(picture, (160, 80, 220))
    level[::16], level[:, frame % 16 :: 16] = (130, 60, 190), (130, 60, 190)
    level[disc(4 * frame, 60, 12)] = 210, 40, 60
    return level


def test_a_shot_that_a_longer_span_adds_gets_automatic_picks_of_its_own(tmp_path):
    path = write_capture(tmp_path / "take.mp4", another_level, 48)
    plan = Conformer(recording(path, duration=1)).propose(QUIET, segment="colour").plan
    frames = frames_of(Conformer(recording(path)), plan)
    assert iou(painted(frames[40], "red"), disc(160, 60, 12)) > 0.8


def test_each_shot_is_surveyed_by_itself(tmp_path):
    conformer = Conformer(recording(write_capture(tmp_path / "take.mp4", another_level, 48)))
    frames = frames_of(conformer, conformer.propose(QUIET, segment="colour").plan)
    assert iou(painted(frames[10], "purple"), enemy(0, 10) | enemy(1, 10)) > 0.8
    assert iou(proxy_map(frames[40]) > 0, disc(160, 60, 12)) > 0.8
