"""A take and its saved windows are found under a PyAV that scales the recording to other pixels."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import av
import numpy as np
import pytest
from clips import write_clip
from command import agr, report_of
from echo_command import use_echo_engine
from levels import level_frames, record, runs_right, turns_away
from timelines import edit_headers

from anygamerenderer.video import colour

RENDER = "caption.txt", "--size", "224x128", "--steps", 2, "--window", 73
RETAKE = "--from", "take.mp4", "--retake", "1-2", "-o", "again.mp4"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    use_echo_engine(monkeypatch)
    (tmp_path / "caption.txt").write_text("a fox")
    record(tmp_path / "game.mp4", count=96)
    record(tmp_path / "other.mp4", turns_away, count=96)
    return tmp_path


@contextmanager
def upgraded(monkeypatch):
    """A later PyAV, whose scaler differs from both of those that are known."""
    resized = colour._resized

    def differently(frame, size, *others):
        return (
            resized(frame, size, *others)
            if size == (frame.width, frame.height)
            else frame.reformat(*size)
        )

    with monkeypatch.context() as patch:
        patch.setattr(colour, "_resized", differently)
        patch.setattr(av, "__version__", "99.0.0")
        yield


def render(*options, clip="game.mp4", status=0):
    return agr("render", clip, *RENDER, *options, status=status)


def resumed(*options, **named):
    return json.loads(render(*options, "--json", **named).out)["resumed"]


@pytest.mark.parametrize("options", [(), ("--speed", "draft"), ("--conform", "colour")])
def test_after_an_upgrade_the_windows_are_found_and_the_take_is_retaken(monkeypatch, options):
    render("-o", "take.mp4", *options)
    with upgraded(monkeypatch):
        plan = json.loads(render("-o", "same.mp4", "--dry-run", "--json", *options).out)
        assert [window["saved"] for window in plan["windows"]] == [True, True]
        assert resumed("-o", "same.mp4", *options) == 2
        render(*RETAKE, *options)
        render(*RETAKE, *options, clip="other.mp4", status=2)
    digests = {report_of(name)["blockout"]["digest"] for name in ("take.mp4", "same.mp4")}
    assert len(digests) == 2


def test_after_an_upgrade_a_recording_with_one_small_change_finds_no_stale_window(
    folder, monkeypatch
):
    render("-o", "take.mp4")
    frames = level_frames(runs_right, count=96)
    frames[60, 20:24, 20:24] = 0
    write_clip(folder / "game.mp4", frames)
    with upgraded(monkeypatch):
        assert resumed("-o", "take.mp4") == 0


def as_an_earlier_release_left_it(folder):
    """With nothing but hashes of pixels, in the resume folder and in the take."""
    for path in folder.rglob("footage-*.json"):
        path.unlink()
    edit_headers(folder, reading_noted=None)
    take = folder / "take.mp4"
    data = take.read_bytes()
    take.write_bytes(
        data.replace(b'"footage": {', b'"ignored": {').replace(b'"frames": {', b'"unread": {')
    )


def test_an_earlier_releases_work_from_the_other_kind_of_pyav_is_found(folder, monkeypatch):
    with colour.scaled_as_by_other_pyav():
        render("-o", "take.mp4")
    as_an_earlier_release_left_it(folder)
    assert resumed("-o", "same.mp4") == 2
    assert (
        report_of("same.mp4")["blockout"]["digest"] != report_of("take.mp4")["blockout"]["digest"]
    )
    render(*RETAKE)
    assert "Warning" not in agr("deliver", "take.mp4", "--like", "game.mp4", "-o", "a.mp4").err
    assert (
        "too little to tell" in agr("deliver", "take.mp4", "--like", "other.mp4", "-o", "a.mp4").err
    )
    assert "only by a hash" in render(*RETAKE, clip="other.mp4", status=2).err


def test_where_an_earlier_releases_windows_cannot_be_found_it_says_why(folder):
    frames = level_frames(runs_right, count=24, size=(1280, 720), player=40)
    frames[:, :240] = np.linspace((90, 150, 235), (170, 205, 245), 240)[:, None]
    write_clip(folder / "game.mp4", frames, options={"preset": "ultrafast"})
    render("-o", "take.mp4", "--conform", "colour")
    as_an_earlier_release_left_it(folder)
    said = render("-o", "same.mp4", "--conform", "colour", "--seed", 1)
    assert "PyAV 16 scales differently" in said.err


_ECHO_AGR = """
import sys, pytest
from echo_command import use_echo_engine
from anygamerenderer.cli import main
use_echo_engine(pytest.MonkeyPatch())
main()
"""


@pytest.fixture(scope="module")
def other_pyav(tmp_path_factory):
    wanted = "av>16.99" if av.__version__.startswith("16.") else "av==16.*"
    target = tmp_path_factory.mktemp("pyav")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", target, wanted]
    subprocess.run(install, check=True, capture_output=True)
    return target


@pytest.mark.slow
@pytest.mark.extended
@pytest.mark.parametrize("made_here", [True, False])
def test_a_take_crosses_between_pyav_16_and_the_newest(other_pyav, request, made_here):
    def there(*arguments):
        paths = os.pathsep.join(map(str, [other_pyav, request.config.rootpath / "tests/support"]))
        command = [sys.executable, "-c", _ECHO_AGR, *map(str, arguments)]
        done = subprocess.run(command, env={**os.environ, "PYTHONPATH": paths}, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    first, second = (agr, there) if made_here else (there, agr)
    first("render", "game.mp4", *RENDER, "-o", "take.mp4")
    second("render", "game.mp4", *RENDER, "-o", "same.mp4")
    second("render", "game.mp4", *RENDER, *RETAKE)
    second("deliver", "take.mp4", "--like", "game.mp4", "-o", "delivered.mov")
    take, same = report_of("take.mp4"), report_of("same.mp4")
    assert same["resumed"] == 2
    assert same["blockout"]["digest"] != take["blockout"]["digest"]
    assert report_of("again.mp4")["earlier"]["held"][0]["video"] == "saved"
