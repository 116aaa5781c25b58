"""The released Triton back end, which takes packed rows."""

from contextlib import nullcontext

import torch
from torch import Tensor

from ..attention.sparse.plan import TilePlan
from ..attention.sparse.triton_launch import Launch, require_triton

PORTABLE = Launch(128, 64, 8, 3)
"""The launch that fits in 99 KB of shared memory with no register spills, from sm_80 to sm_120."""
BLOCK_Q, BLOCK_K, WARPS, STAGES = PORTABLE[:4]
HOPPER = Launch(128, 128, 8, 2)
"""The launch for bf16 on sm_90: the quickest of 16 timed on an H200. The quickest for int8 spills registers."""


def launch_for(capability: tuple[int, int] | None, int8: bool) -> Launch:
    return HOPPER if capability == (9, 0) and not int8 else PORTABLE


def triton_attention(q: Tensor, k: Tensor, v: Tensor, plan: TilePlan, int8: bool = False) -> Tensor:
    require_triton(q)
    from .packed_triton_kernels import attend, quantise_keys

    launch = launch_for(torch.cuda.get_device_capability(q.device) if q.is_cuda else None, int8)
    q = q.contiguous()
    k = k.contiguous()
    v = v.contiguous()
    _, heads, rows, dim = q.shape
    split = plan.size // launch.block_k
    order, counts = plan.lists()
    lists = (
        order.int()[..., None] * split + torch.arange(split, dtype=torch.int32, device=q.device)
    ).contiguous()
    blocks = k.shape[2] // launch.block_k
    out = torch.empty_like(q)
    scales = q.new_empty(heads, blocks, dtype=torch.float32)
    # Triton launches on the current device.
    with torch.cuda.device(q.device) if q.is_cuda else nullcontext():
        if int8:
            centres = k[0, :, plan.tiles * plan.size :][:, : plan.tiles].float().mean(1)
            unrounded = k
            k = torch.empty_like(unrounded, dtype=torch.int8)
            quantise_keys[blocks, heads](unrounded, centres, k, scales, blocks, dim, launch.block_k)
        attend[rows // launch.block_q, heads](
            queries=q,
            keys=k,
            values=v,
            key_scales=scales,
            key_bias=plan.key_bias(),
            tail_bias=plan.tail_bias(),
            lists=lists,
            counts=(counts * split).int(),
            result=out,
            scale=dim**-0.5,
            query_tiles=rows // plan.size,
            blocks_a_tile=plan.size // launch.block_q,
            key_blocks=plan.tiles * split,
            tail_blocks=plan.tail_tiles * split,
            DIM=dim,
            BLOCK_Q=launch.block_q,
            BLOCK_K=launch.block_k,
            INT8=int8,
            num_warps=launch.warps,
            num_stages=launch.stages,
        )
    return out
