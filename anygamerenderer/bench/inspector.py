"""`agr bench inspect`: the inspector beside the least that any reader must do."""

import os
import platform
import statistics
import time
import tracemalloc
from pathlib import Path
from typing import Any

from ..entities.inspection.inspector import inspect_blockout
from ..progress import Progress
from ..video.blockout import Blockout, plan_blockout
from ..video.file import VideoFile


def measure(clip: Path, runs: int, progress: Progress) -> dict[str, Any]:
    source = VideoFile(clip)
    blockout = plan_blockout(source)

    def decode() -> None:
        with source.opened() as container:
            container.streams.video[0].thread_type = "AUTO"
            for frame in container.decode(video=0):
                frame.to_ndarray(format="rgb24")

    cases = {
        "decode": decode,
        "inspect": lambda: inspect_blockout(plan_blockout(VideoFile(clip)), Progress()),
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for done in range(runs):
        progress.update("Measuring", done, runs)
        for name, case in cases.items():
            start = time.perf_counter()
            case()
            times[name].append(time.perf_counter() - start)
    seconds = {name: statistics.median(values) for name, values in times.items()}
    quarter = blockout.part(0, -(-blockout.frame_count // 4))
    return {
        "version": 1,
        "device": f"cpu ({platform.machine()}, {os.cpu_count()} cores)",
        "clip": str(blockout),
        "seconds": seconds,
        "ratio": seconds["inspect"] / seconds["decode"],
        "peak_bytes": {"quarter": _peak(quarter), "whole": _peak(blockout)},
    }


def _peak(blockout: Blockout) -> int:
    """Of Python's and numpy's memory. The decoder's own does not depend on the length."""
    tracemalloc.start()
    try:
        inspect_blockout(blockout, Progress())
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def as_table(result: dict[str, Any]) -> str:
    seconds = result["seconds"]
    peak = result["peak_bytes"]
    return (
        f"{result['device']}, {result['clip']}\n"
        f"decode to RGB {seconds['decode']:7.2f} s\n"
        f"inspect       {seconds['inspect']:7.2f} s  {result['ratio']:.2f}x\n"
        f"peak memory, whole clip over its first quarter: {peak['whole'] / peak['quarter']:.2f}x"
    )
