"""`agr bench video`: how time and memory grow with a recording's length. Each case runs in a process of its own."""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from .. import examples
from ..errors import InputError
from ..files import temporary_folder
from ..geometry import FPS
from ..progress import Progress
from ..video.canvas import TRAINED
from ..video.write import X264_OPTIONS
from .harness import (
    Result,
    check_can_measure_processes,
    format_ratio,
    format_report,
    measure_process,
    new_result,
)

RATE = 60
WIDTH = 1920
HEIGHT = 1080
LONGER = 10
"""How many times as long the long recording is."""

_RENDER = """
import sys
from pathlib import Path
from anygamerenderer.progress import Progress
from anygamerenderer.render import echo, pipeline, settings
from anygamerenderer.video.blockout import open_source, plan_blockout
blockout = plan_blockout(open_source(Path(sys.argv[1])))
pipeline.render(echo.EchoEngine(), blockout, "-", Path(sys.argv[2]), settings.Settings(window=124), Progress())
"""


def check_seconds(seconds: float, least: float, most: float) -> None:
    """Refuse a `--seconds` that a benchmark of a short and a long clip does not take."""
    if not least <= seconds <= most:
        raise InputError(
            f"--seconds is {seconds}. Give {least} to {most}: the long clip is {LONGER} times that."
        )


def bench_video(seconds: float, progress: Progress) -> Result:
    """Measure preparing, rendering and ffmpeg on a recording of `seconds`, and on a longer one."""
    check_seconds(seconds, 0.1, 180)
    check_can_measure_processes()
    rows = []
    with temporary_folder() as folder:
        short = folder / "short.mp4"
        long = folder / "long.mp4"
        frames = round(seconds * RATE)
        progress.update("Making the recordings", 0, 1)
        # Not in this process: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_recording, short, frames).result()
        repeat_recording(short, long, Fraction(frames, RATE))
        cases = [
            (name, length, command)
            for length, clip in ((seconds, short), (seconds * LONGER, long))
            for name, command in _commands(str(clip), str(folder / "out.mp4")).items()
        ]
        for done, (name, length, command) in enumerate(cases):
            progress.update("Measuring", done, len(cases))
            rows.append({"name": name, "clip_seconds": length, **measure_process(command)})
        progress.update("Measuring", len(cases), len(cases))
    return new_result(rows=rows)


def _commands(clip: str, out: str) -> dict[str, list[str]]:
    commands = {
        "prepare": [sys.executable, "-m", "anygamerenderer.cli", "prepare", clip, "-o", out],
        "render": [sys.executable, "-c", _RENDER, clip, out],
    }
    if ffmpeg := shutil.which("ffmpeg"):
        convert = (
            f"fps={FPS},scale={TRAINED.width}:{TRAINED.height}:flags=lanczos:out_color_matrix=bt709"
        )
        command = [ffmpeg, "-nostdin", "-y", "-i", clip, "-vf", convert, "-c:v", "libx264"]
        for option, value in X264_OPTIONS.items():
            command += [f"-{option}", value]
        commands["ffmpeg"] = [*command, out]
    return commands


def write_recording(path: Path, frames: int) -> None:
    """Write the bundled example as a 1080p60 capture, with a key frame every 2 s as OBS has them."""
    with av.open(str(examples.BLOCKOUT)) as source, av.open(str(path), "w") as container:
        pictures = [frame.to_ndarray() for frame in source.decode(video=0)]
        stream = container.add_stream(
            "libx264", rate=RATE, options={"preset": "veryfast", "crf": "20", "g": "120"}
        )
        stream.codec_context.width = WIDTH
        stream.codec_context.height = HEIGHT
        there_and_back = [*pictures, *pictures[-2:0:-1]]
        for index in range(frames):
            picture = there_and_back[index % len(there_and_back)].astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="yuv420p")))
        container.mux(stream.encode())


def repeat_recording(short: Path, long: Path, seconds: Fraction) -> None:
    """Write the long recording by copying the short one's packets over and over, with no encoding."""
    with av.open(str(long), "w") as container:
        stream = None
        for turn in range(LONGER):
            with av.open(str(short)) as source:
                stream = stream or container.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        shift = round(turn * seconds / packet.time_base)
                        packet.pts = packet.pts + shift
                        packet.dts = packet.dts + shift
                        packet.stream = stream
                        container.mux(packet)


def as_table(result: Result) -> str:
    measured = {(row["name"], row["clip_seconds"]): row for row in result["rows"]}
    short_length = min(length for _, length in measured)
    rows = [["", "clip s", "seconds", "peak MB", "time vs short", "peak vs short", "vs ffmpeg"]]
    for (name, length), row in sorted(measured.items()):
        short = measured[name, short_length]
        ffmpeg = measured.get(("ffmpeg", length)) if name == "prepare" else None
        rows.append(
            [
                name,
                f"{length:g}",
                f"{row['seconds']:.1f}",
                f"{row['peak_bytes'] / 1e6:.0f}",
                format_ratio(row["seconds"] / short["seconds"]),
                format_ratio(row["peak_bytes"] / short["peak_bytes"]),
                format_ratio(row["seconds"] / ffmpeg["seconds"]) if ffmpeg else "",
            ]
        )
    remarks = []
    if ("ffmpeg", short_length) not in measured:
        remarks.append("ffmpeg is not on the PATH, so it was not timed.")
    heading = f"{result['device']}, 1080p60 to {TRAINED} at {FPS} fps; render uses the test engine"
    return format_report(heading, rows, remarks)
