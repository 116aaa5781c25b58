"""`agr bench attention`, also as `python -m anygamerenderer.attention.bench` where only torch is installed."""

import argparse
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..attention.kernels.dense import (
    KERNELS,
    LOSSY_KERNELS,
    SDPA,
    Kernel,
    installed,
    require_cuda,
)
from ..attention.kernels.dispatch import Dispatcher
from ..attention.kernels.trial import Float32Baseline, run_trial
from ..attention.sparse.backends import BACKENDS, SPARSE_POOL
from ..attention.tuning import AUTO, Tuning
from ..errors import InputError
from ..geometry import HEAD_DIM, TRAINED_FRAMES
from ..progress import Progress
from .attention_cases import (
    ACCEPT_ALL,
    REJECT_ALL,
    BenchSetup,
    FastCase,
    command_line,
    density_of,
    real_layout,
)
from .attention_cases import comfyui_default as comfyui_default

_SOL = "sol_attn"


def model_inputs(
    rows: int, heads: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """Random q, k and v laid out as ComfyUI's blocks pass them: q and k are views into one projection."""
    generator = torch.Generator(device).manual_seed(0)
    qkv = torch.randn(1, rows, 3, heads, HEAD_DIM, generator=generator, device=device, dtype=dtype)
    q, k, v = qkv.unbind(2)
    return q.transpose(1, 2), k.transpose(1, 2), v.contiguous().transpose(1, 2)


def _sol_attention(density: float, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """comfy-kitchen's sparse kernel. It takes no mask, so it keeps its own best blocks, and has no guard."""
    require_cuda(q)
    return installed("comfy_kitchen", _SOL)(
        *(x.transpose(1, 2) for x in (q, k, v)), topk_ratio=density
    ).transpose(1, 2)


@torch.inference_mode()
def bench_attention(
    heads: int | None = None,
    frames: int = TRAINED_FRAMES,
    runs: int | None = None,
    progress: Progress | None = None,
    density: float = Tuning.density,
    peers: bool = True,
) -> dict[str, Any]:
    """Seconds for one attention call. `peers` adds a row for every other kernel that runs here."""
    progress = progress or Progress()
    setup = BenchSetup.of(heads, frames, runs)
    layout = real_layout(setup.geometry)
    qkv = model_inputs(layout.rows, setup.heads, setup.device, setup.dtype)
    dense = Dispatcher(progress=progress)
    sparse = Dispatcher(AUTO, progress, SPARSE_POOL)

    def fast(backend: Dispatcher, budget: float = ACCEPT_ALL) -> FastCase:
        return FastCase(
            layout, layout.everything, Tuning(density, budget), dense, backend, setup.device
        )

    progress.update("Checking kernels", 0, 1)
    cases: dict[str, Kernel] = {
        "torch-sdpa": KERNELS[SDPA],
        "comfyui-default": comfyui_default,
        "exact": dense,
    }
    cases |= {"fast": fast(sparse), "fast-rejected": fast(sparse, REJECT_ALL)}
    cases["fast"](*qkv)  # a block's first call also forecasts, and tries the kernels
    unavailable: dict[str, str] = {}
    if peers:
        reference = Float32Baseline(*qkv)
        others = {
            name: kernel for name, kernel in {**KERNELS, **LOSSY_KERNELS}.items() if name != SDPA
        }
        others[_SOL] = partial(_sol_attention, density)
        for name, kernel in others.items():
            trial = run_trial(name, kernel, qkv, reference, runs=0)
            if trial.problem and not (
                trial.wrong and name == _SOL
            ):  # nothing sparse is right on random inputs
                unavailable[name] = trial.problem
            else:
                cases[name] = kernel
        for name in BACKENDS:
            try:
                (case := fast(Dispatcher(name, pool=SPARSE_POOL)))(*qkv)
                cases[f"fast-{name}"] = case
            except InputError as refusal:
                unavailable[f"fast-{name}"] = (
                    str(refusal).partition(f"{name} ")[2].rpartition(". Choose")[0]
                )
    progress.update("Checking kernels", 1, 1)

    seconds = setup.medians(
        {name: partial(kernel, *qkv) for name, kernel in cases.items()}, progress
    )
    densities = {
        name: density if name == _SOL else density_of(kernel) for name, kernel in cases.items()
    }
    return {
        **setup.as_json(),
        "kernel": dense.kernel,
        "backend": sparse.kernel,
        "rows": [
            {"name": name, "density": densities[name], "seconds": seconds[name]} for name in cases
        ],
        "unavailable": unavailable,
    }


def as_table(result: dict[str, Any]) -> str:
    rows = result["rows"]
    best = min(
        row["seconds"] for row in rows if row["density"] == 1 and not row["name"].startswith("fast")
    )
    baselines = {f"vs {row['name']}": row["seconds"] for row in rows[:2]} | {"vs best dense": best}
    return "\n".join(
        [
            "{device}, torch {torch}, {dtype}, {tokens:,} rows, {heads} heads; "
            "exact runs {kernel}, fast runs {backend}".format(**result),
            f"{'':18}{'density':>8}{'seconds':>10}" + "".join(f"{name:>20}" for name in baselines),
            *(
                "{name:18}{density:8.3f}{seconds:10.4f}".format(**row)
                + "".join(f"{other / row['seconds']:19.2f}x" for other in baselines.values())
                for row in rows
            ),
            *(f"{name:18}{problem}" for name, problem in result["unavailable"].items()),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Time dense and sparse attention at the model's real layout."
    )
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    command_line(parser, bench_attention, as_table)


if __name__ == "__main__":
    main()
