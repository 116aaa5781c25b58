import os
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from captures import draw
from clips import bar_error, colour_bars, describe, expected_description, read_frames, write_clip

from anygamerenderer import examples
from anygamerenderer.errors import InputError, RenderError
from anygamerenderer.video.canvas import Size
from anygamerenderer.video.sound import Sound
from anygamerenderer.video.write import X264_OPTIONS, check_video_output, write_video

SIZE = Size(128, 64)


def test_the_file_is_what_browsers_play_in_true_colours(tmp_path):
    path = tmp_path / "new" / "关卡 é.mp4"
    with write_video(path, SIZE, Sound(32_000, [])) as writer:
        for _ in range(24):
            writer.add_frame(colour_bars())
        assert not path.exists()
    assert describe(path) == expected_description(24, SIZE)
    assert bar_error(next(read_frames(path))) <= 3
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("x264", [X264_OPTIONS, {"crf": "25"}], ids=["default", "a caller's"])
def test_the_picture_does_not_depend_on_the_processors_instructions(tmp_path, x264):
    frames = [frame[::2, ::2].copy() for frame in islice(read_frames(examples.BLOCKOUT), 12)]

    def encoded(**options):
        with write_video(tmp_path / "a.mp4", Size(672, 384), x264=x264 | options) as writer:
            for frame in frames:
                writer.add_frame(frame)
        return list(read_frames(tmp_path / "a.mp4"))

    assert np.array_equal(encoded(), encoded(x264opts="asm=0"))


def test_the_tests_own_clips_depend_on_neither_the_instructions_nor_the_cores(tmp_path):
    frames = [draw(number) for number in range(24)]

    def encoded(**options):
        return list(read_frames(write_clip(tmp_path / "a.mp4", frames, options=options)))

    assert np.array_equal(encoded(), encoded(x264opts="asm=0", threads="1"))


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "Full"), RenderError)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure, raised):
    (path := tmp_path / "a.mp4").write_bytes(b"old")
    with pytest.raises(raised), write_video(path, SIZE) as writer:
        writer.add_frame(colour_bars())
        raise failure
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_render_whose_name_is_open_in_a_player_is_kept_under_the_next_free_one(
    tmp_path, monkeypatch
):
    def as_on_windows(source, target):
        if Path(target).exists():
            raise PermissionError(13, "Access is denied")
        os.link(source, target)

    for name in ("a.mp4", "a-2.mp4"):
        (tmp_path / name).write_bytes(b"old")
    monkeypatch.setattr(os, "replace", as_on_windows)
    refusal = pytest.raises(RenderError, match=r"another program has it open.* kept as .*a-3\.mp4")
    with refusal, write_video(tmp_path / "a.mp4", SIZE) as writer:
        writer.add_frame(colour_bars())
    assert describe(tmp_path / "a-3.mp4") == expected_description(1, SIZE, sound=False)
    assert [file.read_bytes() for file in tmp_path.iterdir() if file.name != "a-3.mp4"] == [
        b"old"
    ] * 2


def test_bad_outputs_are_refused_beforehand(tmp_path):
    (source := tmp_path / "a.mp4").write_bytes(b"x")
    (tmp_path / "link.mp4").symlink_to(source)
    for name, cause in [
        ("link.mp4", "also an input"),
        (".", "is a folder"),
        ("a.mp4/b.mp4", "not a folder"),
        ("b.gif", ".mp4"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_video_output(tmp_path / name, [source])
