"""Random weights with the shapes and the arithmetic of one block, for timing our block function with no host.

`agr bench step`, also as `python -m anygamerenderer.attention.bench_step` where only torch is installed.

It times each kind of block that a render runs, and sums them over the real schedule.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, silu

from ..attention.block import QKV, run_block
from ..attention.kernels.dense import Kernel
from ..attention.kernels.dispatch import Dispatcher
from ..attention.layout import AlignedVideos, RowRanges
from ..attention.memory import KeptRows, Storage
from ..attention.passes import DENSE_STEPS, is_sparse
from ..attention.reuse import FULL_STEPS, is_reused
from ..attention.sparse.backends import SPARSE_POOL
from ..attention.tuning import AUTO, Tuning
from ..geometry import (
    BLOCKS,
    DRAFT_STEPS,
    HEAD_DIM,
    HEADS,
    MLP_WIDTH,
    TRAINED_FRAMES,
    TRAINED_STEPS,
    WIDTH,
    Geometry,
    draft_side,
)
from ..progress import Progress
from .attention_cases import (
    ACCEPT_ALL,
    REJECT_ALL,
    BenchSetup,
    FastCase,
    comfyui_default,
    command_line,
    density_of,
    real_layout,
)

_ROTATED = 96


def width_for(heads: int) -> int:
    """The width at which attention is the same share of a block's work as in the real one, which has 56 heads."""
    square = 3 * MLP_WIDTH / WIDTH
    line = 4 * HEAD_DIM * heads
    weights = (4 * HEAD_DIM * HEADS + 3 * MLP_WIDTH) * WIDTH * heads / HEADS
    return 32 * round((math.sqrt(line**2 + 4 * square * weights) - line) / (2 * square) / 32)


class RandomLayers:
    def __init__(self, heads: int, rows: int, device: torch.device, dtype: torch.dtype) -> None:
        generator = torch.Generator(device).manual_seed(0)

        def random(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, device=device, dtype=dtype).div_(
                shape[-1] ** 0.5
            )

        self.width = width_for(heads)
        inner = heads * HEAD_DIM
        mlp_width = 32 * round(self.width * MLP_WIDTH / WIDTH / 32)
        self._qkv = random(3 * inner, self.width)
        self._out = random(self.width, inner)
        self._up = random(2 * mlp_width, self.width)
        self._down = random(self.width, mlp_width)
        self._shift, self._scale, self._gate = random(3, self.width)
        self._turns = random(rows, 1, 1, _ROTATED // 2) * 100
        self.rows = random(rows, self.width) * self.width**0.5
        weights = sum(w.numel() for w in (self._qkv, self._out, self._up, self._down))
        self.attention_share = 2 * rows * inner / (2 * rows * inner + weights)

    def _modulated(self, x: Tensor) -> Tensor:
        return rms_norm(x, x.shape[1:]).mul_(1 + self._scale).add_(self._shift)

    def project(self, x: Tensor, rows: slice) -> QKV:
        qkv = linear(self._modulated(x), self._qkv).view(len(x), 3, -1, HEAD_DIM)
        qk = rms_norm(qkv[:, :2], (HEAD_DIM,))
        cos = self._turns[rows].cos()
        sin = self._turns[rows].sin()
        first, second = qk[..., :_ROTATED].chunk(2, dim=-1)
        turned = first * sin
        first.mul_(cos).addcmul_(second, sin, value=-1)
        second.mul_(cos).add_(turned)
        q, k, v = (part.transpose(0, 1)[None] for part in (qk[:, 0], qk[:, 1], qkv[:, 2]))
        return q, k, v

    def finish(self, x: Tensor, attended: Tensor, rows: slice) -> None:
        x.addcmul_(linear(attended, self._out), self._gate)
        gate, value = linear(self._modulated(x), self._up).chunk(2, dim=-1)
        x.addcmul_(linear(silu(gate).mul_(value), self._down), self._gate)


def schedules() -> dict[str, Counter[str]]:
    """How many blocks of each kind a tier runs. In `worst`, the guard rejects every head and the reference drifts."""
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("exact", "fast", "worst")}
    for step in range(TRAINED_STEPS):
        for block in range(BLOCKS):
            dense = "last" if block == BLOCKS - 1 else "dense"
            sparse = is_sparse(step, block, BLOCKS)
            reused = is_reused(step)
            counts["exact"][dense] += 1
            kind = "sparse" if sparse else dense
            counts["fast"]["reuse-" + kind if reused and kind != "last" else kind] += 1
            counts["fast"]["restore" if reused else "save"] += step >= FULL_STEPS - 1
            counts["worst"]["rejected" if sparse and step == DENSE_STEPS else dense] += 1
            counts["worst"]["save"] += step == FULL_STEPS - 1
    stock = Counter({"comfyui-default": TRAINED_STEPS * BLOCKS})
    return {"comfyui-default": stock, **counts, "draft": Counter({"draft": DRAFT_STEPS * BLOCKS})}


@torch.inference_mode()
def bench_step(
    heads: int | None = None,
    frames: int = TRAINED_FRAMES,
    runs: int | None = None,
    progress: Progress | None = None,
    density: float = Tuning.density,
) -> dict[str, Any]:
    progress = progress or Progress()
    setup = BenchSetup.of(heads, frames, runs)
    full = setup.geometry
    device = setup.device
    layout = real_layout(full)
    small = Geometry(full.frames, draft_side(full.width), draft_side(full.height))
    assert isinstance(layout.videos, AlignedVideos)
    layers = RandomLayers(setup.heads, layout.rows, device, setup.dtype)
    reference = layout.videos.reference_rows
    dense = Dispatcher(progress=progress)
    sparse = Dispatcher(AUTO, progress, SPARSE_POOL)
    everything = layout.everything
    fewer = layout.without(reference)

    def fast(asking: RowRanges, budget: float = ACCEPT_ALL) -> tuple[RowRanges, Kernel]:
        return asking, FastCase(layout, asking, Tuning(density, budget), dense, sparse, device)

    blocks: dict[str, tuple[RowRanges, Kernel]] = {
        "comfyui-default": (everything, comfyui_default),
        "dense": (everything, dense),
        "last": ((layout.results,), dense),
        "sparse": fast(everything),
        "reuse-sparse": fast(fewer),
        "reuse-dense": (fewer, dense),
        "rejected": fast(everything, REJECT_ALL),
        "draft": ((range(small.rows()),), dense),
    }
    peaks: dict[str, int] = {}

    def block(name: str) -> None:
        x = layers.rows[: small.rows()] if name == "draft" else layers.rows
        if x.is_cuda:
            torch.cuda.reset_peak_memory_stats()
            peaks[name] = x.nbytes - torch.cuda.memory_allocated()
        run_block(layers, x, *blocks[name], chunk=len(x) if name == "comfyui-default" else None)
        if x.is_cuda:
            peaks[name] += torch.cuda.max_memory_allocated()

    rows = layers.rows[reference.start : reference.stop]
    kept = KeptRows(rows, Storage(on_gpu=False, int8=False))  # the slower place, and the likelier
    cases: dict[str, Callable[[], object]] = {name: partial(block, name) for name in blocks}
    seconds = setup.medians(
        {**cases, "save": partial(kept.save, rows), "restore": partial(kept.restore, rows)},
        progress,
    )
    totals = {
        tier: sum(seconds[kind] * n for kind, n in counts.items())
        for tier, counts in schedules().items()
    }
    densities = {name: density_of(kernel) for name, (_, kernel) in blocks.items()}
    return {
        **setup.as_json(),
        "width": layers.width,
        "attention_share": round(layers.attention_share, 3),
        "kernel": dense.kernel,
        "backend": sparse.kernel,
        "rows": [
            {
                "name": name,
                "density": densities.get(name),
                "seconds": own,
                "peak_bytes": peaks.get(name),
            }
            for name, own in seconds.items()
        ],
        "schedules": totals,
        "ratios": {
            "exact block against comfyui-default": seconds["comfyui-default"] / seconds["dense"],
            **{
                f"{tier} against exact": totals["exact"] / totals[tier]
                for tier in ("fast", "draft", "worst")
            },
        },
    }


def as_table(result: dict[str, Any]) -> str:
    def line(row: dict[str, Any]) -> str:
        density = "" if row["density"] is None else f"{row['density']:.3f}"
        peak = f"{row['peak_bytes'] / 1e9:9.1f} GB" if row["peak_bytes"] else ""
        return f"{row['name']:18}{density:>8}{row['seconds']:10.4f}{peak}"

    return "\n".join(
        [
            "{device}, torch {torch}, {dtype}, {tokens:,} rows, {heads} heads, width {width}; attention is "
            "{attention_share:.0%} of a dense block's work; exact runs {kernel}, fast runs {backend}".format(
                **result
            ),
            f"{'block':18}{'density':>8}{'seconds':>10}",
            *map(line, result["rows"]),
            *(
                f"{tier + ' schedule':26}{total:10.1f}"
                for tier, total in result["schedules"].items()
            ),
            *(f"{name}: {ratio:.2f}x" for name, ratio in result["ratios"].items()),
        ]
    )


if __name__ == "__main__":
    command_line(argparse.ArgumentParser(description=__doc__), bench_step, as_table)
