"""The released Triton kernels. They take packed, contiguous rows, as `sparse.plan` describes them."""

import triton
import triton.language as tl

_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _to_int8(x: tl.tensor, scale: tl.tensor) -> tl.tensor:
    scaled = x / scale
    return (scaled + tl.where(scaled < 0, -0.5, 0.5)).to(tl.int8)


@triton.jit(do_not_specialize=["blocks"])
def quantise_keys(
    keys: tl.tensor,
    centres: tl.tensor,
    out: tl.tensor,
    scales: tl.tensor,
    blocks: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """Round keys to int8, with one scale a block. Taking away the head's mean key first changes no softmax."""
    head = tl.program_id(1).to(tl.int64)
    block = head * blocks + tl.program_id(0)
    dims = tl.arange(0, DIM)
    at = block * BLOCK_K * DIM + tl.arange(0, BLOCK_K)[:, None] * DIM + dims[None, :]
    x = tl.load(keys + at).to(tl.float32) - tl.load(centres + head * DIM + dims)[None, :]
    scale = tl.maximum(tl.max(tl.abs(x)), 1e-20) / 127
    tl.store(out + at, _to_int8(x, scale))
    tl.store(scales + block, scale)


@triton.jit
def _absorb(
    q: tl.tensor,
    q_scale: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_scales: tl.tensor,
    block: tl.tensor,
    bias: tl.tensor,
    top: tl.tensor,
    total: tl.tensor,
    out: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_K: tl.constexpr,
    INT8: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """One block of keys into the running softmax, in base 2."""
    start = block.to(tl.int64) * (BLOCK_K * DIM)
    at = tl.arange(0, BLOCK_K)[:, None] * DIM + tl.arange(0, DIM)[None, :]
    scores = tl.dot(q, tl.trans(tl.load(keys + start + at)))
    if INT8:
        scores = (
            scores.to(tl.float32) * (q_scale * tl.load(key_scales + block))[:, None] + bias[None, :]
        )
    else:
        scores = scores * q_scale + bias[None, :]
    new_top = tl.maximum(top, tl.max(scores, 1))
    weights = tl.exp2(scores - new_top[:, None])
    fade = tl.exp2(top - new_top)
    v = tl.load(values + start + at)
    return (
        new_top,
        total * fade + tl.sum(weights, 1),
        tl.dot(weights.to(v.dtype), v, out * fade[:, None]),
    )


@triton.jit(do_not_specialize=["query_tiles", "blocks_a_tile", "key_blocks", "tail_blocks"])
def attend(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    key_scales: tl.tensor,
    key_bias: tl.tensor,
    tail_bias: tl.tensor,
    lists: tl.tensor,
    counts: tl.tensor,
    result: tl.tensor,
    scale: tl.tensor,
    query_tiles: tl.tensor,
    blocks_a_tile: tl.tensor,
    key_blocks: tl.tensor,
    tail_blocks: tl.tensor,
    DIM: tl.constexpr,
    BLOCK_Q: tl.constexpr,
    BLOCK_K: tl.constexpr,
    INT8: tl.constexpr,
) -> None:
    """A program for each block of queries in each head. `lists` and `counts` are in blocks of BLOCK_K keys."""
    head = tl.program_id(1).to(tl.int64)
    program = tl.program_id(0)
    tile = head * query_tiles + program // blocks_a_tile
    first_query = (head * query_tiles * blocks_a_tile + program) * (BLOCK_Q * DIM)
    at = tl.arange(0, BLOCK_Q)[:, None] * DIM + tl.arange(0, DIM)[None, :]
    first_block = head * (key_blocks + tail_blocks)
    keys += first_block * (BLOCK_K * DIM)
    values += first_block * (BLOCK_K * DIM)
    key_scales += first_block
    lists += tile * key_blocks
    tail_bias += tile * tail_blocks * BLOCK_K
    columns = tl.arange(0, BLOCK_K)

    q = tl.load(queries + first_query + at)
    q_scale = scale * _LOG2_E
    if INT8:
        step = tl.maximum(tl.max(tl.abs(q.to(tl.float32)), 1), 1e-20) / 127
        q = _to_int8(q.to(tl.float32), step[:, None])
        q_scale = step * q_scale
    # Finite, so that a block that is hidden whole gives no NaN.
    top = tl.full([BLOCK_Q], -1e30, tl.float32)
    total = tl.zeros([BLOCK_Q], tl.float32)
    out = tl.zeros([BLOCK_Q, DIM], tl.float32)
    for index in range(tl.load(counts + tile)):
        block = tl.load(lists + index)
        bias = tl.load(key_bias + block * BLOCK_K + columns)
        top, total, out = _absorb(
            q, q_scale, keys, values, key_scales, block, bias, top, total, out, DIM, BLOCK_K, INT8
        )
    for index in range(tail_blocks):
        bias = tl.load(tail_bias + index * BLOCK_K + columns) * _LOG2_E
        block = key_blocks + index
        top, total, out = _absorb(
            q, q_scale, keys, values, key_scales, block, bias, top, total, out, DIM, BLOCK_K, INT8
        )
    tl.store(result + first_query + at, (out / total[:, None]).to(result.dtype.element_ty))
