"""Sparse attention as a gather and a plain SDPA. It needs no compiler, so it runs everywhere.

On a GPU, each query tile gathers the key tiles that it keeps. On a CPU it is the other way round, because SDPA reaches
full speed there only with many queries, and that copies no keys or values.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from .call import to_device
from .plan import TilePlan

_GATHERED_BYTES = 512 * 2**20
"""The keys and values that are gathered for one SDPA call: enough query tiles to fill a GPU."""
_GROUP_ROWS = 16_384
"""The most queries that a CPU thread works on together: few enough to stay in the cache, with their results."""
_HIDDEN = -30_000
"""The bias of a hidden key. It is finite, because a run of keys all at -inf is a special case for SDPA."""


def gather_attention(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan) -> Tensor:
    tail_bias = plan.tail_bias().clamp_min(_HIDDEN).to(q.dtype)
    # Not on cuDNN, which would build a plan for each of the many lengths.
    backends = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    gather = gather_queries if q.device.type == "cpu" else gather_keys
    with sdpa_kernel(backends) if q.is_cuda else nullcontext():
        return gather(q, k, v, plan, tail_bias)


def gather_keys(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan, tail_bias: Tensor) -> Tensor:
    """Each query tile gathers the tail and the key tiles that it keeps, in batches of lists of about one length."""
    size = plan.size
    dim = q.shape[3]
    tail = plan.tail_tiles
    heads, query_tiles, _ = plan.keep.shape
    order, counts = (part.flatten(0, 1) for part in plan.lists())
    head_of_list = torch.arange(heads, device=q.device).repeat_interleave(query_tiles)
    tail_order = (plan.tiles + torch.arange(tail, device=q.device)).expand(len(order), -1)
    sources = head_of_list[:, None] * (plan.tiles + tail) + torch.cat([tail_order, order], 1)
    # Tiles past a list's end pad it to its batch's length. They take the last row of this table, which hides them.
    key_bias = pad(plan.key_bias().clamp_min(_HIDDEN), (0, 0, 0, 1), value=_HIDDEN).to(q.dtype)
    is_padding = torch.arange(plan.tiles, device=q.device) >= counts[:, None]
    order = order.masked_fill(is_padding, plan.tiles)

    queries, keys, values = (x.reshape(-1, size, dim) for x in (q, k, v))
    out = torch.empty_like(queries)
    most_tiles = _GATHERED_BYTES // (2 * size * dim * q.element_size())
    most_kept = counts.cpu() if plan.most_kept is None else plan.most_kept.flatten()
    most_kept, longest_first = most_kept.sort(descending=True, stable=True)
    longest_first = to_device(longest_first, q.device)
    lengths = most_kept.tolist()
    done = 0
    while done < len(lengths):
        kept = lengths[done]
        batch = longest_first[done : done + max(1, most_tiles // (kept + tail))]
        chosen = sources[batch, : kept + tail].flatten()
        bias = torch.cat(
            [tail_bias.flatten(0, 1)[batch], key_bias[order[batch, :kept]].flatten(1)], dim=1
        )
        out[batch] = scaled_dot_product_attention(
            queries[batch][None],
            keys.index_select(0, chosen).view(1, len(batch), -1, dim),
            values.index_select(0, chosen).view(1, len(batch), -1, dim),
            bias[None, :, None],
        )[0]
        done += len(batch)
    return out.view(q.shape)


def gather_queries(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan, tail_bias: Tensor) -> Tensor:
    """Each key tile gathers the query tiles that keep it.

    Each thread takes whole groups of queries, because the calls are too short for threads to share.
    """
    threads = torch.get_num_threads()
    heads, tiles, _ = plan.keep.shape
    parts = min(tiles, threads * math.ceil(q.shape[2] / _GROUP_ROWS / threads))
    queries = q.reshape(heads, tiles, plan.size, -1)

    @torch.inference_mode()
    def work(job: int) -> Tensor:
        head, part = divmod(job, parts)
        own = slice(tiles * part // parts, tiles * (part + 1) // parts)
        keys = slice(head, head + 1)
        group = TilePlan(plan.keep[head, own], plan.lengths, plan.size)
        return _attend_group(
            queries[head, own], k[:, keys], v[:, keys], group, tail_bias[head, own]
        )

    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return torch.cat(list(pool.map(work, range(heads * parts)))).to(q.dtype).view(q.shape)
    finally:
        torch.set_num_threads(threads)  # it is also the default of every later thread


def _attend_group(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan, tail_bias: Tensor) -> Tensor:
    """One group of one head. Partial results are joined by their log-sum-exp, which only SDPA's inner call returns."""
    attend = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    _, size, dim = q.shape
    tail = (x.narrow(2, plan.tiles * size, plan.tiles).expand(-1, len(q), -1, -1) for x in (k, v))
    from_tail = attend(q[None], *tail, attn_mask=tail_bias[None, :, None, : plan.tiles])
    out, log_sums = (x[0].float().contiguous() for x in from_tail)
    results = out.unbind()
    gathered = torch.empty_like(q)
    lists = plan.keep.T.nonzero()[:, 1].split(plan.keep.sum(0).tolist())
    for tile, (keepers, length) in enumerate(zip(lists, plan.lengths.tolist(), strict=True)):
        if len(keepers):
            own = torch.index_select(q, 0, keepers, out=gathered[: len(keepers)]).view(
                1, 1, -1, dim
            )
            part, tile_log_sums = attend(
                own, k.narrow(2, tile * size, length), v.narrow(2, tile * size, length)
            )
            tile_log_sums = tile_log_sums.view(-1, size)
            before = log_sums[keepers]
            log_sums[keepers] = torch.logaddexp(before, tile_log_sums)
            parts = part.view(-1, size, dim).float()
            shares = (tile_log_sums - before).sigmoid_()[..., None]
            torch._foreach_lerp_(
                [results[index] for index in keepers.tolist()], parts.unbind(), shares.unbind()
            )
    return out
