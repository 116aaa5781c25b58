"""The benchmark of entity scores: its suite, and the table for a run or two."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..entities.detection.choice import DEFAULT_DETECTOR, check_threshold, open_detector
from ..files import check_output, write_text
from ..geometry import FPS
from ..video.canvas import TRAINED, parse_size
from .console import ConsoleProgress, emit
from .options import (
    Cases,
    DetectorOption,
    Rate,
    ScoredDuration,
    ScoredFit,
    ScoredStart,
    SuiteSize,
    Threshold,
)


def suite(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")] = Path(
        "suite"
    ),
    size: SuiteSize = str(TRAINED),
    case: Cases = None,
) -> None:
    """Draw the suite's blockouts, with their specs, their exact truth, and a job list for each run."""
    from ..bench.suite import suite_scenes, write_suite

    with ConsoleProgress() as progress:
        lists = write_suite(output, suite_scenes(case or ()), parse_size(size) or TRAINED, progress)
        exact, fast, base = lists
        progress.note(
            f"Next: agr batch {exact}, then the same for {fast}, or for {base} with --lora none.\n"
            f"Then: agr bench scores {exact} {base}"
        )
    emit("\n".join(map(str, lists)))


def scores(
    jobs: Annotated[
        list[Path], Argument(help="A rendered job list, or two with the same job names to compare.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for the CSV, Markdown and JSON.")
    ] = Path("scores"),
    detector: DetectorOption = DEFAULT_DETECTOR,
    threshold: Threshold = None,
    detections: Annotated[
        bool,
        Option(
            "--detections",
            help="Read the boxes for NAME.mp4 from NAME.detections.json, with no detector.",
        ),
    ] = False,
    incomplete: Annotated[
        bool, Option("--partial", help="Leave out the cases that a run has not rendered.")
    ] = False,
    start: ScoredStart = 0,
    duration: ScoredDuration = 0,
    fit: ScoredFit = "stretch",
    fps: Rate = FPS,
) -> None:
    """Score every render of a job list, and write the table of means over cases, with bootstrap intervals."""
    from ..bench.score_results import FILES, ScoreResults
    from ..bench.scores import BlockoutOptions, plan_benchmark

    check_threshold(threshold)
    results = ScoreResults("the given boxes" if detections else detector)
    with ConsoleProgress() as progress:
        entries = plan_benchmark(
            jobs, BlockoutOptions(start, duration, fit, fps), progress, detections, incomplete
        )
        named = (path for entry in entries for path in (entry.job.spec, entry.job.caption_file))
        inputs = [*jobs, *(path for path in named if isinstance(path, Path))]
        for name in FILES:
            check_output(output / name, inputs)
        for number, entry in enumerate(entries, 1):
            progress.note(f"Scoring {number} of {len(entries)}: {entry.job.out}")
            card = entry.score(partial(open_detector, detector, threshold), progress)
            results.add(
                entry.run, entry.job.name, str(entry.job.out), card, entry.truth is not None
            )
        if results.alike():
            progress.warn(
                "Both runs have the same scores in every case. Were they rendered with different settings?"
            )
        files = results.files()
        for name, text in files.items():
            write_text(output / name, text)
        progress.note(f"Wrote {', '.join(files)} to {output}")
    emit(files["scores.md"].rstrip())
