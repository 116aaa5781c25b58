"""Running one job on any renderer, with its takes."""

import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..entities.detection.choice import open_detector
from ..progress import Progress
from .job import Job, Renderer


class _SharedDetector:
    """Ray's workers are fed from threads, which take turns at the one detector."""

    _turn = threading.Lock()

    def __init__(self, name: str) -> None:
        self.name = name

    def detect(self, *arguments: Any, **named: Any) -> Any:
        with self._turn:
            return open_detector(self.name, None).detect(*arguments, **named)


def check_detector(job: Job, progress: Progress) -> None:
    """Before any render is spent on takes that could not be scored."""
    if job.takes:
        progress.update("Loading the detector", 0, 1)
        open_detector(job.takes.detector, None)


def run_job(job: Job, renderer: Renderer, progress: Progress) -> str:
    """The report, as JSON: of the best take, where there are several."""
    if not job.takes:
        return renderer.render(job, progress)
    from .takes import render_takes

    reports = {}

    def render_seed(seed: int, path: Path) -> None:
        take = replace(job, settings=replace(job.settings, seed=seed), out=path, takes=None)
        reports[seed] = renderer.render(take, progress)

    blockout = job.framing.plan(job.clip)
    (count, subjects, detector) = job.takes
    finder = _SharedDetector(detector)
    ranking = render_takes(
        render_seed,
        blockout,
        subjects,
        job.out,
        job.settings.seed,
        count,
        progress,
        finder,
        [job.clip],
    )
    return reports[ranking[0].seed]
