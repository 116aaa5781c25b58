"""The dispatcher: every attention call of the sampler goes to the fastest kernel that has proved correct."""

from collections.abc import Hashable, Mapping

import torch
from torch import Tensor

from ..errors import InputError, RenderError
from ..geometry import HEAD_DIM
from ..progress import Progress
from .kernels import AUTO, KERNELS, SDPA, Kernel
from .trial import Reference, Trial, run_trial

TIMED_RUNS = 2


class KernelPool:
    """Kernels, and what their trials showed. It keeps no tensors.

    They are timed once for each size class. The one that is to run is checked again at every new shape, because
    some return noise only past a certain length or stride.
    """

    def __init__(self, kernels: Mapping[str, Kernel]) -> None:
        self.kernels = kernels
        self._timings: dict[Hashable, list[Trial]] = {}
        self._checks: dict[Hashable, dict[str, Trial]] = {}

    def choose(self, choice: str, q: Tensor, k: Tensor, v: Tensor) -> tuple[str | None, list[Trial]]:
        """The kernel to use, and the trials behind that. No kernel can be judged on inputs with a NaN: None."""
        kind = (q.device, q.dtype, q.shape[1], q.shape[3])
        size_class = (*kind, q.shape[2].bit_length(), k.shape[2].bit_length())
        checks = self._checks.setdefault((*kind, *((x.shape, x.stride()) for x in (q, k, v))), {})
        reference: Reference | None = None

        def trial(name: str, runs: int = 0) -> Trial:
            nonlocal reference
            if runs or name not in checks:
                reference = reference or Reference(q, k, v)
                if not reference.is_finite():
                    raise FloatingPointError
                checks[name] = run_trial(name, self.kernels[name], (q, k, v), reference, runs)
            return checks[name]

        try:
            if choice != AUTO:
                if trial(choice).problem:
                    raise InputError(f"The attention kernel {trial(choice)}. Choose another, or {AUTO}.")
                return choice, [trial(choice)]
            if size_class not in self._timings:
                self._timings[size_class] = [trial(name, TIMED_RUNS) for name in self.kernels if name != SDPA]
            trials = {timing.name: timing for timing in self._timings[size_class]}
            passed = sorted((t for t in trials.values() if not t.problem), key=lambda t: t.seconds or 0)
            # Plain SDPA only picks among kernels that were just timed, so it comes last, for other devices.
            for name in [*(t.name for t in passed), SDPA]:
                if not trial(name).problem:
                    return name, list(trials.values())
                trials[name] = trial(name)
        except FloatingPointError:
            return None, []
        raise RenderError(
            f"No attention kernel is correct at {q.shape[2]:,} rows: {'; '.join(map(str, trials.values()))}. "
            "Render a shorter or smaller clip, or update torch and the GPU driver."
        )


POOL = KernelPool(KERNELS)
"""One a process."""


class Dispatcher:
    """A kernel that stands for the best of the pool's, or for the one that the user named."""

    def __init__(self, choice: str = AUTO, progress: Progress | None = None, pool: KernelPool = POOL) -> None:
        if choice != AUTO and choice not in pool.kernels:
            raise InputError(f'attention kernel "{choice}" is not known. Use {", ".join([AUTO, *pool.kernels])}.')
        self.choice, self._progress, self._pool = choice, progress or Progress(), pool
        self.kernel: str | None = None
        """The one that ran last."""
        self.calls = 0

    def check_available(self, device: torch.device, dtype: torch.dtype) -> None:
        """Try a named kernel on a small problem, so that its refusal need not wait for the model to load."""
        if self.choice != AUTO:
            qkv = torch.randn(3, 1, 2, 256, HEAD_DIM, generator=torch.Generator().manual_seed(0)).to(device, dtype)
            self._pool.choose(self.choice, *qkv)

    def keep(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        if name != self.choice:
            Dispatcher(name, pool=self._pool).check_available(device, dtype)
            self.choice = name

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        name, trials = self._pool.choose(self.choice, q, k, v)
        if name is None:  # the sampler reports the step at which the NaN appeared
            return q.new_full((*q.shape[:3], v.shape[3]), float("nan"))
        if name != self.kernel:
            self.kernel = name
            self._announce(q, trials)
        self.calls += 1
        return self._pool.kernels[name](q, k, v)

    def _announce(self, q: Tensor, trials: list[Trial]) -> None:
        for trial in trials:
            if trial.wrong:
                self._progress.warn(f"The attention kernel {trial}, and is not used.")
        timings = ", ".join(str(trial) for trial in trials if trial.seconds is not None)
        self._progress.note(
            f"Attention: {self.kernel} on {q.device}, checked at {q.shape[2]:,} rows" + (timings and f" ({timings})")
        )
