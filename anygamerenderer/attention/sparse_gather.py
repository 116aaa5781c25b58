"""Sparse attention as a gather and a plain SDPA. It needs no compiler, so it serves Windows, Apple and the CPU."""

from contextlib import nullcontext

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from .plan import Plan
from .sparse_cpu import gather_queries

_GATHERED_BYTES = 512 * 2**20
"""For one SDPA call: enough query tiles to fill a GPU."""
_HIDDEN = -30_000
"""Finite, because a run of keys that are all at -inf is a special case in SDPA's kernels."""


def gather_attention(q: Tensor, k: Tensor, v: Tensor, plan: Plan) -> Tensor:
    tail_bias = plan.tail_bias().clamp_min(_HIDDEN).to(q.dtype)
    # Not on cuDNN, which would build a plan for each of the many lengths.
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if q.is_cuda else nullcontext():
        return (gather_queries if q.device.type == "cpu" else gather_keys)(q, k, v, plan, tail_bias)


def gather_keys(q: Tensor, k: Tensor, v: Tensor, plan: Plan, tail_bias: Tensor) -> Tensor:
    """Each query tile gathers the tail and the key tiles that it keeps, in batches of lists of about one length."""
    size, dim, tail = plan.size, q.shape[3], plan.tail_tiles
    heads, query_tiles, _ = plan.keep.shape
    order, counts = (part.flatten(0, 1) for part in plan.lists())
    first = torch.arange(heads, device=q.device).repeat_interleave(query_tiles)[:, None] * (plan.tiles + tail)
    sources = first + torch.cat([(plan.tiles + torch.arange(tail, device=q.device)).expand(len(order), -1), order], 1)
    # Tiles past a list's end pad it to its batch's length. They take the last row of this table, which hides them.
    key_bias = pad(plan.key_bias().clamp_min(_HIDDEN), (0, 0, 0, 1), value=_HIDDEN).to(q.dtype)
    order = order.masked_fill(torch.arange(plan.tiles, device=q.device) >= counts[:, None], plan.tiles)

    queries, keys, values = (x.reshape(-1, size, dim) for x in (q, k, v))
    out, room = torch.empty_like(queries), _GATHERED_BYTES // (2 * size * dim * q.element_size())
    counts, longest_first = counts.sort(descending=True, stable=True)
    lengths, done = counts.tolist(), 0
    while done < len(lengths):
        kept = lengths[done]
        batch = longest_first[done : done + max(1, room // (kept + tail))]
        chosen = sources[batch, : kept + tail].flatten()
        bias = torch.cat([tail_bias.flatten(0, 1)[batch], key_bias[order[batch, :kept]].flatten(1)], dim=1)
        out[batch] = scaled_dot_product_attention(
            queries[batch][None],
            keys.index_select(0, chosen).view(1, len(batch), -1, dim),
            values.index_select(0, chosen).view(1, len(batch), -1, dim),
            bias[None, :, None],
        )[0]
        done += len(batch)
    return out.view(q.shape)
