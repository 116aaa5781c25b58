"""ComfyUI's blocks, cut into the halves that our block function runs."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from ..anygamerenderer.attention.block import QKV, inputs_of_attention, run_block
from ..anygamerenderer.attention.kernels import KERNELS, SDPA, Kernel

ATTENTION_SLOT = "optimized_attention_override"
_CHECKED_ROWS = 128
_TOLERANCE = 0.02


def _using(kernel: Kernel, options: dict[str, Any]) -> dict[str, Any]:
    def attend(_: Any, q: Tensor, k: Tensor, v: Tensor, *__: Any, **___: Any) -> Tensor:
        return kernel(q, k, v).transpose(1, 2).flatten(2)

    return {**options, ATTENTION_SLOT: attend}


def _segments_in(segments: list[tuple[int, int, Any]], rows: slice) -> Iterator[tuple[int, int, Any]]:
    """Counted from the start of `rows`. A segment has a line of the modulation tables, or a line for each row."""
    for first, end, line in segments:
        start, stop = max(first, rows.start), min(end, rows.stop)
        if start < stop:
            own = line[start - first : stop - first] if isinstance(line, Tensor) and line.ndim else line
            yield start - rows.start, stop - rows.start, own


class ComfyLayers:
    def __init__(self, block: Any, args: dict[str, Any]) -> None:
        """`args` is what a block's patch is given."""
        self._block, self._args = block, args
        tables = [table.to(args["img"].dtype) for table in block.adaln_proj(args["t_emb"])]
        self._attention_tables, self._mlp_tables = tables[:3], tables[3:]

    def _modulated(self, normed: Tensor, tables: list[Tensor], rows: slice) -> Tensor:
        for start, stop, line in _segments_in(self._args["mod_segments"], rows):
            normed[start:stop] *= 1 + tables[1][line]
            normed[start:stop] += tables[0][line]
        return normed

    def _add(self, x: Tensor, update: Tensor, tables: list[Tensor], rows: slice) -> None:
        for start, stop, line in _segments_in(self._args["mod_segments"], rows):
            x[start:stop].addcmul_(update[start:stop], tables[2][line])

    def project(self, x: Tensor, rows: slice) -> QKV:
        given = self._modulated(self._block.norm1(x), self._attention_tables, rows)
        rotation, options = self._args["rope_freqs"][:, rows], self._args["transformer_options"]
        return inputs_of_attention(
            lambda kernel: self._block.attn(given, rope_freqs=rotation, transformer_options=_using(kernel, options))
        )

    def finish(self, x: Tensor, attended: Tensor, rows: slice) -> None:
        block = self._block
        self._add(x, block.attn.out_proj(attended), self._attention_tables, rows)
        self._add(x, block.mlp(self._modulated(block.norm2(x), self._mlp_tables, rows)), self._mlp_tables, rows)


def is_stock(block: Any) -> bool:
    """Another node may have changed what these two do, and our block function would go round that."""
    modules = (block, block.attn)
    return not any("forward" in vars(m) or m._forward_hooks or m._forward_pre_hooks for m in modules)


def matches_host(block: Any, args: dict[str, Any], host_block: Any) -> bool:
    """Whether our block function does what this version of ComfyUI's block does, on the last few rows."""
    rows = slice(max(0, len(args["img"]) - _CHECKED_ROWS), len(args["img"]))
    x = args["img"][rows]
    few = {
        **args,
        "img": x.clone(),
        "mod_segments": list(_segments_in(args["mod_segments"], rows)),
        "rope_freqs": args["rope_freqs"][:, rows],
        "transformer_options": _using(KERNELS[SDPA], args["transformer_options"]),
    }
    expected, ours = host_block(few)["img"].float(), x.clone()
    run_block(ComfyLayers(block, few), ours, (range(len(x)),), KERNELS[SDPA])
    return not (ours - expected).norm() > _TOLERANCE * (expected - x).norm()  # a NaN is reported by the sampler
