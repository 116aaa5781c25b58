"""How many workers a cluster has room for, and what each asks of Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...errors import MemoryShortError
from ...weights.catalogue import MINIATURE
from ...weights.hub_layout import NETWORKS, model_folder

GIB = 2**30
_H3_LARGEST = 62 * GIB
"""The size of MiniMax-H3's largest network."""
_NEEDS_A_GPU = 8 * GIB
"""A worker that needs more host memory than this has real weights, which no CPU can run."""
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
    loaded = min(largest, _H3_LARGEST)  # the files may hold layers that are not loaded
    return int(1.15 * loaded) + GIB


@dataclass(frozen=True)
class WorkerPlan:
    """How many workers to start, and what each one gets."""

    workers: int
    options: dict[str, float]
    """Each actor's resources."""
    keep_share: float
    """Each worker's share of its machine's memory."""
    short_of_memory: int
    """The number of GPUs that get no worker, for lack of host memory."""


def plan_workers(
    nodes: Sequence[Mapping[str, float]], need: int, most: int | None, jobs: int
) -> WorkerPlan:
    """Plan a worker for each GPU, as far as host memory allows, and no more than `most` or `jobs`.

    `nodes` are the machines' resources, and `need` is a worker's host memory in bytes. A cluster with no GPU gets a
    worker for each core, and two in all unless `most` says otherwise.
    """
    unit = "GPU" if any(node.get("GPU") for node in nodes) else "CPU"
    if unit == "CPU" and need > _NEEDS_A_GPU:
        raise MemoryShortError(
            "These weights need a CUDA GPU, and Ray has none. Check the wiring with the miniature."
        )
    nodes = [node for node in nodes if node.get(unit, 0) >= 1]
    capacities = []  # each machine that can hold a worker, with the number that it can hold
    for node in nodes:
        if count := min(int(node[unit]), int(node.get("memory", 0) // need)):
            capacities.append((node, count))
    if not capacities:
        free = max((node.get("memory", 0) for node in nodes), default=0)
        raise MemoryShortError(
            f"A worker needs a {unit} and about {need / GIB:.0f} GiB of host memory, and the best machine offers Ray "
            f"{free / GIB:.0f} GiB. Close other programs, or start Ray with a smaller --object-store-memory."
        )
    counts = [count for _, count in capacities]
    units = sum(int(node[unit]) for node in nodes)
    default_workers = units if unit == "GPU" else _CPU_WORKERS
    wanted = min(jobs, most or default_workers)
    workers = min(sum(counts), wanted)
    cores = min(node.get("CPU", 0) // min(count, workers) for node, count in capacities)
    options = {
        "num_gpus": int(unit == "GPU"),
        "num_cpus": min(cores, _MOST_CORES if unit == "GPU" else 1),
        "memory": need,
    }
    keep_share = 1 / min(workers, max(counts))
    short_of_memory = min(wanted, units) - workers
    return WorkerPlan(workers, options, keep_share, short_of_memory)
