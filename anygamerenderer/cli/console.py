"""What a command prints: progress and warnings on stderr, and its result on stdout."""

import re
import sys

import rich.progress as bars
from rich.console import Console

from ..progress import Progress, describe_time_left
from ..table import escape_controls, escape_lines
from .stopping import raise_if_stopped


class ConsoleProgress(Progress):
    """Shows progress as a bar on a terminal, and in a log as a line for each phase and each quarter of it."""

    def __init__(self) -> None:
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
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
        raise_if_stopped()
        phase = escape_controls(phase)
        if self._console.is_terminal:
            self._bar.update(
                self._task, description=phase, completed=done, total=total, left=self._left
            )
            return
        quarter = 4 * done // total if total > 1 else 0
        if (phase, quarter) != self._logged:
            self._logged = phase, quarter
            line = f"{phase}: {done}/{total} {self._left}".rstrip() if total > 1 else phase
            self._console.print(line)

    def time_left(self, seconds: float | None) -> None:
        self._left = describe_time_left(seconds)

    def note(self, message: str) -> None:
        self._console.print(escape_lines(message))

    def warn(self, message: str) -> None:
        self._console.print(escape_lines(f"Warning: {message}"), style="yellow")


def emit(text: str) -> None:
    """Print a result on stdout, as UTF-8 with line feeds whatever the system's code page.

    A terminal gets escapes for control characters. A pipe or a file gets them as they are, and a
    path in its own bytes, since a program will use it.
    """
    if sys.stdout.isatty():
        text = escape_lines(text)
    # U+DC80 to U+DCFF stand for the bytes of a file name that is not UTF-8.
    text = re.sub(r"[\ud800-\udc7f\udd00-\udfff]", lambda half: escape_controls(half[0]), text)
    sys.stdout.buffer.write(text.encode(errors="surrogateescape") + b"\n")
    sys.stdout.buffer.flush()
