"""Running `agr` in the test's own process, which has already imported torch."""

import io
import json
import multiprocessing
import os
import signal
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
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


@contextmanager
def agr_until(words, *arguments):
    """Run `agr` in a process of its own until it prints `words`, and kill it when the block ends.

    Yields a function that lets it go on, and the process. Such processes share one import of diffusers.
    """
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(["anygamerenderer.render.headless.open"])
    ours, theirs = context.Pipe()
    process = context.Process(target=_pause_at, args=(words, arguments, dict(os.environ), theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()  # EOFError, if it ended without a pause
        yield lambda: ours.send(None), process
    finally:
        process.kill()
        process.join()


def _pause_at(words, arguments, environment, parent):
    class Log(io.StringIO):
        def write(self, text):
            if words in text:
                parent.send(None)
                parent.recv()
            return len(text)

    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["agr", *map(str, arguments)]
    sys.stderr = Log()
    main()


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
