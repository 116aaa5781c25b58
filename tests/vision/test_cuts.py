"""Cuts are found to the frame, and nothing else is taken for one."""

import tracemalloc

import numpy as np
import pytest
import transitions
from clips import numbered, write_clip
from playtest import BLUE, RED, SIZE, edit, scene, shot

from anygamerenderer.bench.suite import suite_scenes
from anygamerenderer.gameplay.actions.script import parse_script
from anygamerenderer.gameplay.film import Film
from anygamerenderer.gameplay.play import play
from anygamerenderer.gameplay.world.builtin import builtin_scene
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.video.canvas import Size
from anygamerenderer.vision.cuts.finder import CutFinder, find_cuts

pytestmark = pytest.mark.slow

SCENES = list(suite_scenes())


def cuts_in(path):
    return find_cuts(plan_blockout(open_source(path), size=Size(448, 256), fit="stretch").frames())


@pytest.mark.parametrize("name", SCENES)
def test_no_scene_of_the_suite_has_a_cut(name):
    assert find_cuts(scene(name)) == ()


@pytest.mark.parametrize("seed", range(4))
def test_every_cut_of_an_edit_is_found_to_the_frame_through_compression(seed, tmp_path):
    chance = np.random.default_rng(seed)
    shots = [
        (name, chance.choice([3, 14, 20]), chance.integers(100))
        for name in chance.permutation(SCENES)
    ]
    frames, cuts = edit(*shots)
    assert cuts_in(write_clip(tmp_path / "edit.mp4", frames, options={"crf": "26"})) == cuts


@pytest.mark.parametrize("name", ["corridor_shooter", "platformer", "kart_race", "spawn_arena"])
def test_a_respawn_within_one_level_is_a_cut(name):
    frames, cuts = edit((name, 20, 85), (name, 20, 5))
    assert find_cuts(frames) == cuts


@pytest.mark.parametrize("make", transitions.CUTS)
@pytest.mark.parametrize("names", [("corridor_shooter", "dogfight"), ("kart_race", "platformer")])
def test_each_kind_of_cut_is_found_once(make, names):
    assert find_cuts(make(*names)) == pytest.approx((transitions.MIDDLE,), abs=1)


@pytest.mark.parametrize("make", transitions.NO_CUTS)
@pytest.mark.parametrize("name", ["kart_race", "tower_defence"])
def test_what_only_looks_like_a_cut_is_none(make, name):
    assert find_cuts(make(name, name)) == ()


@pytest.mark.parametrize("order", [1, -1])
def test_a_proxy_that_leaves_or_spawns_in_an_empty_world_is_no_cut(order):
    frames = np.full((48, 128, 224, 3), 190, np.uint8)
    frames[:, 40:56, 180:196] = BLUE
    frames[:24, 40:56, 40:56] = RED
    assert find_cuts(frames[::order]) == ()


def test_a_fade_back_to_the_same_picture_is_no_cut():
    assert find_cuts(transitions.fade_under_a_hud("tower_defence", "tower_defence")) == ()


def test_a_cut_behind_black_frames_is_at_the_first_frame_after_them():
    frames, _ = edit(("colonnade", 20), ("boss_fight", 20))
    assert find_cuts([*frames[:20], *np.zeros_like(frames[:3]), *frames[20:]]) == (23,)


@pytest.mark.parametrize("name", ["corridor_shooter", "far_riders", "strategy_scroll"])
@pytest.mark.parametrize(
    ("strengths", "colour"),
    [
        ([1], 255),
        ([1, 1, 1], 255),
        ([1, 0.8, 0.6, 0.4, 0.2], 255),
        ([0.5, 0.4], (255, 0, 0)),
        ([1, 1], 0),
    ],
)
def test_a_flash_is_no_cut(name, strengths, colour):
    frames = shot(name, 32, 35).astype(np.float32)
    for index, strength in enumerate(strengths, 15):
        frames[index] += strength * (np.array(colour) - frames[index])
    assert find_cuts(frames.astype(np.uint8)) == ()


@pytest.mark.parametrize("view", ["first", "third"])
@pytest.mark.parametrize("turn", ["turn right 90 4f", "turn left 180 6f", "turn right 45 2f"])
def test_a_quick_turn_is_no_cut(view, turn):
    played = play(parse_script(f"wait 14f; {turn}; forward 14f"), builtin_scene("race-track"), view)
    frames = [drawing.pixels for drawing in Film(played.stage, played.views, SIZE)]
    assert np.abs(np.diff(np.array(frames, int), axis=0)).mean((1, 2, 3)).max() > 3
    assert find_cuts(frames) == ()


def test_flicker_is_no_run_of_cuts():
    assert find_cuts(map(numbered, range(200))) == ()


def test_asking_for_the_cuts_midway_changes_nothing():
    frames, cuts = edit(("colonnade", 40), ("boss_fight", 40))
    finder = CutFinder()
    for number, frame in enumerate(frames):
        finder.add(frame)
        if number == 44:
            finder.cuts()
    assert finder.cuts() == cuts


def test_memory_does_not_grow_with_the_clip():
    def peak(count):
        frames = shot("colonnade", count)
        tracemalloc.start()
        try:
            find_cuts(frames)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(400) < 1.2 * peak(100)


@pytest.mark.parametrize(
    ("name", "cuts"),
    [
        ("footage/pygame_flappy.gif", (56, 198)),
        ("footage/bevy_tps.gif", ()),
        ("footage/ue_garden.gif", ()),
        ("footage/claude_stomp.gif", ()),
        ("captures/gr_3d_kinematic_04.webm", ()),
        ("captures/gr_3d_move_camera_01.gif", ()),
        ("clips/gamefactory-lava.mp4", ()),
    ],
)
def test_a_real_recording_has_its_model_labelled_cuts(reference_data, name, cuts):
    """Two restarts; a sliding camera; passing trees at 6 fps; a shake; a stall; and two turning cameras."""
    assert cuts_in(reference_data / name) == cuts
