from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..geometry import FPS
from ..progress import Progress
from ..prompt.caption import check_caption, load_caption
from ..render.settings import HUB_MODEL, MINIATURE, Settings, Speed, single_pass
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
    kernel: Annotated[str, Option(help="auto, cudnn, flash, flash3, flash4, efficient or sdpa.")] = "auto",
    model: Model = HUB_MODEL,
    lora: Lora = None,
) -> None:
    """Render a recording in the look that a spec describes, with sound."""
    check_video_output(output, [clip, spec_or_caption, *([lora] if lora else [])])
    settings = Settings(seed, steps, speed)
    with ConsoleProgress() as progress:
        caption = load_caption(spec_or_caption, style, progress.warn)
        caption = check_caption(caption, name=str(spec_or_caption))
        blockout = plan_blockout(open_source(clip, fps), start, duration, parse_size(size), fit)
        for warning in blockout.warnings:
            progress.warn(warning)
        render_headless(blockout, caption, output, settings, progress, model, lora, kernel)
    emit(str(output))


def render_headless(
    blockout: Blockout,
    caption: str,
    output: Path,
    settings: Settings,
    progress: Progress,
    model: str,
    lora: Path | None,
    kernel: str = "auto",
) -> None:
    geometry = single_pass(blockout)
    progress.note(f"Blockout: {blockout}")
    if model == MINIATURE and geometry.rows() > 20_000:
        progress.note("The miniature runs on the CPU, where this size takes many minutes. --size 224x128 is quick.")

    from ..render import pipeline
    from ..render.headless.open import open_engine

    with open_engine(model, geometry, progress, lora, kernel) as engine:
        pipeline.render(engine, blockout, caption, output, settings, progress)
