"""Sparse attention as a gather and a plain SDPA. It needs no compiler, so it serves Windows, Apple and the CPU."""

from contextlib import nullcontext

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from .plan import Plan

_CPU_BYTES, _GPU_BYTES = 16 * 2**20, 512 * 2**20
"""Gathered for one SDPA call. A CPU wants them in its cache; a GPU wants enough query tiles to fill it."""
_RUN = 16
"""Rows that are copied as one. On a CPU, torch gathers these in under half the time that whole tiles take."""
_PIECE = 2
"""Key tiles that fit a CPU core's own cache."""
_HIDDEN = -30_000
"""Finite, because a run of keys that are all at -inf is a special case in SDPA's kernels."""


def gather_attention(q: Tensor, k: Tensor, v: Tensor, plan: Plan) -> Tensor:
    size, dim, tail, on_cpu = plan.size, q.shape[3], plan.tail_tiles, q.device.type == "cpu"
    heads, query_tiles, _ = plan.keep.shape
    order, counts = (part.flatten(0, 1) for part in plan.lists())
    order = pad(order, (0, _PIECE))
    first = torch.arange(heads, device=q.device).repeat_interleave(query_tiles)[:, None] * (plan.tiles + tail)
    sources = first + torch.cat([(plan.tiles + torch.arange(tail, device=q.device)).expand(len(order), -1), order], 1)
    # Tiles past a list's end pad it to its batch's length. They take the last row of this table, which hides them.
    key_bias = pad(plan.key_bias().clamp_min(_HIDDEN), (0, 0, 0, 1), value=_HIDDEN).to(q.dtype)
    order = order.masked_fill(torch.arange(order.shape[1], device=q.device) >= counts[:, None], plan.tiles)
    tail_bias = plan.tail_bias().clamp_min(_HIDDEN).flatten(0, 1).to(q.dtype)

    queries, keys, values = q.reshape(-1, size, dim), k.reshape(-1, _RUN * dim), v.reshape(-1, _RUN * dim)
    out = torch.empty_like(queries)
    counts, longest_first = counts.sort(descending=True, stable=True)
    lengths = [count + tail + -(count + tail) % _PIECE for count in counts.tolist()]
    room = (_CPU_BYTES if on_cpu else _GPU_BYTES) // (2 * size * dim * q.element_size())
    buffers = q.new_empty(2, min(max(room, lengths[0]), len(lengths) * lengths[0]), size * dim)
    runs, done = torch.arange(size // _RUN, device=q.device), 0
    while done < len(lengths):
        length = lengths[done]
        batch = longest_first[done : done + buffers.shape[1] // length]
        chosen = (sources[batch, :length, None] * len(runs) + runs).flatten()
        own_keys, own_values = (
            torch.index_select(x, 0, chosen, out=buffer.view(-1, _RUN * dim)[: len(chosen)]).view(len(batch), -1, dim)
            for x, buffer in zip((keys, values), buffers, strict=True)
        )
        bias = torch.cat([tail_bias[batch], key_bias[order[batch, : length - tail]].flatten(1)], dim=1)
        out[batch] = (_in_pieces if on_cpu else _at_once)(queries[batch], own_keys, own_values, bias)
        done += len(batch)
    return out.view(q.shape)


def _at_once(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """Not on cuDNN, which would build a plan for each of the many lengths."""
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if q.is_cuda else nullcontext():
        return scaled_dot_product_attention(q[None], k[None], v[None], bias[None, :, None])[0]


def _in_pieces(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """With so few queries, the CPU's SDPA reads all the keys four times over. In pieces, they stay in its cache.

    The pieces are joined by their log-sum-exp, which only SDPA's inner function returns.
    """
    k, v, bias = (x.unflatten(1, (-1, _PIECE * q.shape[1])) for x in (k, v, bias))
    out, weight = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        q[:, None].expand(-1, k.shape[1], -1, -1), k, v, attn_mask=bias[:, :, None]
    )
    return out.mul_(weight.softmax(1)[..., None]).sum(1)
