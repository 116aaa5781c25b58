"""What attention is asked to do: the tier, and the fast tier's finer settings.

It imports no torch, so that a command can check them before it loads anything.
"""

from dataclasses import dataclass, field, fields

from ..errors import InputError
from .record import PassRecord

AUTO = "auto"
KERNEL_NAMES = ("cudnn", "flash", "flash3", "flash4", "efficient", "sdpa")
BACKEND_NAMES = ("triton", "triton-int8", "flex", "gather", "sol")
UNVERIFIED_FAST = "fast approximates exact. Its quality is unverified on the real weights: compare the two on a clip."
ADDS_NOISE = "the sampler adds noise at each step"
DENSE_STEPS = 3
ADAPTER_DENSE_STEPS = 2
"""The steps at the start that the fast tier computes in full: without a few-step adapter, and with one."""
_ALWAYS_IN_THE_KEY = ("density", "error_budget", "reuse", "drift_limit", "backend")


@dataclass(frozen=True)
class Tuning:
    """How the fast tier trades accuracy for time."""

    density: float = 0.2
    """The share of all query-key pairs that is computed exactly, forced ones included."""
    error_budget: float = 0.3
    """The relative L2 error past which the guard redoes a head denser. docs/speed.md gives its source."""
    reuse: bool = True
    """Let the reference rows sit out every second computed step."""
    drift_limit: float = 0.15
    """The reference's relative L2 change between full steps past which it is not reused. Uncalibrated."""
    backend: str = AUTO
    """The sparse kernel."""
    cache: float = 0.1
    """The first block's relative change under which the rest of a step is skipped. 0 skips none."""

    def __post_init__(self) -> None:
        if not 0 < self.density <= 1:
            raise InputError(
                f"density is {self.density}. Give a share above 0 and up to 1, such as 0.2."
            )
        for name in ("error_budget", "drift_limit", "cache"):
            if not 0 <= (value := getattr(self, name)) <= 10:
                raise InputError(
                    f"{name} is {value}. Give a relative error from 0 to 10, such as {getattr(Tuning, name)}."
                )
        if self.backend not in (AUTO, *BACKEND_NAMES):
            raise InputError(
                f'backend "{self.backend}" is not known. Use {", ".join((AUTO, *BACKEND_NAMES))}.'
            )

    def as_key(self) -> dict[str, object]:
        """The first release's fields, and any later one that differs from its default.

        A resume key and a server's graph take these, so a new field orphans no render and upsets no older server.
        """
        return {
            setting.name: getattr(self, setting.name)
            for setting in fields(self)
            if setting.name in _ALWAYS_IN_THE_KEY or getattr(self, setting.name) != setting.default
        }


@dataclass(frozen=True)
class Tier:
    """What one pass is asked to do, and where it notes what it did."""

    tuning: Tuning | None = None
    """The fast tier's settings, or None for exact attention."""
    record: PassRecord = field(default_factory=PassRecord)
    dense_steps: int = DENSE_STEPS
    cache_off: str | None = None
    """Why the sampler allows no step to be skipped, such as `ADDS_NOISE`."""
