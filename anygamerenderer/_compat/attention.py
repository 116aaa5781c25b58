"""Adapters for callers of `attention` as it was released."""

from collections.abc import Callable
from typing import NoReturn

from torch import Tensor

from ..attention.block import QKV
from ..attention.kernels.dense import Kernel
from ..attention.memory import FreeMemory, Storage, find_places
from ..errors import RenderError


class _ReachedError(Exception):
    pass


def inputs_of_attention(layer: Callable[[Kernel], object]) -> QKV:
    """Run a host's attention layer as far as its kernel. `BlockOperations` names those steps instead."""
    seen: list[QKV] = []

    def stop(q: Tensor, k: Tensor, v: Tensor) -> NoReturn:
        seen.append((q, k, v))
        raise _ReachedError

    try:
        layer(stop)
    except _ReachedError:
        return seen.pop()
    raise RenderError("The model's attention layer called no kernel that we can replace.")


def find_place(rows: Tensor, blocks: int, room: FreeMemory) -> Storage | None:
    return next(iter(find_places(rows, blocks, room)), None)
