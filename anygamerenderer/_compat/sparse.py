"""Adapters for callers of sparse attention as it was released, when every back end took packed rows."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import torch

from ..attention.kernels.dense import Kernel
from ..attention.kernels.dispatch import Dispatcher
from ..attention.layout import RowLayout, RowRanges
from ..attention.sparse import backends
from ..attention.sparse.gather import gather_attention
from ..attention.sparse.guarded import KernelSet
from ..attention.sparse.packed import packed_attention
from ..attention.sparse.plan import Backend, PlannedBaseline
from ..attention.tuning import Tuning
from ..bench import attention_cases
from .packed_triton import triton_attention

BACKENDS: dict[str, Backend] = {
    "triton": triton_attention,
    "triton-int8": partial(triton_attention, int8=True),
    "flex": backends.flex_kernel,
    "gather": gather_attention,
}


class SparsePool(backends.SparsePool):
    def _shape(self, *inputs: Any) -> Hashable:
        q, k, _, plan = inputs
        return q.shape[2], k.shape[2], plan.size

    def _baseline(self, *inputs: Any) -> PlannedBaseline:
        return PlannedBaseline(*inputs)


SPARSE_POOL = SparsePool(BACKENDS)


class Kernels(KernelSet):
    def __init__(self, exact: Kernel, dense: Kernel, sparse: Backend) -> None:
        super().__init__(exact, dense, partial(packed_attention, sparse))


class FastCase(attention_cases.FastCase):
    def __init__(
        self,
        layout: RowLayout,
        asking: RowRanges,
        tuning: Tuning,
        dense: Dispatcher,
        sparse: Backend,
        device: torch.device,
    ) -> None:
        super().__init__(layout, asking, tuning, dense, partial(packed_attention, sparse), device)
