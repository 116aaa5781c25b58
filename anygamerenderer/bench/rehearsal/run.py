"""Running a rehearsal, and estimating a whole render from what it measured. This process does not import torch."""

import json
import shutil
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any

from ...errors import InputError, RenderError
from ...files import temporary_folder
from ...geometry import BLOCKS, DRAFT_STEPS, TRAINED_STEPS
from ...jobs.server.connection import Connection
from ...jobs.server.graph import REPORT, Graph
from ...jobs.server.submission import Submission
from ...progress import SAMPLING, Progress
from ...weights.headers import describe_size
from ..harness import Result
from .graphs import NO_LORA, RESULT, STEPS, STOCK, Rehearsal, run_graph, weights_graph
from .host import GIB, Card, Host

REHEARSAL_VERSION = 1
_EDGE_BLOCKS = 1
"""The blocks at each end of the model that differ from the rest: they stay dense, and the last computes fewer rows."""
_PASS_KEYS = (
    "kernels",
    "density",
    "dense_because",
    "steps_reused",
    "steps_cached",
    "reuse_kept",
    "reuse_stopped",
    "streamed_blocks",
)


def rehearse(
    comfyui: Path, rehearsal: Rehearsal, progress: Progress, scratch: Path | None = None
) -> Result:
    """Start a second ComfyUI from the folder `comfyui`, and measure each run in it.

    The weights are written under `scratch`, by default the system's temporary folder, and removed at the end.
    """
    host = Host.at(comfyui)
    scratch = (scratch or Path(gettempdir())).absolute()
    _check_disk_space(scratch, rehearsal)
    progress.update("Starting ComfyUI", 0, 1)
    with host.card(rehearsal.vram) as card:
        _check_card(card, rehearsal, host)
        with (
            _removed_afterwards(scratch, progress) as base,
            host.serving(base, on_cpu=card is None) as server,
        ):
            machine = server.json("/system_stats")
            written = _submit(server, weights_graph(rehearsal), progress)[RESULT]
            measured, failures = _run_all(server, rehearsal, progress)
    exact = measured["exact"][REPORT]
    distances = {
        run: outputs[RESULT]["distances"].get("exact") for run, outputs in measured.items()
    }
    return {
        "version": REHEARSAL_VERSION,
        **_describe_machine(machine),
        **asdict(rehearsal),
        "size": f"{exact['width']}x{exact['height']}",
        "frames": exact["frames"],
        "written_bytes": written,
        "lora": exact["lora"],
        "runs": {run: _summarise(run, measured, card) for run in measured if run != NO_LORA},
        "failures": failures,
        "first_prediction": {
            "from_stock": distances.get(STOCK),
            "without_lora": distances.get(NO_LORA),
        },
    }


def _run_all(
    server: Connection, rehearsal: Rehearsal, progress: Progress
) -> tuple[dict[str, Result], dict[str, str]]:
    """What each run measured, or why it failed. That the stock graph does not fit on a card is a finding too."""
    measured: dict[str, Result] = {}
    failures = {}
    for run in STEPS:
        progress.note(f"Rehearsing: {run}")
        try:
            measured[run] = _submit(server, run_graph(rehearsal, run), _Quiet(progress, run))
        except RenderError as error:
            if not measured:  # every figure builds on the first run's
                raise
            failures[run] = str(error)
    return measured, failures


@contextmanager
def _removed_afterwards(scratch: Path, progress: Progress) -> Iterator[Path]:
    """A new folder under `scratch`, which is removed at the end.

    Windows may hold a stopped server's files for a moment. That must not cost the result, nor go unsaid.
    """
    with temporary_folder(scratch) as folder, ExitStack() as stack:
        stack.callback(_remove_patiently, folder, progress)
        yield folder


def _remove_patiently(folder: Path, progress: Progress) -> None:
    for pause in (0, 1, 5):
        if folder.exists():
            time.sleep(pause)
            shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        progress.warn(f"{folder}: could not be removed. It holds only random weights: delete it.")


def _check_disk_space(scratch: Path, rehearsal: Rehearsal) -> None:
    try:
        free = shutil.disk_usage(scratch).free
        TemporaryFile(dir=scratch).close()
    except OSError as error:
        raise InputError(
            f"{scratch}: cannot be written to ({error.strerror}). Give a folder as --scratch."
        ) from error
    if free < rehearsal.disk_bytes:
        raise InputError(
            f"{scratch}: the random weights need {describe_size(rehearsal.disk_bytes)} of disk space, and "
            f"{describe_size(free)} is free. Make room, give another folder as --scratch, or use fewer --blocks."
        )


def _check_card(card: Card | None, rehearsal: Rehearsal, host: Host) -> None:
    if card is None and rehearsal.vram:
        raise InputError(
            f"--vram holds back a GPU's memory, and {host.python} sees no CUDA GPU. Leave it out."
        )
    if card is None and not (rehearsal.miniature or rehearsal.size):
        raise InputError(
            f"{host.python}: sees no CUDA GPU, and a CPU would take days at full size. Set COMFYUI_PYTHON to the "
            "Python that runs ComfyUI, or try the command with --miniature."
        )
    if card and rehearsal.vram and rehearsal.vram > round(card.total_bytes / GIB) + 1:
        raise InputError(
            f"--vram is {rehearsal.vram:g}, and this card has {card.total_bytes / GIB:.0f} GB. Give less."
        )


class _Quiet(Progress):
    """Passes on one run's progress and warnings. Its notes would only repeat the result."""

    def __init__(self, progress: Progress, run: str) -> None:
        self._progress = progress
        self._run = run

    def update(self, phase: str, done: int, total: int) -> None:
        self._progress.update(phase, done, total)

    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        if self._run != NO_LORA:  # which would be told that it has none
            self._progress.warn(message)


def _submit(server: Connection, graph: Graph, progress: Progress) -> Result:
    outputs = Submission(server, graph, progress).run()
    return {key: json.loads(outputs[key]["text"][0]) for key in (RESULT, REPORT) if key in graph}


def _describe_machine(stats: Mapping[str, Any]) -> Result:
    system = stats["system"]
    device = stats["devices"][0]
    # ComfyUI names a GPU as "cuda:0 NVIDIA H200 : cudaMallocAsync".
    name = device["name"].partition(" : ")[0].removeprefix(f"{device['type']}:{device['index']} ")
    return {
        "device": name,
        "torch": system["pytorch_version"],
        "comfyui": system["comfyui_version"],
        "ram_bytes": system["ram_total"],
    }


def _summarise(run: str, measured: Mapping[str, Result], card: Card | None) -> Result:
    """One run's entry in the result: its measurements, and the estimate for a whole render."""
    probe = measured[run][RESULT]
    report = measured[run].get(REPORT, {})
    first = measured["exact"]
    # Only the first run loads the model, and encodes at the full size. A render in any other tier would do both too.
    in_steps = sum(step["seconds"] for step in first[RESULT]["steps"])
    loading = first[REPORT]["seconds"][SAMPLING] - in_steps
    phases = {**first[REPORT]["seconds"], **report.get("seconds", {})}
    record = report["passes"][0] if report else {}
    steps = [
        step["seconds"] if number in record.get("steps_cached", ()) else whole_model(step)
        for number, step in enumerate(probe["steps"], 1)
    ]
    phases[SAMPLING] = max(0, loading) + sum(whole_schedule(steps, run))
    peak = probe["peak_card_bytes"]
    return {
        "seconds": report.get("seconds"),
        "step_seconds": [round(step["seconds"], 4) for step in probe["steps"]],
        "peak_card_bytes": peak - card.withheld_bytes if card and peak else None,
        "peak_gpu_bytes": report.get("peak_gpu_bytes"),
        "peak_host_bytes": report.get("peak_host_bytes"),
        **{key: record.get(key) for key in _PASS_KEYS},
        "estimate": {
            "sampling_seconds": round(phases[SAMPLING], 2),
            "clip_seconds": round(sum(phases.values()), 2),
        },
    }


def whole_model(step: Mapping[str, Any]) -> float:
    """A step's seconds with all 50 blocks: each missing one takes as long as the median of those in the middle."""
    blocks = step["blocks"]
    edge = min(_EDGE_BLOCKS, (len(blocks) - 1) // 2)
    typical = statistics.median(blocks[edge : len(blocks) - edge])
    return step["seconds"] + (BLOCKS - len(blocks)) * typical


def whole_schedule(steps: Sequence[float], run: str) -> list[float]:
    """The seconds of every step of a whole render: those that were run, and then the last over again.

    `fast` ends with a reused step, a skipped one and a full one. They are repeated until it has 9 skipped and 4 reused
    steps, as the skips that are published for the real weights would give.
    """
    if run == "fast":
        reused, skipped, full = steps[-3:]
        return [*steps, *[reused] * 3, *[skipped] * 2, *[full] * 2]
    total = DRAFT_STEPS if run == "draft" else TRAINED_STEPS
    return [*steps, *[steps[-1]] * (total - len(steps))]
