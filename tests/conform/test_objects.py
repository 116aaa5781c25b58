"""Conforming made-up captures with the real SAM 2, against the truth that they were drawn from."""

from contextlib import contextmanager

import numpy as np
import pytest
from captures import SIZE, box, disc, draw, enemy, enemy_at, hero, iou, painted, recording
from clips import write_clip

from anygamerenderer.conform import sam2
from anygamerenderer.conform.conformer import Conformer
from anygamerenderer.conform.plan import ConformPlan
from anygamerenderer.progress import Progress
from anygamerenderer.vision.proxies.proxy_map import proxy_map

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sam2_files")]

QUIET = Progress()


def figure(x=160):
    """A head, a body and legs."""
    return disc(x, 103, 9), box(x - 12, 110, 24, 28), box(x - 10, 138, 20, 24)


def whole(x=160):
    return np.any(figure(x), axis=0)


def with_figure(frame, x=160):
    """The figure is white, black and grey, so no colour key gives it."""
    picture = draw(frame, hud=False, with_hero=False)
    for part, colour in zip(
        figure(x), ((240, 240, 235), (25, 25, 30), (120, 120, 135)), strict=True
    ):
        picture[part] = colour
    return picture


def conformer_of(folder, pictures, **more):
    return Conformer(recording(write_clip(folder / "take.mp4", pictures)), **more)


def plan_of(*proxies):
    return ConformPlan.model_validate({"proxies": proxies})


def around_the_figure(frame=0, x=160):
    return {"x": x - 12, "y": 94, "width": 24, "height": 68, "time": frame / 24}


def test_the_player_is_found_whole_and_red_and_a_crowd_goes_by_its_colour(tmp_path):
    def with_a_chequered_hero(number):
        picture = draw(number, hud=False)
        picture[hero()] = np.where(np.indices(SIZE[::-1]).sum(0) // 5 % 2, 235, 30)[hero(), None]
        return picture

    conformer = conformer_of(tmp_path, [*map(with_a_chequered_hero, range(0, 12, 2))])
    proposal = conformer.propose(QUIET)
    coloured = {it.kind: it.color for it in proposal.candidates if it.color}
    assert coloured == {"player": "red", "class": "purple"}
    for number, frame in enumerate(conformer.apply(proposal.plan, QUIET).blockout.frames()):
        assert iou(painted(frame, "red"), hero()) > 0.85
        assert iou(painted(frame, "purple"), enemy(0, 2 * number) | enemy(1, 2 * number)) > 0.8


def test_a_hero_that_is_hidden_is_named_and_found_again_somewhere_else(tmp_path):
    def picture(number):
        drawn = with_figure(number, 160 if number < 6 else 230)
        if 2 <= number < 6:
            drawn[box(130, 70, 60, 110)] = 150, 110, 70
        return drawn

    conformer = conformer_of(tmp_path, [*map(picture, range(9))])
    plan = plan_of({"color": "red", "segment": "sam2", "picks": [around_the_figure()]})
    conformed = conformer.apply(plan, QUIET)
    assert not proxy_map(conformed.blockout.frame(4)).any()
    assert iou(painted(conformed.blockout.frame(8), "red"), whole(230)) > 0.8
    ((code, (first, _)),) = [(doubt.code, doubt.during) for doubt in conformed.doubts]
    assert (code, first) == ("vanishes", 0.083)


def test_one_of_two_like_entities_has_its_own_colour(tmp_path):
    conformer = conformer_of(tmp_path, [draw(it) for it in range(3)])
    picks = [[dict(zip("xy", enemy_at(which, 0), strict=True))] for which in (0, 1)]
    plan = plan_of(
        {"color": "blue", "segment": "colour", "picks": picks[0]},
        {"color": "yellow", "alone": True, "picks": picks[1]},
    )
    frame = conformer.apply(plan, QUIET).blockout.frame(2)
    assert iou(painted(frame, "blue"), enemy(0, 2)) > 0.8
    assert iou(painted(frame, "yellow"), enemy(1, 2)) > 0.8


@pytest.mark.parametrize(
    ("pick", "change", "parts"),
    [
        ({"x": 148, "y": 110, "width": 24, "height": 28}, "add", [0, 1]),
        (around_the_figure(), "subtract", [1, 2]),
    ],
)
def test_a_part_that_is_added_or_subtracted_in_one_frame_holds_in_the_others(
    tmp_path, pick, change, parts
):
    conformer = conformer_of(tmp_path, [with_figure(it) for it in range(3)])
    head = {"x": 160, "y": 101, "time": 1 / 24}
    plan = plan_of({"color": "red", "alone": True, "picks": [pick], change: [head]})
    for frame in conformer.apply(plan, QUIET).blockout.frames():
        assert iou(painted(frame, "red"), np.any([figure()[it] for it in parts], axis=0)) > 0.85


def test_what_is_subtracted_from_one_of_a_crowd_stays_grey(tmp_path):
    conformer = conformer_of(tmp_path, [draw(0)] * 2)
    x, y = enemy_at(0, 0)
    lower_half = {"x": x - 12, "y": y + 2, "width": 24, "height": 14}
    plan = plan_of({"color": "blue", "picks": [{"x": x, "y": y}], "subtract": [lower_half]})
    blue = painted(conformer.apply(plan, QUIET).blockout.frame(1), "blue")
    assert not blue[box(x - 12, y + 4, 24, 12)].any()
    assert blue[enemy(1, 0)].mean() > 0.9


def test_two_automatic_picks_on_one_thing_give_it_the_first_ones_colour(tmp_path):
    conformer = conformer_of(tmp_path, [with_figure(it) for it in range(2)])
    proxies = [
        {
            "color": colour,
            "segment": "sam2",
            "picks": [{**around_the_figure(at), "candidate": at + 1}],
        }
        for at, colour in enumerate(("red", "orange"))
    ]
    for frame in conformer.apply(plan_of(*proxies), QUIET).blockout.frames():
        assert iou(painted(frame, "red"), whole()) > 0.85
        assert not painted(frame, "orange").any()


def test_a_thing_whose_key_gives_its_masks_is_not_followed_by_the_model(tmp_path, monkeypatch):
    monkeypatch.delattr(sam2.Sam2, "memory_of")
    conformer = conformer_of(tmp_path, [draw(it) for it in range(6)])
    x, y = enemy_at(0, 0)
    conformed = conformer.apply(plan_of({"color": "cyan", "picks": [{"x": x, "y": y}]}), QUIET)
    assert iou(painted(conformed.blockout.frame(5), "cyan"), enemy(0, 5) | enemy(1, 5)) > 0.8


def test_the_model_is_given_back_and_a_change_of_shape_does_not_borrow_it_again(
    tmp_path, sam2_files
):
    events = []

    @contextmanager
    def lend(_):
        events.append("lent")
        yield sam2_files
        events.append("back")

    conformer = conformer_of(tmp_path, [with_figure(it) for it in range(2)], lend=lend)
    for shape in ("silhouette", "box"):
        proxy = {"color": "red", "segment": "sam2", "shape": shape, "picks": [around_the_figure()]}
        conformer.apply(plan_of(proxy), QUIET)
    assert events == ["lent", "back"]


def test_our_pixels_are_those_of_the_models_own_processor():
    from transformers import Sam2ImageProcessor

    picture = np.repeat(np.repeat(draw(0)[::8, ::8], 8, 0), 8, 1)
    theirs = Sam2ImageProcessor(size={"height": 448, "width": 448})(picture, return_tensors="pt")
    assert picture.shape[1::-1] == SIZE
    assert (sam2._pixels(picture, 448, "cpu") - theirs.pixel_values).abs().max() < 0.04
