"""How the library tells a front what it is doing."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger("anygamerenderer")


SAMPLING = "Sampling"


class PhaseLabel(str):
    """A phase of one window. It reads as its English label, and code reads its fields instead."""

    name: str
    window: int
    windows: int

    def __new__(cls, name: str, window: int = 1, windows: int = 1) -> "PhaseLabel":
        label = super().__new__(
            cls, name if windows == 1 else f"{name} (window {window} of {windows})"
        )
        label.name = name
        label.window = window
        label.windows = windows
        return label

    @classmethod
    def of(cls, phase: str) -> "PhaseLabel":
        """A plain string is a phase with no window."""
        return phase if isinstance(phase, cls) else cls(phase)


class Progress:
    """Logs messages and ignores progress. Fronts override it; to cancel, they raise from `update`."""

    def update(self, phase: str, done: int, total: int) -> None:
        """`done` of `total` units of `phase` are finished. `PhaseLabel.of(phase)` has its name and window."""

    def time_left(self, seconds: float | None) -> None:
        """How much sampling is left, in all windows; None where that is not known."""

    def preview(self, latent: "Tensor") -> None:
        """The model's current guess at the finished video latent."""

    def note(self, message: str) -> None:
        log.info("AnyGameRenderer: %s", message)

    def result(self, message: str) -> None:
        """A note on one run, which a front that stays on show replaces at the next."""
        self.note(message)

    def warn(self, message: str) -> None:
        log.warning("AnyGameRenderer: %s", message)

    def replace_warnings(self, messages: Sequence[str]) -> None:
        """Warnings about one run, which a front that stays on show replaces at the next."""
        for message in messages:
            self.warn(message)


def describe_time_left(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes = round(seconds / 60)
    hours = f"{minutes // 60} h " if minutes >= 60 else ""
    return f"about {f'{hours}{minutes % 60} min' if seconds >= 90 else f'{seconds:.0f} s'} of sampling left"
