"""`agr prepare`: a recording as the blockout that the model sees."""

from ..geometry import FPS
from ..video.blockout import open_source, plan_blockout
from ..video.canvas import parse_size
from ..video.write import check_video_output
from .console import ConsoleProgress, emit
from .options import CanvasSize, Clip, Duration, FitMode, Output, Rate, Start


def prepare(
    clip: Clip,
    output: Output,
    start: Start = 0,
    duration: Duration = 0,
    size: CanvasSize = "auto",
    fit: FitMode = "crop",
    fps: Rate = FPS,
) -> None:
    """Convert a recording to what the model sees: 24 fps, on its canvas."""
    check_video_output(output, [clip])
    blockout = plan_blockout(open_source(clip, fps), start, duration, parse_size(size), fit)
    with ConsoleProgress() as progress:
        for warning in blockout.warnings:
            progress.warn(warning)
        blockout.save(output, progress)
        progress.note(str(blockout))
    emit(str(output))
