import numpy as np
import pytest
from clips import describe, expected_description, read_frames

from anygamerenderer.errors import InputError
from anygamerenderer.video.canvas import Size
from anygamerenderer.video.output import WRITERS, Mp4Writer, as_writer, writer_for
from anygamerenderer.video.sound import Sound


def test_an_mp4_takes_float_frames_and_enlarges_a_drafts(tmp_path):
    colour = np.array([0.8, 0.4, 0.2], np.float32)
    with writer_for(tmp_path / "out.MP4").open(Size(64, 32), Sound(32_000, []), {}) as add_frame:
        add_frame(np.tile(colour, (32, 64, 1)))
        add_frame(np.tile(colour, (16, 32, 1)))
    assert describe(tmp_path / "out.MP4") == expected_description(2, Size(64, 32))
    assert np.abs(np.stack(list(read_frames(tmp_path / "out.MP4"))) - colour * 255).max() <= 4


def test_a_format_that_has_no_writer_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"out\.mov: .*\.mp4"):
        writer_for(tmp_path / "out.mov")


def test_a_programs_output_gets_the_writer_of_its_ending_or_else_an_mp4s(tmp_path, monkeypatch):
    monkeypatch.setitem(WRITERS, ".other", lambda path: ("other", path))
    assert as_writer(tmp_path / "take.OTHER") == ("other", tmp_path / "take.OTHER")
    assert as_writer(tmp_path / "take.part") == Mp4Writer(tmp_path / "take.part")
