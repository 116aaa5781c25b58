"""Sparse attention on comfy-kitchen's `sol_attn`, which needs no Triton and so serves Windows.

It takes no plan: it chooses among blocks of 64 rows by itself. `BlockOrder` says how our rules reach it.
"""

import inspect
from collections.abc import Callable

from torch import Tensor

from ..kernels.dense import UnavailableError, installed
from .call import SparseCall, to_device
from .packed import HEADS_AT_ONCE
from .tiles import BLOCK_ROWS

OLD_KITCHEN = "needs a newer comfy-kitchen"
_NEEDED_ARGUMENTS = {"sink_blocks", "sink_q", "topk_ratio", "q_offset"}
_BAND = 3
"""The key blocks that it always keeps around a query block's own place."""


def find_sol_attn() -> Callable[..., Tensor]:
    """The function, where the installed comfy-kitchen has one that takes all that we pass."""
    installed("comfy_kitchen", "__name__")
    import comfy_kitchen

    function = getattr(comfy_kitchen, "sol_attn", None)
    if function is None or not inspect.signature(function).parameters.keys() >= _NEEDED_ARGUMENTS:
        raise UnavailableError(OLD_KITCHEN)
    return function


def sol_attention(q: Tensor, k: Tensor, v: Tensor, call: SparseCall) -> Tensor:
    sol_attn = find_sol_attn()
    # Without this, comfy-kitchen would take its eager version, which scores every pair.
    if q.is_cuda and not installed("comfy_kitchen", "sol_attn_is_available")(q.device, q.shape[3]):
        raise UnavailableError("is not built for this GPU and this torch")
    order = call.queries.block_order
    unforced = order.key_blocks - len(order.sinks)
    out = q.new_empty(q.shape)
    call.plans.clear()
    # It takes one density a call.
    for level in sorted(set(call.levels)):
        members = [index for index, own in enumerate(call.levels) if own == level]
        wanted = order.kept_keys[level] // BLOCK_ROWS - len(order.sinks) - _BAND
        chosen = max(1, min(wanted, unforced - 1))
        kept_keys = min((len(order.sinks) + _BAND + chosen) * BLOCK_ROWS, k.shape[2])
        call.pairs.index_fill_(0, to_device(members, q.device), kept_keys * order.routed_queries)
        heads = to_device([call.heads[index] for index in members], q.device)
        for group in heads[:, None].split(HEADS_AT_ONCE):
            out[0, group, order.places] = sol_attn(
                _ordered(q, group, order.places),
                _ordered(k, group, order.rows),
                _ordered(v, group, order.rows),
                sink_blocks=[order.sinks.start, order.sinks.stop],
                sink_q=[0, 1],  # so that the trial has rows whose result it knows
                topk_ratio=chosen / max(unforced, 2),
                q_offset=len(order.rows) - len(order.places),
            )[0].transpose(0, 1)
    return out


def _ordered(x: Tensor, heads: Tensor, rows: Tensor) -> Tensor:
    """[1, rows, heads, dim]. `heads` is a column."""
    return x[:, heads, rows].transpose(1, 2)
