"""The system's ffprobe and ffmpeg, as a reader of our files that shares no code with their writer."""

import json
import shutil
import subprocess

import numpy as np
import pytest


def _run(program, *arguments):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not on the PATH")
    command = [program, "-v", "error", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL).stdout


def _input(path):
    return path / "frame_%06d.png" if path.is_dir() else path


def probe(path):
    """The container's facts, the video stream's, and the audio stream's or None."""
    shown = "-show_format", "-show_streams", "-count_packets"
    found = json.loads(_run("ffprobe", *shown, "-of", "json", _input(path)))
    streams = {stream["codec_type"]: stream for stream in found["streams"]}
    return found["format"], streams.get("video"), streams.get("audio")


def levels(path):
    """Every frame, as RGB from 0 to 255 with any further bits after the point."""
    _, video, _ = probe(path)
    exact = "-sws_flags", "accurate_rnd+full_chroma_int", "-fps_mode", "passthrough"
    data = _run("ffmpeg", "-i", _input(path), *exact, "-pix_fmt", "rgb48le", "-f", "rawvideo", "-")
    return np.frombuffer(data, "<u2").reshape(-1, video["height"], video["width"], 3) / 257


def samples(path):
    """The left channel, at 48 kHz."""
    data = _run("ffmpeg", "-i", path, "-ar", 48_000, "-ac", 2, "-f", "f32le", "-")
    return np.frombuffer(data, "<f4")[::2]
