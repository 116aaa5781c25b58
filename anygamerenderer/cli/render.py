from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError
from ..files import cache_folder, check_not_an_input, check_output, clear_abandoned, write_text
from ..jobs.planning import plan_job
from ..jobs.running import check_detector, run_job
from ..progress import Progress
from ..render.settings import Settings
from ..video.blockout import Blockout
from .console import ConsoleProgress, emit
from .options import Clip, Output
from .render_options import RenderOptions, with_render_options


@with_render_options
def render(
    clip: Clip,
    spec_or_caption: Annotated[Path, Argument(help="A spec's JSON file, or a finished caption.")],
    output: Output,
    options: RenderOptions,
    report: Annotated[
        Path | None, Option(metavar="OUT.json", help="Write how the take was made.")
    ] = None,
) -> None:
    """Render a recording in the look that a spec describes, with sound."""
    check_not_an_input(output, [Path(options.lora)] if options.lora else [])
    if report:
        check_output(report, [clip, spec_or_caption])
        if report.suffix.lower() != ".json":
            raise InputError(f"{report}: the report is JSON. End its name with .json.")
    with ConsoleProgress() as progress:
        job = plan_job(clip, spec_or_caption, output, options.choices(), progress)
        clear_abandoned(output.parent)
        check_detector(job, progress)
        with options.renderer(progress, many=options.takes > 1) as renderer:
            made = run_job(job, renderer, progress)
    if report:
        write_text(report, made + "\n")
    emit(str(output))


def default_resume_dir() -> Path:
    return cache_folder("resume")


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
    """One render in this process, for scripts that hold a blockout and not its file."""
    from ..render import pipeline
    from ..render.headless.open import open_engine

    with open_engine(model, progress, lora, kernel) as engine:
        pipeline.render(engine, blockout, caption, output, settings, progress, resume)
