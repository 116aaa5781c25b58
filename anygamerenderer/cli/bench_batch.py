"""What a batch and Ray add to each job, and what a second worker gains."""

import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from .. import examples
from ..errors import RenderError
from ..jobs.batch import Batch
from ..jobs.job import Framing, Setup
from ..jobs.joblist import read_jobs
from ..jobs.local import LocalRenderer
from ..jobs.planning import Choices
from ..progress import Progress
from ..render.settings import MINIATURE, Settings
from ..video.canvas import Size
from .console import ConsoleProgress, columns, emit

_CHOICES = Choices(Framing(duration=0.5, size=Size(128, 64)), Settings(steps=4))
_SETUP = Setup(MINIATURE, resume=False)


class _Quiet(Progress):
    def warn(self, message: str) -> None:
        pass


def batch(
    jobs: Annotated[int, Option(min=4, max=1000, help="Jobs in each run.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Time the same small jobs on the miniature: bare, as a batch, and on one and two Ray workers, a core each."""
    with ConsoleProgress() as progress, TemporaryDirectory(prefix="agr-bench-") as folder:
        rows = _measure(Path(folder), jobs, progress)
    for row in rows:
        row["overhead_seconds"] = row["job_seconds"] + row["check_seconds"] - rows[0]["job_seconds"]
    ratio = 2 * rows[2]["job_seconds"] / rows[3]["job_seconds"]
    if as_json:
        emit(json.dumps({"version": 1, "jobs": jobs, "rows": rows, "two_worker_ratio": ratio}, indent=2))
        return
    keys = ("job_seconds", "check_seconds", "overhead_seconds", "total_seconds")
    table = [(row["name"], *(f"{row[key]:.2f}" for key in keys)) for row in rows]
    emit(columns([("Seconds", "a job", "its check", "overhead", f"all {jobs}, with the start"), *table]))
    emit(f"Once started, two workers finish {ratio:.2f} times as many jobs as one.")


def _measure(folder: Path, count: int, progress: Progress) -> list[dict[str, Any]]:
    os.environ["OMP_NUM_THREADS"] = "1"
    from ..jobs.cluster.session import LOCAL, ray_session

    def run(name: str, work: Callable[[Batch], None], checked: bool = True) -> dict[str, Any]:
        progress.update(name, 0, 1)
        line = {"primitive": str(examples.BLOCKOUT), "spec": str(examples.SPEC)}
        lines = [{**line, "style": f"look {n}", "seed": n, "out": f"{name}/{n}.mp4"} for n in range(count)]
        (folder / "jobs.jsonl").write_text("\n".join(map(json.dumps, lines)))
        start = time.perf_counter()
        jobs = Batch(read_jobs(folder / "jobs.jsonl"), _CHOICES, _Quiet())
        check = time.perf_counter() - start if checked else 0
        start = time.perf_counter()
        work(jobs)
        if failed := next((outcome for outcome in jobs.outcomes if outcome.status != "done"), None):
            raise RenderError(f"{name}: a job failed. {failed.error}")
        return {
            "name": name,
            # The first two may each be a worker's first, which loads the weights.
            "job_seconds": statistics.median(outcome.seconds or 0 for outcome in jobs.outcomes[2:]),
            "check_seconds": check / count,
            "total_seconds": check + time.perf_counter() - start,
        }

    def bare(jobs: Batch) -> None:
        with LocalRenderer(_SETUP, _Quiet(), keep_share=1) as renderer:
            from ..render.pipeline import render

            for _, job, outcome in jobs.waiting:
                blockout, start = job.framing.plan(job.clip), time.perf_counter()
                render(renderer.engine, blockout, job.caption, job.out, job.settings, _Quiet())
                outcome.status, outcome.seconds = "done", time.perf_counter() - start

    def in_process(jobs: Batch) -> None:
        with LocalRenderer(_SETUP, _Quiet(), keep_share=1) as renderer:
            jobs.work(renderer, _Quiet())

    def on_ray(jobs: Batch, workers: int) -> None:
        with ray_session(LOCAL, num_cpus=2, num_gpus=0):
            from ..jobs.cluster.driver import run_on_ray

            run_on_ray(jobs, _SETUP, _Quiet(), workers)

    return [
        run("pipeline alone", bare, checked=False),
        run("batch", in_process),
        run("Ray, 1 worker", lambda jobs: on_ray(jobs, 1)),
        run("Ray, 2 workers", lambda jobs: on_ray(jobs, 2)),
    ]
