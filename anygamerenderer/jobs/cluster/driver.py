"""Feeding the actors. Ray places them, restarts one that dies, and runs its job again."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

from ... import __version__
from ...errors import AGRError, RenderError
from ...files import write_bytes
from ...progress import Progress
from ...render.settings import HUB_MODEL
from ..batch import Batch
from ..job import Job, Setup
from ..portable import portable
from .sizing import GIB, Crew, host_bytes, plan_crew
from .worker import CrashError, Worker

RETRIES = 2
_POLL = 0.5


class _Stopped(BaseException):
    """Nothing is left to wait for."""


class _Labelled(Progress):
    """Several workers share one console, so each reports a line for every quarter of its sampling."""

    def __init__(self, progress: Progress, label: str) -> None:
        self._progress, self._label, self._shown = progress, label, ("", 0)

    def update(self, phase: str, done: int, total: int) -> None:
        if phase.startswith("Sampling") and (mark := (phase, 4 * done // total)) != self._shown:
            self._shown = mark
            self.note(f"{phase}: {done}/{total}")

    def note(self, message: str) -> None:
        self._progress.note(f"{self._label}: {message}")

    def warn(self, message: str) -> None:
        self._progress.warn(f"{self._label}: {message}")


class _RemoteRenderer:
    def __init__(self, setup: Setup, crew: Crew, stop: threading.Event) -> None:
        remote = ray.remote(max_restarts=-1, max_task_retries=RETRIES, max_concurrency=2, **crew.options)
        self._actor, self._stop = remote(Worker).remote(setup, crew.keep_share, __version__), stop

    def serve(self, batch: Batch, progress: Progress) -> None:
        """A worker with nothing left to do gives up its GPU, so that Ray can restart there one whose machine died."""
        try:
            self._await(self._actor.open.remote(), progress, lambda: bool(batch.waiting))
            batch.work(self, progress)
            with suppress(RayError):
                ray.get(self._actor.close.remote(), timeout=10)
        except _Stopped:
            pass
        except AGRError as error:
            progress.warn(f"Could not start. {error}")
            raise
        finally:
            ray.kill(self._actor)

    def render(self, job: Job, progress: Progress) -> str:
        with portable(job, progress) as sent:
            call = self._actor.render.remote(sent, sent.clip.read_bytes())
        try:
            video, report = self._await(call, progress)
        except CrashError:
            ray.kill(self._actor, no_restart=False)
            raise
        write_bytes(job.out, video)
        return report

    def _await(self, call: Any, progress: Progress, wanted: Callable[[], bool] = lambda: True) -> Any:
        news = None
        while True:
            finished = ray.wait([call], timeout=_POLL)[0]
            if self._stop.is_set() or not wanted():
                raise _Stopped
            news = self._relay(news, progress, 0.2)
            if finished:
                break
        try:
            result = ray.get(call)
        except RayError as error:
            raise RenderError(
                f"Its worker died, and Ray gave up after {RETRIES} more tries. Is the host out of memory? "
                f"Ray says: {str(error).strip().splitlines()[0]}"
            ) from error
        self._relay(self._relay(news, progress, 5) if news else None, progress, 5)
        if isinstance(result, AGRError):
            raise result
        return result

    def _relay(self, asked: Any, progress: Progress, timeout: float) -> Any:
        """Show the news if it has come. Returns the question that is still open, if any."""
        asked = asked or self._actor.news.options(max_task_retries=0).remote()
        if not ray.wait([asked], timeout=timeout)[0]:
            return asked
        with suppress(RayError):
            phase, messages = ray.get(asked)
            for is_warning, message in messages:
                (progress.warn if is_warning else progress.note)(message)
            if phase:
                progress.update(*phase)
        return None


def run_on_ray(batch: Batch, setup: Setup, progress: Progress, most: int | None = None) -> None:
    """In a `ray_session`. It raises only if no worker can start."""
    crew = _plan(setup, most, len(batch.waiting), progress)
    total, stop = len(batch.waiting), threading.Event()
    before = sum(outcome.status != "not run" for outcome in batch.outcomes)
    with ThreadPoolExecutor(crew.workers) as threads:
        try:
            lanes = [
                threads.submit(_RemoteRenderer(setup, crew, stop).serve, batch, _Labelled(progress, f"Worker {n + 1}"))
                for n in range(crew.workers)
            ]
            while wait(lanes, timeout=1).not_done:
                progress.update("Jobs", sum(outcome.status != "not run" for outcome in batch.outcomes) - before, total)
        finally:
            stop.set()
    if batch.waiting:
        lanes[0].result()


def _plan(setup: Setup, most: int | None, jobs: int, progress: Progress) -> Crew:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    progress.update("Waiting for Ray", 0, 1)
    try:  # where a worker would run, since the weights need not be anywhere else
        ask = ray.remote(num_cpus=0, num_gpus=int(any(node.get("GPU") for node in nodes)))(host_bytes)
        need = ray.get(ask.remote(setup.model or HUB_MODEL))
    except RayError as error:
        raise RenderError(
            f"Ray could not run our code ({str(error).strip().splitlines()[-1]}). "
            "Install this release, with its ray extra, on every machine."
        ) from error
    crew = plan_crew(nodes, need, most, jobs)
    kind = "a GPU" if crew.options["num_gpus"] else "a CPU core"
    progress.note(f"Workers: {crew.workers}, each with {kind} and at least {need / GIB:.0f} GiB of host memory.")
    if crew.short_of_memory:
        progress.warn(f"Host memory is too short for {crew.short_of_memory} more.")
    return crew
