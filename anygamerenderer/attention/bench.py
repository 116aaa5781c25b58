"""`agr bench attention`, also as `python -m anygamerenderer.attention.bench` where only torch is installed."""

import argparse
import json
import platform
import statistics
import sys
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ..errors import AGRError, InputError
from ..geometry import HEAD_DIM, HEADS, MAX_FRAMES, TRAINED_FRAMES, Geometry
from ..progress import Progress
from .dispatch import Dispatcher
from .kernels import KERNELS, SDPA, Kernel
from .trial import Reference, run_trial, timed

_COMFYUI_ORDER = [
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.MATH,
]


def comfyui_default(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """SDPA in the order of preference that ComfyUI 0.33.0 sets."""
    with sdpa_kernel(_COMFYUI_ORDER, set_priority=True):
        return scaled_dot_product_attention(q, k, v)


def model_inputs(rows: int, heads: int, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Random q, k and v laid out as ComfyUI's blocks pass them: q and k are views into one projection."""
    generator = torch.Generator(device).manual_seed(0)
    qkv = torch.randn(1, rows, 3, heads, HEAD_DIM, generator=generator, device=device, dtype=dtype)
    q, k, v = qkv.unbind(2)
    return q.transpose(1, 2), k.transpose(1, 2), v.contiguous().transpose(1, 2)


@torch.inference_mode()
def bench_attention(
    heads: int | None = None, frames: int = TRAINED_FRAMES, runs: int | None = None, progress: Progress | None = None
) -> dict[str, Any]:
    """Seconds for one attention call: the median of `runs` rounds, in each of which every row takes a turn."""
    progress = progress or Progress()
    cuda = torch.cuda.is_available()
    device, dtype = (torch.device("cuda"), torch.bfloat16) if cuda else (torch.device("cpu"), torch.float32)
    heads = (HEADS if cuda else 1) if heads is None else heads
    runs = (7 if cuda else 1) if runs is None else runs
    if not (1 <= heads <= HEADS and 1 <= frames <= MAX_FRAMES and runs >= 1):
        raise InputError(f"Give 1 to {HEADS} heads, 1 to {MAX_FRAMES} frames, and at least 1 run.")
    rows = Geometry.covering(frames).rows()
    qkv = model_inputs(rows, heads, device, dtype)

    progress.update("Checking kernels", 0, 1)
    dispatcher = Dispatcher(progress=progress)
    dispatcher(*qkv)
    reference = Reference(*qkv)
    trials = [run_trial(name, kernel, qkv, reference, runs=0) for name, kernel in KERNELS.items() if name != SDPA]
    progress.update("Checking kernels", 1, 1)
    contenders: dict[str, Kernel] = {
        "torch-sdpa": KERNELS[SDPA],
        "comfyui-default": comfyui_default,
        "exact": dispatcher,
        **{trial.name: KERNELS[trial.name] for trial in trials if not trial.problem},
    }
    if cuda:  # a first call builds the kernel's plan
        for kernel in contenders.values():
            kernel(*qkv)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn, name in enumerate([*contenders] * runs):
        progress.update("Timing", turn, runs * len(contenders))
        times[name].append(timed(partial(contenders[name], *qkv), device))
    progress.update("Timing", runs * len(contenders), runs * len(contenders))
    cpu = f"cpu ({platform.machine()}, {torch.get_num_threads()} threads)"
    return {
        "version": 1,
        "device": torch.cuda.get_device_name() if cuda else cpu,
        "torch": torch.__version__,
        "dtype": str(dtype).removeprefix("torch."),
        "tokens": rows,
        "heads": heads,
        "kernel": dispatcher.kernel,
        "rows": [{"name": name, "density": 1.0, "seconds": statistics.median(times[name])} for name in contenders],
        "unavailable": {trial.name: trial.problem for trial in trials if trial.problem},
    }


def as_table(result: dict[str, Any]) -> str:
    seconds = {row["name"]: row["seconds"] for row in result["rows"]}
    return "\n".join(
        [
            "{device}, torch {torch}, {dtype}, {tokens:,} rows, {heads} heads; exact runs {kernel}".format(**result),
            f"{'':16}{'seconds':>10}{'vs torch-sdpa':>16}{'vs comfyui-default':>21}",
            *(
                f"{name:16}{own:10.4f}{seconds['torch-sdpa'] / own:15.2f}x{seconds['comfyui-default'] / own:20.2f}x"
                for name, own in seconds.items()
            ),
            *(f"{name:16}{problem}" for name, problem in result["unavailable"].items()),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time dense attention at the model's real layout.")
    parser.add_argument("--heads", type=int)
    parser.add_argument("--frames", type=int, default=TRAINED_FRAMES)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    try:
        result = bench_attention(options.heads, options.frames, options.runs)
    except AGRError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    print(json.dumps(result, indent=2) if options.json else as_table(result))


if __name__ == "__main__":
    main()
