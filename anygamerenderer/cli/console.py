"""Progress and warnings, on stderr."""

import sys

import rich.progress as bars
from rich.console import Console

from ..progress import Progress


class ConsoleProgress(Progress):
    """A bar for each phase on a terminal; in a log, a line for each phase and for each quarter of it."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bars = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            console=self._console,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, bars.TaskID] = {}
        self._logged: tuple[str, int] | None = None

    def __enter__(self) -> "ConsoleProgress":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def update(self, phase: str, done: int, total: int) -> None:
        if self._console.is_terminal:
            if phase not in self._tasks:
                self._tasks[phase] = self._bars.add_task(phase)
            self._bars.update(self._tasks[phase], completed=done, total=total)
        elif (mark := (phase, 4 * done // total if total > 1 else 0)) != self._logged:
            self._logged = mark
            self._console.print(f"{phase}: {done}/{total}" if total > 1 else phase)

    def note(self, message: str) -> None:
        self._console.print(message)

    def warn(self, message: str) -> None:
        self._console.print(f"Warning: {message}", style="yellow")


def emit(text: str) -> None:
    """A result on stdout: UTF-8 with line feeds, whatever the system's code page."""
    sys.stdout.buffer.write(text.encode(errors="surrogateescape") + b"\n")
    sys.stdout.buffer.flush()
