"""Plain text for a terminal: tables, and users' words with their control characters escaped."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_GAP = "  "
_CONTROL_OR_SURROGATE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def format_table(rows: Iterable[Sequence[str]], align: str = "<") -> str:
    """Lay out rows of equal length in columns. Nothing is wrapped or cut, so that it can be pasted and searched.

    `align` has a < (left) or a > (right) for each column, and its last one also serves the columns after it.
    Cells may hold users' text: no markup is read, and a control character is shown as its escape.
    """
    cells = [[escape_controls(cell) for cell in row] for row in rows]
    widths = [max(map(_display_width, column)) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(widths), align[-1])
    lines = [_GAP.join(map(_pad, row, widths, sides)).rstrip() for row in cells]
    return "\n".join(lines)


def escape_controls(text: str, keep: str = "") -> str:
    """The text with an escape for each control character that is not in `keep`, and for each half of a character.

    A terminal would obey the first, and UTF-8 cannot hold the second.
    """
    return _CONTROL_OR_SURROGATE.sub(
        lambda found: found[0] if found[0] in keep else repr(found[0])[1:-1], text
    )


def escape_lines(text: str) -> str:
    """`escape_controls` for a message or a result, which keeps its line feeds and tabs."""
    return escape_controls(text, keep="\n\t")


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
