"""Progress and warnings, on stderr."""

import sys
from collections.abc import Sequence

import rich.progress as bars
from rich.cells import cell_len, set_cell_size
from rich.console import Console

from ..progress import Progress, describe_time_left


class ConsoleProgress(Progress):
    """A bar on a terminal; in a log, a line for each phase and for each quarter of it."""

    def __init__(self) -> None:
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[left]}"),
            console=self._console,
            redirect_stdout=False,
            transient=True,
        )
        self._task = self._bar.add_task("Starting", total=None, left="")
        self._left = ""
        self._logged: tuple[str, int] | None = None

    def __enter__(self) -> "ConsoleProgress":
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def update(self, phase: str, done: int, total: int) -> None:
        if self._console.is_terminal:
            self._bar.update(
                self._task, description=phase, completed=done, total=total, left=self._left
            )
        elif (mark := (phase, 4 * done // total if total > 1 else 0)) != self._logged:
            self._logged = mark
            self._console.print(
                f"{phase}: {done}/{total} {self._left}".rstrip() if total > 1 else phase
            )

    def time_left(self, seconds: float | None) -> None:
        self._left = describe_time_left(seconds)

    def note(self, message: str) -> None:
        self._console.print(message)

    def warn(self, message: str) -> None:
        self._console.print(f"Warning: {message}", style="yellow")


def emit(text: str) -> None:
    """A result on stdout: UTF-8 with line feeds, whatever the system's code page."""
    sys.stdout.buffer.write(text.encode(errors="surrogateescape") + b"\n")
    sys.stdout.buffer.flush()


def columns(rows: Sequence[Sequence[str]]) -> str:
    """A plain table, which is never wrapped or cut, so that it can be pasted and searched."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)
