"""ComfyUI's blocks, cut into the halves that our block function runs."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ...anygamerenderer.attention.block import QKV, inputs_of_attention, run_block
from ...anygamerenderer.attention.kernels.dense import KERNELS, SDPA, Kernel
from .streaming import ResolvedWeights, on_copies

ATTENTION_SLOT = "optimized_attention_override"
_CHECKED_CHUNKS = 4
_CHECKED_CHUNK_ROWS = 64
_TOLERANCE = 0.003
"""Of a chunk's update. A LoRA of 1% of the weights' norm moves that by about 0.02."""


def _using(kernel: Kernel, options: dict[str, Any]) -> dict[str, Any]:
    def attend(_: Any, q: Tensor, k: Tensor, v: Tensor, *__: Any, **___: Any) -> Tensor:
        return kernel(q, k, v).transpose(1, 2).flatten(2)

    return {**options, ATTENTION_SLOT: attend}


def _segments_in(
    segments: list[tuple[int, int, Any]], rows: slice
) -> Iterator[tuple[int, int, Any]]:
    """Counted from the start of `rows`. A segment has a line of the modulation tables, or a line for each row."""
    for first, end, line in segments:
        start = max(first, rows.start)
        stop = min(end, rows.stop)
        if start < stop:
            own = (
                line[start - first : stop - first]
                if isinstance(line, Tensor) and line.ndim
                else line
            )
            yield start - rows.start, stop - rows.start, own


class ComfyLayers:
    def __init__(self, block: Any, args: dict[str, Any]) -> None:
        """`args` is what a block's patch is given."""
        self._block = block
        self._args = args
        self._weights = ResolvedWeights(block)
        tables = [table.to(args["img"].dtype) for table in block.adaln_proj(args["t_emb"])]
        self._attention_tables = tables[:3]
        self._mlp_tables = tables[3:]

    def _modulated(self, normed: Tensor, tables: list[Tensor], rows: slice) -> Tensor:
        for start, stop, line in _segments_in(self._args["mod_segments"], rows):
            normed[start:stop] *= 1 + tables[1][line]
            normed[start:stop] += tables[0][line]
        return normed

    def _add(self, x: Tensor, update: Tensor, tables: list[Tensor], rows: slice) -> None:
        for start, stop, line in _segments_in(self._args["mod_segments"], rows):
            x[start:stop].addcmul_(update[start:stop], tables[2][line])

    def project(self, x: Tensor, rows: slice) -> QKV:
        block = self._block
        rotation = self._args["rope_freqs"][:, rows]
        options = self._args["transformer_options"]
        with self._weights.lent_to(block.norm1, block.attn.qkv_proj, x=x):
            given = self._modulated(block.norm1(x), self._attention_tables, rows)
            return inputs_of_attention(
                lambda kernel: block.attn(
                    given, rope_freqs=rotation, transformer_options=_using(kernel, options)
                )
            )

    def finish(self, x: Tensor, attended: Tensor, rows: slice) -> None:
        block = self._block
        with self._weights.lent_to(
            block.attn.out_proj, block.norm2, block.mlp.fc1, block.mlp.fc2, x=x
        ):
            self._add(x, block.attn.out_proj(attended), self._attention_tables, rows)
            self._add(
                x,
                block.mlp(self._modulated(block.norm2(x), self._mlp_tables, rows)),
                self._mlp_tables,
                rows,
            )


def is_stock(block: Any) -> bool:
    """Another node may have changed what these two do, and our block function would go round that."""
    modules = (block, block.attn)
    return not any(
        "forward" in vars(m) or m._forward_hooks or m._forward_pre_hooks for m in modules
    )


def matches_host(block: Any, args: dict[str, Any], host_block: Any) -> bool:
    """Whether our block function, in several chunks, does what this version of ComfyUI's block does on the last rows.

    ComfyUI's block takes each chunk alone, on weights as they were fetched. In ours, each chunk attends only to
    itself. So every product has the same shape in both and rounds alike, which allows a tight tolerance.
    """
    total = len(args["img"])
    size = min(_CHECKED_CHUNK_ROWS, total // _CHECKED_CHUNKS)
    first = total - size * _CHECKED_CHUNKS
    expected = []
    for start in range(first, total, size):
        with on_copies(block):
            expected.append(
                host_block(_arguments_for(slice(start, start + size), args))["img"].float()
            )

    def attend_by_chunk(*qkv: Tensor) -> Tensor:
        chunks = zip(*(part.split(size, dim=2) for part in qkv), strict=True)
        return torch.cat([_contiguous_attention(*chunk) for chunk in chunks], dim=2)

    few = _arguments_for(slice(first, total), args)
    with on_copies(block):
        run_block(
            ComfyLayers(block, few),
            few["img"],
            (range(total - first),),
            attend_by_chunk,
            chunk=size,
        )
    results = zip(few["img"].split(size), expected, args["img"][first:].split(size), strict=True)
    # A NaN passes, because the sampler reports it.
    return not any(
        (ours - theirs).norm() > _TOLERANCE * (theirs - x).norm() for ours, theirs, x in results
    )


def _contiguous_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return KERNELS[SDPA](q.contiguous(), k.contiguous(), v.contiguous())


def _arguments_for(rows: slice, args: dict[str, Any]) -> dict[str, Any]:
    """A block's arguments for a copy of those rows alone."""
    return {
        **args,
        "img": args["img"][rows].clone(),
        "mod_segments": list(_segments_in(args["mod_segments"], rows)),
        "rope_freqs": args["rope_freqs"][:, rows],
        "transformer_options": _using(_contiguous_attention, args["transformer_options"]),
    }
