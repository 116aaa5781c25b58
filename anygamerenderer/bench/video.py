"""`agr bench video`: how time and memory grow with a recording's length. Each case runs in a process of its own."""

import os
import platform
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np

from .. import examples
from ..errors import InputError, RenderError
from ..geometry import FPS
from ..progress import Progress
from ..video.canvas import TRAINED
from ..video.write import X264_OPTIONS

RATE = 60
WIDTH = 1920
HEIGHT = 1080
LONGER = 10

_RENDER = """
import sys
from pathlib import Path
from anygamerenderer.progress import Progress
from anygamerenderer.render import echo, pipeline, settings
from anygamerenderer.video.blockout import open_source, plan_blockout
blockout = plan_blockout(open_source(Path(sys.argv[1])))
pipeline.render(echo.EchoEngine(), blockout, "-", Path(sys.argv[2]), settings.Settings(window=124), Progress())
"""


def bench_video(seconds: float, progress: Progress) -> dict[str, Any]:
    if not 0.1 <= seconds <= 180:
        raise InputError(
            f"--seconds is {seconds}. Give 0.1 to 180: the long clip is {LONGER} times that."
        )
    if not hasattr(os, "wait4"):
        raise RenderError(
            "This benchmark reads a process's peak memory as Linux and macOS report it."
        )
    rows = []
    with TemporaryDirectory(prefix="agr-bench-") as folder:
        short, long, out = (Path(folder, name) for name in ("short.mp4", "long.mp4", "out.mp4"))
        progress.update("Making the recordings", 0, 1)
        # Not in this process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write_recording, short, round(seconds * RATE)).result()
        _repeat(short, long, round(seconds * RATE))
        cases = [
            (name, length, command)
            for length, clip in ((seconds, short), (seconds * LONGER, long))
            for name, command in _commands(str(clip), str(out)).items()
        ]
        for done, (name, length, command) in enumerate(cases):
            progress.update("Measuring", done, len(cases))
            rows.append({"name": name, "clip_seconds": length, **_measure(command)})
        progress.update("Measuring", len(cases), len(cases))
    return {
        "version": 1,
        "device": f"cpu ({platform.machine()}, {os.cpu_count()} cores)",
        "rows": rows,
    }


def _commands(clip: str, out: str) -> dict[str, list[str]]:
    commands = {
        "prepare": [sys.executable, "-m", "anygamerenderer.cli", "prepare", clip, "-o", out],
        "render": [sys.executable, "-c", _RENDER, clip, out],
    }
    if ffmpeg := shutil.which("ffmpeg"):
        convert = (
            f"fps={FPS},scale={TRAINED.width}:{TRAINED.height}:flags=lanczos:out_color_matrix=bt709"
        )
        encode = [part for key, value in X264_OPTIONS.items() for part in (f"-{key}", value)]
        commands["ffmpeg"] = [
            ffmpeg,
            "-nostdin",
            "-y",
            "-i",
            clip,
            "-vf",
            convert,
            "-c:v",
            "libx264",
            *encode,
            out,
        ]
    return commands


def _measure(command: list[str]) -> dict[str, float]:
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        errors = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RenderError(f"A benchmark case failed: {errors[-1000:]}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": time.perf_counter() - start, "peak_bytes": peak}


def _write_recording(path: Path, frames: int) -> None:
    """The bundled example as a 1080p60 capture, with a key frame every 2 s as OBS has them."""
    with av.open(str(examples.BLOCKOUT)) as source, av.open(str(path), "w") as container:
        pictures = [frame.to_ndarray() for frame in source.decode(video=0)]
        stream = container.add_stream(
            "libx264", rate=RATE, options={"preset": "veryfast", "crf": "20", "g": "120"}
        )
        stream.width = WIDTH
        stream.height = HEIGHT
        there_and_back = [*pictures, *pictures[-2:0:-1]]
        for index in range(frames):
            picture = there_and_back[index % len(there_and_back)].astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="yuv420p")))
        container.mux(stream.encode())


def _repeat(short: Path, long: Path, frames: int) -> None:
    with av.open(str(long), "w") as container:
        stream = None
        for turn in range(LONGER):
            with av.open(str(short)) as source:
                stream = stream or container.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        shift = round(Fraction(turn * frames, RATE) / packet.time_base)
                        packet.pts = packet.pts + shift
                        packet.dts = packet.dts + shift
                        packet.stream = stream
                        container.mux(packet)


def as_table(result: dict[str, Any]) -> str:
    lines = [f"{result['device']}, 1080p60 to {TRAINED} at {FPS} fps; render uses the test engine"]
    lines.append("          clip s   seconds   peak MB  time vs short  peak vs short  vs ffmpeg")
    for row in sorted(result["rows"], key=lambda row: row["name"]):
        short = next(other for other in result["rows"] if other["name"] == row["name"])
        peers = [
            r
            for r in result["rows"]
            if (r["name"], r["clip_seconds"]) == ("ffmpeg", row["clip_seconds"])
        ]
        versus = (
            f"{row['seconds'] / peers[0]['seconds']:.2f}x"
            if peers and row["name"] == "prepare"
            else ""
        )
        lines.append(
            f"{row['name']:8}{row['clip_seconds']:8g}{row['seconds']:10.1f}{row['peak_bytes'] / 1e6:10.0f}"
            f"{row['seconds'] / short['seconds']:14.2f}x{row['peak_bytes'] / short['peak_bytes']:14.2f}x{versus:>11}"
        )
    if not any(row["name"] == "ffmpeg" for row in result["rows"]):
        lines.append("ffmpeg is not on the PATH, so it was not timed.")
    return "\n".join(lines)
