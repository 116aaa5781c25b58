"""A dataset's `annotation.csv`, as GameFactory wrote it or as a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...parsing import TextFormat, read_text

_HEADINGS = {
    "video": "video|name|file",
    "start": "start|first",
    "end": r"\bend|last",
    "prompt": "prompt|caption|text",
}
_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
# Excel's plain "CSV" is Windows-1252 in Western Europe and America.
_ANNOTATIONS_TEXT = TextFormat("a table of annotations", 2**29, code_pages=("Windows-1252",))


class Annotation(NamedTuple):
    """One row of the table: a clip of a video, and its prompt."""

    video: str
    """The video's name, with no folder or .mp4."""
    start: int
    end: int
    """The clip's last frame, which is included."""
    prompt: str


def read_annotations(path: Path) -> list[Annotation]:
    rows, columns, width = _table(read_text(path, _ANNOTATIONS_TEXT), path)
    found = []
    for line, row in rows:
        if not any(row):
            continue
        is_comment = row[0].startswith(("#", "```")) and not any(row[1:])
        if is_comment or _columns(row):
            continue
        place = f"{path}: line {line}"
        if any(row[width:]):
            raise InputError(
                f"{place}: has more cells than the header. Put the prompt in double quotes."
            )
        video, start, end, prompt = (row[column] if column < len(row) else "" for column in columns)
        if not video:
            raise InputError(f"{place}: has no video name.")
        first = _frame(start, "start", place)
        last = _frame(end, "end", place)
        if last < first:
            raise InputError(
                f"{place}: ends at frame {last}, before it starts at {first}. Swap them."
            )
        name = re.sub(r"(?i)^.*[/\\]|\.(mp4|json)$", "", video)
        found.append(Annotation(name, first, last, " ".join(prompt.split())))
    return found


def _rows(
    text: str, delimiter: str, path: Path, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cleaned cells."""
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            yield reader.line_num, [_clean(cell) for cell in row]
    except csv.Error as error:
        raise InputError(
            f"{path}: line {reader.line_num} is not CSV ({error}). Check its quotes."
        ) from error


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip().strip("\ufeff\u200b\x1a\0")


def _table(text: str, path: Path) -> tuple[Iterator[tuple[int, list[str]]], list[int], int]:
    """The rows from the header on, or from the first clip if there is none; our columns; and the table's width."""
    for delimiter in _DELIMITERS:
        for line, row in _rows(text, delimiter, path):
            columns = _columns(row)
            is_clip = (
                len(row) > 3
                and _whole_number(row[1]) is not None
                and _whole_number(row[2]) is not None
            )
            if columns or is_clip:
                rows = _rows(text, delimiter, path, strict=True)
                from_here = ((number, cells) for number, cells in rows if number >= line)
                return from_here, columns or [0, 1, 2, 3], len(row)
            if line > _TITLE_ROWS:
                break
    raise InputError(
        f"{path}: needs the columns Original video name, Start frame index, End frame index and Prompt."
    )


def _columns(row: list[str]) -> list[int] | None:
    """Where each field is, if this row is a header."""
    cells = [cell.lower() if len(cell) < 40 else "" for cell in row]
    columns: dict[str, int] = {}
    for field in ("start", "end", "prompt", "video"):
        for column, cell in enumerate(cells):
            if column not in columns.values() and re.search(_HEADINGS[field], cell):
                columns[field] = column
                break
        else:
            return None
    return [columns[field] for field in Annotation._fields]


def _whole_number(cell: str) -> int | None:
    """The whole number in a cell, or None.

    A frame is a whole number, so 1,200 and 1.200 can only be twelve hundred. 12.000 could be
    either.
    """
    cell = unicodedata.normalize("NFKC", cell).lstrip("'+")
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}([,. '’]\d{3}){1,2}", cell)
    if is_grouped and not re.fullmatch(r"\d+\.000", cell):
        return int(re.sub(r"\D", "", cell))
    match = re.fullmatch(r"(\d{1,9})([.,]0{0,2})?", cell)
    return int(match[1]) if match else None


def _frame(cell: str, which: str, place: str) -> int:
    frame = _whole_number(cell)
    if frame is None:
        raise InputError(
            f'{place}: the {which} frame is "{cell[:40]}". Give a plain whole number, such as 1200.'
        )
    return frame
