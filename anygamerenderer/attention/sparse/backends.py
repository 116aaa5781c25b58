"""The sparse back ends. They are chosen by the same trial as the dense kernels, against plain float32."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...geometry import HEAD_DIM
from ..kernels.pool import KernelPool
from ..kernels.properties import properties_of
from ..kernels.trial import Baseline, Float32Baseline
from ..layout import AlignedVideos, RowLayout
from ..tuning import AUTO
from .call import SparseBackend, SparseCall
from .gather import gather_attention
from .packed import packed_attention
from .plan import PlannedBaseline, TilePlan, pack
from .sol import sol_attention
from .tiles import BLOCK_ROWS, QueryTiles, Tiling
from .triton_launch import launches_for, require_triton, run_launch

GATHER = "gather"
SOL = "sol"


class SparseBaseline:
    """Plain float32 attention by the plan that the back end made, in the call's first and last head.

    The guard checks every head besides. A back end with no plan of ours is checked on the queries that it keeps exact.
    """

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, call: SparseCall) -> None:
        self._qkv = (q, k, v)
        self._call = call

    def is_finite(self) -> bool:
        return all(x.sum(dtype=torch.float32).isfinite() for x in self._qkv)

    def error(self, out: Tensor) -> float:
        if out.shape != self._qkv[0].shape:
            return float("inf")
        check = self._planned_error if self._call.plans else self._exact_error
        return max(check(out, end) for end in (0, -1))

    def _planned_error(self, out: Tensor, end: int) -> float:
        q, k, v = self._qkv
        call = self._call
        head = [call.heads[end]]
        q, out = (pack(x, head, *call.queries.tiled, tail=False)[0] for x in (q, out))
        k, v = (pack(x, head, *call.keys, tail=True)[0] for x in (k, v))
        keep = call.plans[end].keep[end, None]
        return PlannedBaseline(q, k, v, TilePlan(keep, call.keys.lengths, call.keys.size)).error(
            out
        )

    def _exact_error(self, out: Tensor, end: int) -> float:
        q, k, v, out = (x[:, self._call.heads[end], None] for x in (*self._qkv, out))
        places = self._call.queries.block_order.places
        if not out[:, :, places].isfinite().all():
            return float("inf")
        exact = places[:BLOCK_ROWS]
        return Float32Baseline(q[:, :, exact], k, v).error(out[:, :, exact])


class SparsePool(KernelPool):
    what = "sparse attention kernel"
    title = "Sparse attention"
    last_resort = GATHER

    def _shape(self, *inputs: Any) -> Hashable:
        """The guard checks every call besides, so other heads or densities need no trial."""
        q, k, _, call = inputs
        return q.shape[2], k.shape[2], len(call.queries.places), len(call.keys.rows)

    def _baseline(self, *inputs: Any) -> Baseline:
        return SparseBaseline(*inputs)


class _LaunchPool(SparsePool):
    """The launch settings of our Triton kernel on one kind of GPU."""

    what = "launch setting"

    def __init__(self, backend: str, int8: bool, capability: tuple[int, int] | None) -> None:
        launches = launches_for(capability, int8)
        super().__init__({str(launch): partial(run_launch, launch, int8) for launch in launches})
        self.last_resort = str(launches[-1])
        self._backend = backend

    def _tolerance(self, name: str) -> float:
        return properties_of(self._backend).tolerance


class TritonBackend:
    """Our Triton kernel, at the launch setting that wins a trial of its own. The process remembers the winner."""

    def __init__(self, name: str, int8: bool) -> None:
        self._name = name
        self._int8 = int8
        self._pools: dict[tuple[int, int] | None, _LaunchPool] = {}
        self.launch: str | None = None
        """The setting that ran last."""

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, call: SparseCall) -> Tensor:
        require_triton(q)
        capability = torch.cuda.get_device_capability(q.device) if q.is_cuda else None
        if capability not in self._pools:
            self._pools[capability] = _LaunchPool(self._name, self._int8, capability)
        result = self._pools[capability].run(AUTO, (q, k, v, call))
        self.launch = result.name
        return result.out


def flex_kernel(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan) -> Tensor:
    from .flex import flex_sparse_attention  # it imports torch's compiler

    return flex_sparse_attention(q, k, v, plan)


BACKENDS: dict[str, SparseBackend] = {
    "triton": TritonBackend("triton", int8=False),
    "triton-int8": TritonBackend("triton-int8", int8=True),
    "flex": partial(packed_attention, flex_kernel),
    GATHER: partial(packed_attention, gather_attention),
    SOL: sol_attention,
}
SPARSE_POOL = SparsePool(BACKENDS)
"""The process-wide pool of sparse back ends."""


def check_backend(name: str, device: torch.device, dtype: torch.dtype) -> None:
    """Try a named back end on a small problem, so that its refusal need not wait for the first sparse step."""
    if name != AUTO:
        layout = RowLayout.packed(torch.ones(20), (4, 8, 16), 12)
        assert isinstance(layout.videos, AlignedVideos)
        tiling = Tiling(layout.rows, layout.videos, 128)
        queries = QueryTiles(tiling, layout.everything, [0.5], device)
        generator = torch.Generator().manual_seed(0)
        qkv = torch.randn(3, 1, 1, layout.rows, HEAD_DIM, generator=generator).to(device, dtype)
        SPARSE_POOL.choose(name, *qkv, SparseCall(tiling.on(device), queries, [0], [0]))
