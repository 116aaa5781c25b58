"""Running `agr` in the test's own process, which has already imported torch."""

import io
import json
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import av
import numpy as np
import pytest
from clips import read_frames, read_sound

from anygamerenderer.cli import main

AGR = [sys.executable, "-m", "anygamerenderer.cli"]
CAPTION = "a fox"
"""Short, because the miniature takes a token for each byte."""


class Said(NamedTuple):
    out: str
    err: str


def agr(*arguments, status=0):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    err = io.StringIO()
    with (
        patch.object(sys, "argv", ["agr", *map(str, arguments)]),
        patch.object(signal, "signal"),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as end,
    ):
        main()
    said = Said(out.buffer.getvalue().decode(), err.getvalue())
    assert (end.value.code or 0) == status, said
    return said


def write_jobs(path, *jobs):
    """Each job is given by what sets it apart. They are named 1, 2, 3…"""
    lines = [
        {"primitive": "clip.mp4", "caption": CAPTION, "out": f"out/{n}.mp4", **job}
        for n, job in enumerate(jobs, 1)
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def same_video(one, other):
    pictures = np.array_equal(list(read_frames(one)), list(read_frames(other)))
    return pictures and np.array_equal(read_sound(one)[0], read_sound(other)[0])


def report_of(video):
    with av.open(str(video)) as container:
        return json.loads(container.metadata["anygamerenderer"])
