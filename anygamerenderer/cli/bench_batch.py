"""What a batch and Ray add to each job, and what a second worker gains."""

import json
import os
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from .. import examples
from ..errors import RenderError
from ..jobs.batch import Batch, JobResult
from ..jobs.cluster.session import LOCAL, ray_session
from ..jobs.job import Framing, RendererSetup
from ..jobs.joblist import read_jobs
from ..jobs.local import LocalRenderer
from ..jobs.planning import JobOptions
from ..progress import Progress
from ..render.settings import Settings
from ..video.canvas import Size
from ..weights.catalogue import MINIATURE
from .console import ConsoleProgress, columns, emit

_CHOICES = JobOptions(Framing(duration=0.5, size=Size(128, 64)), Settings(steps=4))
_SETUP = RendererSetup(MINIATURE, resume=False)


class _Quiet(Progress):
    def warn(self, message: str) -> None:
        pass


def batch(
    jobs: Annotated[int, Option(min=4, max=1000, help="Jobs in each run.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Time the same small jobs on the miniature: in this process, and on one and two Ray workers of a core each."""
    os.environ["OMP_NUM_THREADS"] = "1"
    with ConsoleProgress() as progress:
        rows = []
        for workers, name in enumerate(("in-process", "Ray, 1 worker", "Ray, 2 workers")):
            progress.update(name, 0, 1)
            rows.append({"name": name, **_measure(jobs, workers)})
    ratio = 2 * rows[1]["job_seconds"] / rows[2]["job_seconds"]
    if as_json:
        emit(
            json.dumps(
                {"version": 1, "jobs": jobs, "rows": rows, "two_worker_ratio": ratio}, indent=2
            )
        )
        return
    keys = ("job_seconds", "overhead_seconds", "check_seconds", "total_seconds")
    table = [(row["name"], *(f"{row[key]:.3f}" for key in keys)) for row in rows]
    emit(
        columns(
            [
                (
                    "Seconds",
                    "a job",
                    "of that, overhead",
                    "its check",
                    f"all {jobs}, with the start",
                ),
                *table,
            ]
        )
    )
    emit(f"Once started, two workers finish {ratio:.2f} times as many jobs as one.")


def _measure(count: int, workers: int) -> dict[str, Any]:
    """Each job has its own caption and seed, so that no result is reused but the clip's encoding."""
    with TemporaryDirectory(prefix="agr-bench-") as folder:
        line = {"primitive": str(examples.BLOCKOUT), "spec": str(examples.SPEC)}
        lines = [{**line, "style": f"look {n}", "seed": n, "out": f"{n}.mp4"} for n in range(count)]
        (path := Path(folder, "jobs.jsonl")).write_text("\n".join(map(json.dumps, lines)))
        start = time.perf_counter()
        jobs = Batch(read_jobs(path), _CHOICES, _Quiet())
        checked = time.perf_counter()
        if workers:
            with ray_session(LOCAL, num_cpus=2, num_gpus=0):
                from ..jobs.cluster.driver import run_on_ray

                run_on_ray(jobs, _SETUP, _Quiet(), workers)
        else:
            with LocalRenderer(_SETUP, _Quiet(), keep_share=1) as renderer:
                jobs.work(renderer, _Quiet())
        total = time.perf_counter() - start
    return {
        **medians(jobs.outcomes),
        "check_seconds": (checked - start) / count,
        "total_seconds": total,
    }


def medians(outcomes: Sequence[JobResult]) -> dict[str, float]:
    """Less the first two, each of which may be a worker's first, and so load the weights."""
    if failed := next((outcome for outcome in outcomes if outcome.status != "done"), None):
        raise RenderError(f"A job of the benchmark failed. {failed.error}")
    times = [(outcome.seconds or 0, outcome.render_seconds or 0) for outcome in outcomes[2:]]
    return {
        "job_seconds": statistics.median(whole for whole, _ in times),
        "overhead_seconds": statistics.median(whole - inside for whole, inside in times),
    }
