"""What attention is asked to do: the tier, and the fast tier's finer settings.

It imports no torch, so that a command can check them before it loads anything.
"""

from dataclasses import dataclass, field, fields

from ..errors import InputError
from .record import PassRecord

AUTO = "auto"
KERNEL_NAMES = ("cudnn", "flash", "flash3", "flash4", "efficient", "sdpa")
BACKEND_NAMES = ("triton", "triton-int8", "flex", "gather")
UNVERIFIED_FAST = "fast approximates exact. Its quality is unverified on the real weights: compare the two on a clip."
_ALWAYS_IN_THE_KEY = ("density", "error_budget", "reuse", "drift_limit", "backend")


@dataclass(frozen=True)
class Tuning:
    """How the fast tier trades accuracy for time."""

    density: float = 0.2
    """The share of all query-key pairs that is computed exactly, forced ones included."""
    error_budget: float = 0.15
    """The relative L2 error past which the guard redoes a head denser. Uncalibrated."""
    reuse: bool = True
    """Let the reference rows sit out every second step."""
    drift_limit: float = 0.15
    """The reference's relative L2 change between refreshes past which reuse stops. Uncalibrated."""
    backend: str = AUTO
    """The sparse kernel."""

    def __post_init__(self) -> None:
        if not 0 < self.density <= 1:
            raise InputError(
                f"density is {self.density}. Give a share above 0 and up to 1, such as 0.2."
            )
        for name, value in (("error_budget", self.error_budget), ("drift_limit", self.drift_limit)):
            if not 0 <= value <= 10:
                raise InputError(
                    f"{name} is {value}. Give a relative error from 0 to 10, such as 0.15."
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
