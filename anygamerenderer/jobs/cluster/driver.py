"""Running a batch on a cluster: a thread for each actor takes jobs from the one queue."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

import ray
from ray.exceptions import RayError

from ...errors import RenderError
from ...progress import SAMPLING, PhaseLabel, Progress
from ...weights.catalogue import HUB_MODEL, MINIATURE, NO_LORA
from ..batch import Batch
from ..job import RendererSetup
from .remote import RemoteRenderer
from .sizing import GIB, WorkerPlan, host_bytes, plan_workers


class _Labelled(Progress):
    """Several workers share one console, so each reports a line for every quarter of its sampling."""

    def __init__(self, progress: Progress, label: str) -> None:
        self._progress = progress
        self._label = label
        self._last_quarter = ("", 0)

    def update(self, phase: str, done: int, total: int) -> None:
        if PhaseLabel.of(phase).name != SAMPLING:
            return
        quarter = (phase, 4 * done // total)
        if quarter != self._last_quarter:
            self._last_quarter = quarter
            self.note(f"{phase}: {done}/{total}")

    def note(self, message: str) -> None:
        self._progress.note(f"{self._label}: {message}")

    def warn(self, message: str) -> None:
        self._progress.warn(f"{self._label}: {message}")


def run_on_ray(
    batch: Batch, setup: RendererSetup, progress: Progress, most: int | None = None
) -> None:
    """In a `ray_session`. It raises only if no worker can start."""
    setup = replace(setup, model=_absolute(setup.model), lora=_absolute(setup.lora))
    setup = replace(setup, resume_dir=setup.resume_dir and setup.resume_dir.absolute())
    crew = _plan(setup, most, len(batch.waiting), progress)
    total = len(batch.waiting)
    stop = threading.Event()
    before = sum(outcome.status != "not run" for outcome in batch.outcomes)
    with ThreadPoolExecutor(crew.workers) as threads:
        try:
            lanes = [
                threads.submit(
                    RemoteRenderer(setup, crew, stop).serve,
                    batch,
                    _Labelled(progress, f"Worker {n + 1}"),
                )
                for n in range(crew.workers)
            ]
            while wait(lanes, timeout=1).not_done:
                progress.update(
                    "Jobs",
                    sum(outcome.status != "not run" for outcome in batch.outcomes) - before,
                    total,
                )
        finally:
            stop.set()
    if batch.waiting:
        lanes[0].result()


def _absolute(name: str | None) -> str | None:
    """A worker has another working directory, even on this machine."""
    return (
        str(Path(name).absolute())
        if name and name not in (MINIATURE, NO_LORA) and Path(name).exists()
        else name
    )


def _plan(setup: RendererSetup, most: int | None, jobs: int, progress: Progress) -> WorkerPlan:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    progress.update("Waiting for Ray", 0, 1)
    try:  # where a worker would run, since the weights need not be anywhere else
        ask = ray.remote(num_cpus=0, num_gpus=int(any(node.get("GPU") for node in nodes)))(
            host_bytes
        )
        need = ray.get(ask.remote(setup.model or HUB_MODEL))
    except RayError as error:
        raise RenderError(
            f"Ray could not run our code ({str(error).strip().splitlines()[-1]}). "
            "Install this release, with its ray extra, on every machine."
        ) from error
    crew = plan_workers(nodes, need, most, jobs)
    kind = "a GPU" if crew.options["num_gpus"] else "a CPU core"
    progress.note(
        f"Workers: {crew.workers}, each with {kind} and at least {need / GIB:.0f} GiB of host memory."
    )
    if crew.short_of_memory:
        progress.warn(f"Host memory is too short for {crew.short_of_memory} more.")
    return crew
