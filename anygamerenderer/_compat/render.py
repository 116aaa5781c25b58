"""Adapters for callers of `render` as it was released."""

from ..progress import PhaseLabel


def unlabelled(phase: str) -> str:
    return phase.partition(" (window ")[0]


def label(name: str, window: int, windows: int) -> str:
    return PhaseLabel(name, window, windows)
