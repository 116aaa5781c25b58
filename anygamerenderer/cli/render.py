import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..geometry import FPS
from ..progress import Progress
from ..prompt.caption import check_caption, load_caption
from ..render.settings import HUB_MODEL, MINIATURE, Audio, Settings, Speed, parse_redo, parse_window
from ..video.blockout import Blockout, open_source, plan_blockout
from ..video.canvas import parse_size
from ..video.write import check_video_output
from .console import ConsoleProgress, emit
from .options import CanvasSize, Clip, Duration, FitMode, Lora, Model, Output, Rate, Start, Style


def render(
    clip: Clip,
    spec_or_caption: Annotated[Path, Argument(help="A spec's JSON file, or a finished caption.")],
    output: Output,
    start: Start = 0,
    duration: Duration = 0,
    size: CanvasSize = "auto",
    fit: FitMode = "crop",
    fps: Rate = FPS,
    style: Style = "",
    seed: Annotated[int, Option(help="Another seed gives another take.")] = Settings.seed,
    steps: Annotated[int, Option(help="Evaluations of the model.")] = Settings.steps,
    speed: Annotated[Speed, Option(help="exact is the trained recipe.")] = Settings.speed,
    window: Annotated[
        str, Option(metavar="auto|FRAMES", help="73, 124, 175, 226, 277 or 328 frames at a time.")
    ] = "auto",
    guide: Annotated[bool, Option(help="Also show each window the end of the last as a guide.")] = Settings.guide,
    audio: Annotated[Audio, Option(help="The model's sound, the recording's own, or none.")] = Settings.audio,
    redo: Annotated[str, Option(metavar="WINDOW:SEED", help="From that window onward, use that seed.")] = "",
    resume: Annotated[bool, Option(help="Save finished windows, and reuse saved ones.")] = True,
    resume_dir: Annotated[Path | None, Option(envvar="AGR_RESUME_DIR", help="Where they are saved.")] = None,
    kernel: Annotated[str, Option(help="auto, cudnn, flash, flash3, flash4, efficient or sdpa.")] = "auto",
    model: Model = HUB_MODEL,
    lora: Lora = None,
) -> None:
    """Render a recording in the look that a spec describes, with sound."""
    check_video_output(output, [clip, spec_or_caption, *([lora] if lora else [])])
    settings = Settings(seed, steps, speed, parse_window(window), guide, audio, parse_redo(redo))
    with ConsoleProgress() as progress:
        caption = load_caption(spec_or_caption, style, progress.warn)
        caption = check_caption(caption, name=str(spec_or_caption))
        blockout = plan_blockout(open_source(clip, fps), start, duration, parse_size(size), fit)
        for warning in blockout.warnings:
            progress.warn(warning)
        kept = (resume_dir or default_resume_dir()) if resume else None
        render_headless(blockout, caption, output, settings, progress, model, lora, kept, kernel)
    emit(str(output))


def default_resume_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "anygamerenderer", "resume")


def render_headless(
    blockout: Blockout,
    caption: str,
    output: Path,
    settings: Settings,
    progress: Progress,
    model: str,
    lora: Path | None,
    resume: Path | None,
    kernel: str = "auto",
) -> None:
    progress.note(f"Blockout: {blockout}")
    if model == MINIATURE and blockout.size.width * blockout.size.height > 512 * 288:
        progress.note("The miniature runs on the CPU, where this size takes many minutes. --size 224x128 is quick.")

    from ..render import pipeline
    from ..render.headless.open import open_engine

    with open_engine(model, progress, lora, kernel) as engine:
        pipeline.render(engine, blockout, caption, output, settings, progress, resume)
