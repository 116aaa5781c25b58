"""Plain-text tables, for commands, benchmarks and nodes."""

import unicodedata
from collections.abc import Iterable, Sequence

_GAP = "  "


def format_table(rows: Iterable[Sequence[str]], align: str = "<") -> str:
    """Lay out rows of equal length in columns. Nothing is wrapped or cut, so that it can be pasted and searched.

    `align` has a < (left) or a > (right) for each column, and its last one also serves the columns after it.
    Cells may hold users' text: no markup is read, and a control character is shown as its escape.
    """
    cells = [[_escape_controls(cell) for cell in row] for row in rows]
    widths = [max(map(_display_width, column)) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(widths), align[-1])
    lines = [_GAP.join(map(_pad, row, widths, sides)).rstrip() for row in cells]
    return "\n".join(lines)


def _escape_controls(text: str) -> str:
    return "".join(
        repr(char)[1:-1] if unicodedata.category(char) == "Cc" else char for char in text
    )


def _pad(cell: str, width: int, side: str) -> str:
    padding = " " * (width - _display_width(cell))
    return padding + cell if side == ">" else cell + padding


def _display_width(text: str) -> int:
    """The columns that a terminal gives the text: two for a wide character, and none for a combining mark."""
    width = 0
    for char in text:
        if unicodedata.category(char) not in ("Mn", "Me", "Cf"):
            width += 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
    return width
