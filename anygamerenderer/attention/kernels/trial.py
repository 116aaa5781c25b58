"""Checking and timing a kernel on the job's own tensors."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from ...errors import RenderError, is_out_of_memory
from .dense import UnavailableError
from .properties import properties_of

SAMPLED_ROWS = 64


@dataclass(frozen=True)
class Trial:
    """The verdict on one kernel."""

    name: str
    problem: str | None = None
    """Why the kernel must not be used."""
    wrong: bool = False
    """It ran, and gave wrong numbers."""
    seconds: float | None = None

    def __str__(self) -> str:
        timing = "passed" if self.seconds is None else f"{self.seconds * 1000:.1f} ms"
        return f"{self.name} {self.problem or timing}"


def plain_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | float) -> Tensor:
    scores = (q.float() / q.shape[-1] ** 0.5) @ k.float().mT
    return scores.add_(bias).softmax(-1) @ v.float()


class Baseline(Protocol):
    """What a kernel's output is checked against."""

    def is_finite(self) -> bool: ...

    def error(self, out: Tensor) -> float: ...


class Float32Baseline:
    """Plain float32 attention for query rows spread over the whole length, in every head, against every key."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor) -> None:
        count = q.shape[2]
        self.shape = (*q.shape[:3], v.shape[3])
        self.rows = (
            torch.linspace(0, count - 1, min(count, SAMPLED_ROWS)).round().long().to(q.device)
        )
        # One head at a time, so that it costs megabytes.
        heads = [
            plain_attention(q[:, head, self.rows], k[:, head], v[:, head], self._bias(head))
            for head in range(q.shape[1])
        ]
        self.values = torch.stack(heads, dim=1)

    def _bias(self, head: int) -> Tensor | float:
        return 0.0

    def is_finite(self) -> bool:
        return bool(self.values.isfinite().all())

    def error(self, out: Tensor) -> float:
        """The worst sampled row's relative error. A row that happens to be tiny is judged on its head's scale."""
        if out.shape != self.shape or not out.sum(dtype=torch.float32).isfinite():
            return float("inf")
        size = self.values.norm(dim=-1)
        scale = torch.maximum(size, size.mean(dim=-1, keepdim=True)).clamp_min(1e-12)
        return float(((out[:, :, self.rows].float() - self.values).norm(dim=-1) / scale).max())


def run_trial(
    name: str,
    kernel: Callable[..., Tensor],
    qkv: tuple[Any, ...],
    reference: Baseline,
    runs: int,
    tolerance: float | None = None,
) -> Trial:
    """One call that is checked (and warms the kernel up), then the best of `runs` timed ones."""
    tolerance = tolerance or properties_of(name).tolerance
    # torch gives its reasons for a refusal as warnings.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            error = reference.error(kernel(*qkv))
        except UnavailableError as failure:
            return Trial(name, str(failure))
        except Exception as failure:  # a third-party kernel can fail in any way
            if is_out_of_memory(failure):
                raise  # no fault of the kernel's, so it must not be remembered as one
            _check_device_survived(name, qkv[1], failure)
            return Trial(name, f"cannot run here ({_reasons(failure, caught)})")
    if not error <= tolerance:
        return Trial(
            name, f"gave wrong numbers (relative error {error:.2g}, limit {tolerance})", wrong=True
        )
    return Trial(name, seconds=best_time(kernel, qkv, runs))


def _check_device_survived(name: str, k: Tensor, failure: Exception) -> None:
    """After a fault such as an illegal memory access, every call to CUDA fails, and other kernels would be blamed."""
    try:
        wait_for(k.device)
    except RuntimeError:
        reason = str(failure).strip().partition("\n")[0]
        raise RenderError(
            f"The kernel {name} crashed the GPU at {k.shape[2]:,} rows ({reason}). This process cannot use "
            "the GPU again. Restart ComfyUI or the command, and name another kernel or backend."
        ) from failure


def _reasons(failure: Exception, caught: list[warnings.WarningMessage]) -> str:
    """An error and torch's warnings about it, without the lines that only head a list or name another kernel."""
    lines = [str(warning.message).partition(" (Triggered")[0] for warning in caught]
    details = [line for line in lines if not line.endswith(("because:", "runtime disabled."))]
    return " ".join([str(failure), *details]).strip()[:300]


def best_time(kernel: Callable[..., object], qkv: tuple[Any, ...], runs: int) -> float | None:
    return min((timed(lambda: kernel(*qkv), qkv[0].device) for _ in range(runs)), default=None)


def timed(work: Callable[[], object], device: torch.device) -> float:
    """The seconds that `work` takes, until the device has finished it."""
    wait_for(device)
    start = time.perf_counter()
    work()
    wait_for(device)
    return time.perf_counter() - start


def wait_for(device: torch.device) -> None:
    """Return when the device has done all its work. A fault in that work is raised here."""
    synchronize = torch.get_device_module(device).synchronize
    if device.type == "cuda":
        synchronize(device)
    else:
        synchronize()
