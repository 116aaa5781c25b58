"""Working through jobs: a failed one is recorded, and the rest go on."""

import json
import time
import traceback
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..errors import AGRError
from ..files import clear_abandoned
from ..progress import Progress
from .checking import plan_batch
from .job import Renderer, RendererLostError, WorkerLostError
from .joblist import ListedJob
from .planning import JobOptions
from .running import check_detector, run_job

Status = Literal["done", "skipped", "failed", "not run"]


@dataclass
class JobResult:
    """How one job of a batch ended."""

    name: str
    out: Path
    status: Status
    seconds: float | None = None
    error: str | None = None
    render_seconds: float | None = None
    """The time in the render's own report. The rest of `seconds` went on travel, queues and any other takes."""


class Batch:
    """A queue of jobs, with their results.

    Making one checks every job. Then any number of renderers may work on it, each in a thread of its own.
    """

    def __init__(
        self, listed: Sequence[ListedJob], choices: JobOptions, progress: Progress
    ) -> None:
        jobs = plan_batch(listed, choices, progress)
        self.outcomes = [
            JobResult(line.name, line.out, "not run" if job else "skipped")
            for line, job in zip(listed, jobs, strict=True)
        ]
        todo = [(job, outcome) for job, outcome in zip(jobs, self.outcomes, strict=True) if job]
        self.waiting = deque(
            (f"[{number}/{len(todo)}] {job.name}", job, outcome)
            for number, (job, outcome) in enumerate(todo, 1)
        )
        self._handed_back: set[str] = set()
        if todo:
            check_detector(todo[0][0], progress)
        for folder in {line.out.parent for line in listed}:
            clear_abandoned(folder)

    def work(self, renderer: Renderer, progress: Progress) -> None:
        """Render jobs until none is waiting, or the renderer is lost."""
        while True:
            try:
                label, job, outcome = self.waiting.popleft()
            except IndexError:
                return
            if job.out.exists():  # another batch on the same list has got there first
                outcome.status = "skipped"
                continue
            progress.note(f"{label}: started")
            start = time.perf_counter()
            try:
                report = run_job(job, renderer, progress)
            except Exception as error:
                if isinstance(error, WorkerLostError) and label not in self._handed_back:
                    self._handed_back.add(label)
                    self.waiting.appendleft((label, job, outcome))
                    progress.warn(f"{label}: its worker is gone, so it goes back to the queue.")
                    return
                outcome.status = "failed"
                outcome.error = _describe(error)
                details = "" if isinstance(error, AGRError) else f"\n{traceback.format_exc()}"
                progress.warn(f"{label}: failed. {outcome.error}{details}")
                if isinstance(error, RendererLostError):
                    return
            else:
                outcome.status = "done"
                seconds_by_phase = json.loads(report).get("seconds", {})
                outcome.render_seconds = round(sum(seconds_by_phase.values()), 3)
                progress.note(f"{label}: wrote {job.out}")
            finally:
                outcome.seconds = round(time.perf_counter() - start, 3)


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, AGRError) else f"{type(error).__name__}: {error}"
