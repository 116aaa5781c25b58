"""`agr render`: one recording to one video, or with `--dry-run` only the plan for it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..files import check_not_an_input, check_path, clear_abandoned
from ..geometry import FPS
from ..jobs.job import Job
from ..jobs.planning import check_report, plan_job
from ..jobs.running import check_detector, run_job
from ..progress import Progress
from ..render.plan import Plan, plan_request
from ..render.request import Request
from ..table import format_table
from .console import ConsoleProgress, emit
from .options import Clip, Output
from .render_options import RenderOptions, with_render_options

_KEY_DIGITS = 12


@with_render_options
def render(
    clip: Clip,
    spec_or_caption: Annotated[Path, Argument(help="A spec's JSON file, or a finished caption.")],
    output: Output,
    options: RenderOptions,
    report: Annotated[
        Path | None, Option(metavar="OUT.json", help="Write how the take was made.")
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the report, or a dry run's plan, as JSON.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the plan. Load no model, and write nothing.")
    ] = False,
) -> None:
    """Render a recording in the look that a spec describes, with sound."""
    check_path(output)
    check_not_an_input(output, [Path(name) for name in (options.lora, options.turbo) if name])
    if report:
        check_report(report, [clip, spec_or_caption, *map(Path, filter(None, [options.conform]))])
    setup = options.setup()  # it refuses options that contradict each other
    if dry_run:
        with ConsoleProgress() as progress:
            job = plan_job(clip, spec_or_caption, output, options.choices(), progress)
            settings = job.settings.following(setup.adapter)
            plan = _plan_of(replace(job, settings=settings), progress)
        emit(json.dumps(plan.as_json(), indent=2) if as_json else _describe(plan))
        return
    with ConsoleProgress() as progress:
        job = plan_job(clip, spec_or_caption, output, options.choices(), progress)
        clear_abandoned(output.parent)
        check_detector(job, progress)
        with options.renderer(progress, many=options.takes > 1) as renderer:
            report_json = run_job(replace(job, report=report), renderer, progress)
    emit(report_json if as_json else str(output))


def _plan_of(job: Job, progress: Progress) -> Plan:
    request = Request(job.framing.plan(job.clip), job.caption, job.settings)
    if job.takes:
        progress.note(f"This is the first of {job.takes.number} takes. The others differ in seed.")
    return plan_request(request, progress)


def _describe(plan: Plan) -> str:
    """The plan for a reader: the speed, a table of the windows, and then each caption."""
    request = plan.request
    speed = request.settings.profile
    captions = list(dict.fromkeys(planned.caption for planned in plan.windows))
    parts = [
        f"{request.blockout}. {speed.name}: {speed.steps} steps at {request.sampled.size}.",
        f"{plan.summary()}\n{_window_table(plan, captions)}",
    ]
    if fallback := plan.fallback:
        parts.append(
            f"If that does not fit in memory: {fallback.summary()}\n{_window_table(fallback, captions)}"
        )
    parts += [f"Caption {number}:\n{caption}" for number, caption in enumerate(captions, 1)]
    return "\n\n".join(parts)


def _window_table(plan: Plan, captions: list[str]) -> str:
    rows = [["window", "frames", "gives", "caption", "seed", "join", "key"]]
    for planned in plan.windows:
        window = planned.window
        last = min(window.first + window.geometry.frames, plan.request.blockout.frame_count) - 1
        start = (window.first + window.shown.start) / FPS
        end = (window.first + window.shown.stop) / FPS
        rows.append(
            [
                str(window.number),
                f"{window.first}-{last}",
                f"{start:.2f}-{end:.2f} s",
                str(captions.index(planned.caption) + 1),
                str(planned.seed),
                planned.join.value,
                str(planned.key)[:_KEY_DIGITS],
            ]
        )
    return format_table(rows)
