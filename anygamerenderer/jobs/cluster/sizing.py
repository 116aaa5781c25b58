"""How many workers a cluster has room for, and what each asks of Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...errors import MemoryShortError
from ...weights.catalogue import MINIATURE
from ...weights.hub_layout import NETWORKS, model_folder

GIB = 2**30
_H3_LARGEST = 62 * GIB
_NEEDS_A_GPU = 8 * GIB
_CPU_WORKERS = 2
_MOST_CORES = 8


def host_bytes(model: str) -> int:
    """The least host memory that a worker needs: the largest network with room to load it, and the process itself."""
    largest = 0 if model == MINIATURE else _H3_LARGEST
    if (folder := model_folder(model)).is_dir():
        largest = max(
            sum(path.stat().st_size for path in (folder / part).glob("*.safetensors"))
            for part in NETWORKS
        )
    return (
        int(1.15 * min(largest, _H3_LARGEST)) + GIB
    )  # the files may hold layers that are not loaded


@dataclass(frozen=True)
class WorkerPlan:
    workers: int
    options: dict[str, float]
    """Each actor's resources."""
    keep_share: float
    """Each one's share of its machine's memory."""
    short_of_memory: int
    """GPUs that get no worker, for lack of host memory."""


def plan_workers(
    nodes: Sequence[Mapping[str, float]], need: int, most: int | None, jobs: int
) -> WorkerPlan:
    """`nodes` are the machines' resources. A cluster with no GPU gets a worker a core, and two unless `most` says."""
    unit = "GPU" if any(node.get("GPU") for node in nodes) else "CPU"
    if unit == "CPU" and need > _NEEDS_A_GPU:
        raise MemoryShortError(
            "These weights need a CUDA GPU, and Ray has none. Check the wiring with the miniature."
        )
    nodes = [node for node in nodes if node.get(unit, 0) >= 1]
    room = [(node, min(int(node[unit]), int(node.get("memory", 0) // need))) for node in nodes]
    room = [(node, count) for node, count in room if count]
    if not room:
        free = max((node.get("memory", 0) for node in nodes), default=0)
        raise MemoryShortError(
            f"A worker needs a {unit} and about {need / GIB:.0f} GiB of host memory, and the best machine offers Ray "
            f"{free / GIB:.0f} GiB. Close other programs, or start Ray with a smaller --object-store-memory."
        )
    places = sum(count for _, count in room)
    wanted = min(
        jobs, most or (sum(int(node[unit]) for node in nodes) if unit == "GPU" else _CPU_WORKERS)
    )
    workers = min(places, wanted)
    cores = min(node.get("CPU", 0) // min(count, workers) for node, count in room)
    options = {
        "num_gpus": int(unit == "GPU"),
        "num_cpus": min(cores, _MOST_CORES if unit == "GPU" else 1),
        "memory": need,
    }
    idle = min(wanted, sum(int(node[unit]) for node in nodes)) - workers
    return WorkerPlan(workers, options, 1 / min(workers, max(count for _, count in room)), idle)
