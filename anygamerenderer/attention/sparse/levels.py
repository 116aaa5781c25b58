"""The density at which each head runs, and when a head that was made denser is tried again. It imports no torch."""

from dataclasses import dataclass

DENSEST = 0.6
"""Above this density, sparse attention saves too little to be worth its error."""
FIRST_PATIENCE = 3
"""The calls that a rejected head spends at its new density. Errors fall as the noise does."""


def ladder(density: float) -> list[float]:
    """The densities that a head climbs through before it goes dense."""
    return [density, *ladder(2 * density)] if 2 * density <= DENSEST else [density]


@dataclass
class HeadLevel:
    """Where one head of one block stands on the ladder."""

    level: int = 0
    """Its index among the densities. One past the last is dense."""
    patience: int = FIRST_PATIENCE
    """It doubles whenever a retry fails, so that a head that never passes costs little."""
    calls: int = 0
    """The calls since the level changed."""
    is_retry: bool = False

    def begin_call(self) -> int:
        """The level at which to run."""
        self.is_retry = self.level > 0 and self.calls >= self.patience
        if self.is_retry:
            self.level -= 1
            self.calls = 0
        self.calls += 1
        return self.level

    def reject(self) -> None:
        self.level += 1
        self.calls = 0
        if self.is_retry:
            self.patience *= 2
