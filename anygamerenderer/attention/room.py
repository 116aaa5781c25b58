"""How much memory is free."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch


class Room(NamedTuple):
    gpu: int
    host: int


def host_used() -> int:
    import psutil  # ComfyUI and the headless engine have it; the benchmarks must not need it

    return psutil.Process().memory_info().rss


def host_free(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """A rented GPU usually comes in a container, whose limit is far below the host's memory."""
    import psutil

    free = psutil.virtual_memory().available
    for limit in (cgroup / "memory.max", cgroup / "memory" / "memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # absent, or "max"
            free = min(free, int(limit.read_text()) - host_used())
    return free


def free_room(device: torch.device) -> Room:
    """Other devices than CUDA's are taken to share the host's memory."""
    if device.type != "cuda":
        return Room(0, host_free())
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return Room(torch.cuda.mem_get_info(device)[0] + cached, host_free())
