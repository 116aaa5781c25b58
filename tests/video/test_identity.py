"""One piece of code says whether this is the same footage, for plans, takes and deliveries alike."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import write_clip
from command import agr, report_of
from echo_command import use_echo_engine
from levels import copy_of, level_frames, record, runs_right, turns_away
from PIL import Image

from anygamerenderer.video.blockout import open_source, plan_blockout

SMALL = ("--size", "128x64", "--fit", "stretch", "--steps", 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    use_echo_engine(monkeypatch)
    (tmp_path / "caption.txt").write_text("a fox")
    record(tmp_path / "first.mp4")
    record(tmp_path / "second.mp4", turns_away)
    return tmp_path


def identity(path, start=0, duration=0):
    return plan_blockout(open_source(path), start, duration).recording_id


def render(*options, clip="first.mp4", status=0):
    return agr("render", clip, "caption.txt", *SMALL, *options, status=status)


@pytest.mark.parametrize(
    ("copy", "shift"),
    [
        ({"crf": 35}, 0),
        ({"size": (640, 360)}, 0),
        ({"size": (160, 90)}, 0),
        ({"first": 3}, Fraction(-3, 24)),
        ({"first": 20, "size": (480, 270)}, Fraction(-20, 24)),
    ],
)
def test_a_copy_is_found_at_its_shift(folder, copy, shift):
    other = open_source(copy_of(folder / "first.mp4", folder / "copy.mp4", **copy))
    found = identity(folder / "first.mp4", 1, 2).shift_in(other)
    assert found == pytest.approx(shift, abs=0.001)


def test_a_copy_whose_matrix_is_tagged_otherwise_is_found(folder):
    def tag(stream):
        stream.codec_context.colorspace = 1

    frames = level_frames(runs_right)
    frames[:, :40] = (20, 230, 20)
    planes = [av.VideoFrame.from_ndarray(it, "rgb24").reformat(format="yuv420p") for it in frames]
    own = write_clip(folder / "601.mp4", planes)
    other = open_source(write_clip(folder / "709.mp4", planes, setup=tag, options={"crf": "25"}))
    assert identity(own).shift_in(other) == 0


@pytest.mark.parametrize("player", [5, 8, 20])
def test_two_recordings_of_one_level_are_told_apart(folder, player):
    one = record(folder / "one.mp4", player=player)
    other = record(folder / "other.mp4", turns_away, player=player)
    assert identity(one).shift_in(open_source(other)) is None


def test_the_hash_of_the_bytes_survives_another_container_and_no_new_encoding(folder):
    with av.open("first.mp4") as given, av.open("first.mov", "w") as copy:
        stream = copy.add_stream_from_template(given.streams.video[0])
        for packet in filter(lambda it: it.size, given.demux()):
            packet.stream = stream
            copy.mux(packet)
    own = identity(folder / "first.mp4", 1, 1).content
    assert identity(folder / "first.mov", 1, 1).content == own
    assert identity(copy_of(folder / "first.mp4", folder / "copy.mp4"), 1, 1).content != own


def test_a_delivery_on_another_recording_is_refused_and_writes_nothing(folder):
    render("-o", "take.mp4")
    said = agr("deliver", "take.mp4", "--like", "second.mp4", "-o", "out.mp4", status=2)
    assert "second.mp4: is other footage" in said.err
    assert not (folder / "out.mp4").exists()


@pytest.mark.parametrize(("copy", "start"), [({"size": (640, 360)}, 1), ({"first": 12}, 0.5)])
def test_a_delivery_takes_a_larger_or_a_trimmed_copy(folder, copy, start):
    render("-o", "take.mp4", "--start", 1)
    copy_of(folder / "first.mp4", folder / "copy.mp4", **copy)
    agr("deliver", "take.mp4", "--like", "copy.mp4", "-o", "out.mp4")
    assert report_of("out.mp4")["delivery"]["start"] == pytest.approx(start)


@pytest.mark.parametrize("clip", ["first.mp4", "pictures"])
def test_a_delivery_in_another_format_still_knows_the_very_recording(folder, clip):
    (folder / "pictures").mkdir()
    for number, frame in enumerate(level_frames(runs_right)):
        Image.fromarray(frame).save(folder / "pictures" / f"{number}.png")
    render("-o", "take.mp4", clip=clip)
    agr("deliver", "take.mp4", "-o", "take.mov")
    agr("deliver", "take.mov", "--like", clip, "-o", "right.mp4")
    render("--from", "take.mov", "--retake", "1-2", "-o", "again.mp4", clip=clip)
    said = agr("deliver", "take.mov", "--like", "second.mp4", "-o", "wrong.mp4", status=2)
    assert "is not the very file" in said.err


def test_a_copy_that_lacks_the_start_of_the_take_is_refused(folder):
    render("-o", "take.mp4")
    copy_of(folder / "first.mp4", folder / "copy.mp4", first=18)
    said = agr("deliver", "take.mp4", "--like", "copy.mp4", "-o", "out.mp4", status=2)
    assert "lacks the take's first 0.75 s" in said.err


def test_a_take_of_a_saved_blockout_knows_the_recording_behind_it():
    agr("prepare", "first.mp4", "-o", "blockout.mp4", "--size", "128x64", "--fit", "stretch")
    render("-o", "take.mp4", clip="blockout.mp4")
    agr("deliver", "take.mp4", "--like", "first.mp4", "-o", "right.mp4")
    agr("deliver", "take.mp4", "--like", "second.mp4", "-o", "wrong.mp4", status=2)


def test_a_plan_is_refused_on_a_second_recording_and_taken_on_a_copy(folder):
    options = "--size", "128x64", "-o", "out.mp4", "--segment", "colour"
    agr("conform", "first.mp4", *options, "--pick", "orange:100,112", "--save-plan", "plan.json")
    said = agr("conform", "second.mp4", *options, "--plan", "plan.json", status=2)
    assert "the plan was made for first.mp4, and this is other footage" in said.err
    copy_of(folder / "first.mp4", folder / "copy.mp4")
    agr("conform", "copy.mp4", *options, "--plan", "plan.json")


def test_a_plan_that_an_earlier_release_saved_is_checked_by_its_first_frame(folder):
    first = level_frames(runs_right)[0].reshape(4, 45, 4, 80, 3).mean((1, 3)).round()
    stamp = {"width": 320, "height": 180, "thumbnail": first.astype(np.uint8).tobytes().hex()}
    (folder / "plan.json").write_text(json.dumps({"clip": stamp, "passthrough": True}))
    options = "--size", "128x64", "-o", "out.mp4", "--plan", "plan.json"
    agr("conform", "first.mp4", *options)
    write_clip(folder / "dark.mp4", level_frames(runs_right) // 2)
    assert "begins with another picture" in agr("conform", "dark.mp4", *options, status=2).err


def test_a_plan_whose_look_was_cut_short_is_named(folder):
    options = "first.mp4", "--size", "128x64", "-o", "out.mp4"
    agr("conform", *options, "--save-plan", "plan.json")
    plan = json.loads((folder / "plan.json").read_text())
    plan["clip"]["footage"]["look"] = plan["clip"]["footage"]["look"][:40]
    (folder / "plan.json").write_text(json.dumps(plan))
    assert "a look that is damaged" in agr("conform", *options, "--plan", "plan.json", status=2).err


@pytest.mark.parametrize("take", ["take.gif", "take.mp4", "take.webm"])
def test_a_retake_with_another_recording_is_refused_in_every_format(take):
    render("-o", take)
    retake = "--from", take, "--retake", "1-2", "-o", "again.mp4"
    assert "a take of another clip" in render(*retake, clip="second.mp4", status=2).err
    render(*retake)


def test_a_retake_takes_a_copy_of_its_recording_and_no_other_span_of_it(folder):
    render("-o", "take.mp4", "--duration", 2)
    copy_of(folder / "first.mp4", folder / "copy.mp4", size=(640, 360))
    retake = "--from", "take.mp4", "--retake", "1-2", "--duration", 2, "-o", "again.mp4"
    render(*retake, clip="copy.mp4")
    render(*retake, "--start", 2 / 24, status=2)


def test_a_fit_that_cuts_much_off_says_how_much():
    said = agr("prepare", "first.mp4", "-o", "out.mp4", "--size", "64x64")
    assert "cuts off 44% of the picture" in said.err
    assert "cuts off" not in agr("prepare", "first.mp4", "-o", "out.mp4", "--size", "224x128").err
