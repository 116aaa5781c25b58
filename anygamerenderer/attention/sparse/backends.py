"""The sparse back ends. They are chosen by the same trial as the dense kernels, against the plan in plain float32."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...geometry import HEAD_DIM
from ..kernels.pool import KernelPool
from ..tuning import AUTO
from .gather import gather_attention
from .plan import Backend, PlannedBaseline, TilePlan, pack
from .triton_launch import triton_attention

GATHER = "gather"


def _flex(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan) -> Tensor:
    from .flex import flex_sparse_attention  # it imports torch's compiler

    return flex_sparse_attention(q, k, v, plan)


BACKENDS: dict[str, Backend] = {
    "triton": triton_attention,
    "triton-int8": partial(triton_attention, int8=True),
    "flex": _flex,
    GATHER: gather_attention,
}


class SparsePool(KernelPool):
    what = "sparse attention kernel"
    title = "Sparse attention"
    last_resort = GATHER

    def _shape(self, *inputs: Any) -> Hashable:
        """The guard checks every call besides, so a new number of heads needs no trial."""
        q, k, _, plan = inputs
        return q.shape[2], k.shape[2], plan.size

    def _baseline(self, *inputs: Any) -> PlannedBaseline:
        return PlannedBaseline(*inputs)


SPARSE_POOL = SparsePool(BACKENDS)
"""The process-wide pool of sparse kernels."""


def check_backend(name: str, device: torch.device, dtype: torch.dtype) -> None:
    """Try a named back end on a small problem, so that its refusal need not wait for the third step."""
    if name != AUTO:
        generator = torch.Generator().manual_seed(0)
        x = torch.randn(1, 1, 256, HEAD_DIM, generator=generator).to(device, dtype)
        rows = torch.arange(256, device=device)
        lengths = torch.tensor([128, 100], device=device)
        keys = pack(x, [0], rows, lengths, tail=True)[0]
        keep = torch.eye(2, dtype=torch.bool, device=device)[None]
        SPARSE_POOL.choose(name, x / 4, keys, keys, TilePlan(keep, lengths, 128))
