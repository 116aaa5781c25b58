"""Gather and SDPA on a CPU, the other way round: each key tile gathers the query tiles that keep it.

The CPU's SDPA reaches full speed only with many queries, and this copies no keys or values. The partial results are
joined by their log-sum-exp, which only SDPA's inner function returns.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from .plan import Plan

_GROUP_ROWS = 16_384
"""The most queries that a thread works on together: few enough to stay in the cache, with their results."""


def gather_queries(q: Tensor, k: Tensor, v: Tensor, plan: Plan, tail_bias: Tensor) -> Tensor:
    """Each thread takes whole groups, because the calls are too short for threads to wait for each other in them."""
    threads, (heads, tiles, _) = torch.get_num_threads(), plan.keep.shape
    parts = min(tiles, threads * math.ceil(q.shape[2] / _GROUP_ROWS / threads))
    queries = q.reshape(heads, tiles, plan.size, -1)

    @torch.inference_mode()
    def work(job: int) -> Tensor:
        head, part = divmod(job, parts)
        own, keys = slice(tiles * part // parts, tiles * (part + 1) // parts), slice(head, head + 1)
        group = Plan(plan.keep[head, own], plan.lengths, plan.size)
        return _group(queries[head, own], k[:, keys], v[:, keys], group, tail_bias[head, own])

    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return torch.cat(list(pool.map(work, range(heads * parts)))).to(q.dtype).view(q.shape)
    finally:
        torch.set_num_threads(threads)  # it is also the default of every later thread


def _group(q: Tensor, k: Tensor, v: Tensor, plan: Plan, tail_bias: Tensor) -> Tensor:
    attend, (_, size, dim) = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu, q.shape
    tail = (x.narrow(2, plan.tiles * size, plan.tiles).expand(-1, len(q), -1, -1) for x in (k, v))
    out, weight = (
        x[0].float().contiguous() for x in attend(q[None], *tail, attn_mask=tail_bias[None, :, None, : plan.tiles])
    )
    results, asking = out.unbind(), torch.empty_like(q)
    lists = plan.keep.T.nonzero()[:, 1].split(plan.keep.sum(0).tolist())
    for tile, (keepers, length) in enumerate(zip(lists, plan.lengths.tolist(), strict=True)):
        if len(keepers):
            own = torch.index_select(q, 0, keepers, out=asking[: len(keepers)]).view(1, 1, -1, dim)
            part, more = attend(own, k.narrow(2, tile * size, length), v.narrow(2, tile * size, length))
            more, before = more.view(-1, size), weight[keepers]
            weight[keepers] = torch.logaddexp(before, more)
            parts, shares = part.view(-1, size, dim).float(), (more - before).sigmoid_()[..., None]
            torch._foreach_lerp_([results[index] for index in keepers.tolist()], parts.unbind(), shares.unbind())
    return out
