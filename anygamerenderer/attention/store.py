"""Keeping the reference's rows from one step to the next, wherever there is room."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .room import Room

HOST_SHARE = 0.75
"""Of the free host memory, the most that is taken: pinned memory cannot be swapped out."""
_GROUP = 32
"""Values that share a scale in int8. Few, because some channels are far larger than the rest."""
_QUANTISED_ROWS = 4096


@dataclass(frozen=True)
class Place:
    on_gpu: bool
    int8: bool

    def __str__(self) -> str:
        return ("on the GPU" if self.on_gpu else "in host memory") + " as int8" * self.int8


def find_place(rows: Tensor, blocks: int, room: Room) -> Place | None:
    """For `blocks` copies of `rows`. Unrounded on the host is better than rounded on the GPU."""
    for int8 in (False, True):
        parts = [rows.numel(), 4 * rows.numel() // math.gcd(rows.shape[1], _GROUP)] if int8 else [rows.nbytes]
        if rows.is_cuda and blocks * sum(parts) <= room.gpu:
            return Place(True, int8)
        pinned = [2 ** math.ceil(math.log2(part)) if rows.is_cuda else part for part in parts]  # as torch rounds them
        if blocks * sum(pinned) <= HOST_SHARE * room.host:
            return Place(False, int8)
    return None


class KeptRows:
    """Copies are queued on the current stream, and the host never reads them, so none needs waiting for."""

    def __init__(self, like: Tensor, place: Place) -> None:
        def empty(*shape: int, dtype: torch.dtype) -> Tensor:
            device = like.device if place.on_gpu else "cpu"
            return torch.empty(shape, dtype=dtype, device=device, pin_memory=like.is_cuda and not place.on_gpu)

        self._values = empty(*like.shape, dtype=torch.int8 if place.int8 else like.dtype)
        groups = like.shape[1] // math.gcd(like.shape[1], _GROUP)
        self._scales = empty(len(like), groups, 1, dtype=torch.float32) if place.int8 else None

    def save(self, rows: Tensor) -> None:
        if self._scales is None:
            self._values.copy_(rows, non_blocking=rows.is_cuda)
            return
        for part, values, scales in self._parts(rows, self._scales):
            scale = part.abs().amax(-1, keepdim=True).float().clamp_min(1e-20) / 127
            scales.copy_(scale, non_blocking=rows.is_cuda)
            values.copy_((part / scale).round_().to(torch.int8), non_blocking=rows.is_cuda)

    def restore(self, rows: Tensor) -> None:
        if self._scales is None:
            rows.copy_(self._values, non_blocking=rows.is_cuda)
            return
        for part, *kept in self._parts(rows, self._scales):
            part.copy_(torch.mul(*(x.to(rows.device, non_blocking=rows.is_cuda) for x in kept)))

    def _parts(self, rows: Tensor, scales: Tensor) -> "zip[tuple[Tensor, ...]]":
        grouped = (x.unflatten(1, (scales.shape[1], -1)) for x in (rows, self._values))
        return zip(*(x.split(_QUANTISED_ROWS) for x in (*grouped, scales)), strict=True)


def release_pinned_memory() -> None:
    """torch would keep it for the life of the process. Older releases have no way to give it back."""
    if torch.cuda.is_initialized() and (release := getattr(torch._C, "_host_emptyCache", None)):
        torch.cuda.synchronize()
        release()
