"""Sparse attention on torch's FlexAttention."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import pad

from .plan import TilePlan


@cache
def _compiled() -> Callable[..., Any]:
    """As a whole graph, so that a failure to compile is an error: uncompiled, it would score every pair."""
    return torch.compile(flex_attention, fullgraph=True, dynamic=False)


def flex_sparse_attention(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan) -> Tensor:
    """A head at a time, because the number of heads changes from call to call, and each shape is compiled anew."""
    size = plan.size
    tail = plan.tail_tiles
    query_tiles = plan.keep.shape[1]
    order, counts = plan.lists()
    order = pad(order, (0, tail)).int()
    counts = counts.int()
    tail_order = (
        torch.arange(plan.tiles + tail, device=q.device)
        .roll(tail)
        .int()
        .repeat(1, 1, query_tiles, 1)
    )
    tail_counts = torch.full_like(counts[None, :1], tail)
    spare = -plan.tiles % size
    bias = torch.cat([plan.key_bias().flatten(), pad(plan.lengths.float(), (0, spare)).log()])
    # The kept tiles are full blocks, which skip the mask. In the tail it hides the means of those same tiles.
    column = (
        torch.arange(k.shape[2], device=q.device).sub_(plan.tiles * size).clamp_(0, plan.tiles - 1)
    )
    dropped = torch.empty_like(plan.keep[0])

    def weigh(score: Tensor, batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return score + bias[key]

    def shown(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return dropped[query // size, column[key]]

    out = torch.empty_like(q)
    with torch._dynamo.config.patch(recompile_limit=256):
        for head in range(q.shape[1]):
            torch.logical_not(plan.keep[head], out=dropped)
            lists = (counts[head][None, None].clone(), order[head][None, None].clone())
            mask = BlockMask.from_kv_blocks(
                tail_counts, tail_order, *lists, BLOCK_SIZE=size, mask_mod=shown
            )
            inputs = (x[0, head].clone()[None, None] for x in (q, k, v))
            out[0, head] = _compiled()(*inputs, score_mod=weigh, block_mask=mask)[0, 0]
    return out
