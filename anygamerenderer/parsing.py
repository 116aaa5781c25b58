"""Reading text and JSON as editors and chat assistants leave them."""

import json
import re
from pathlib import Path
from typing import Any

from .errors import InputError

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32

_FENCE = re.compile(r"\A\s*```[^\n{]*|```\s*\Z")
# A string, so that what it holds is passed over; a bracket; or a comma just before a closing bracket.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|[\[\]{}]|,(?=\s*[\]}])', re.DOTALL)


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name}: larger than the limit of 1 MB for a spec or caption. Is it the right file?"
        )


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark, with every line ending as a line feed."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    check_size(len(data), str(path))
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path}: byte {error.start} is not UTF-8 or UTF-16 text. Save it as UTF-8."
        ) from error
    return re.sub(r"\r\n?", "\n", text)


def parse_json(text: str, name: str) -> Any:
    """JSON, forgiving a Markdown fence and trailing commas. They become spaces, so positions in errors hold."""
    check_size(len(text.encode(errors="replace")), name)
    depth = 0

    def forgive(match: re.Match[str]) -> str:
        nonlocal depth
        token = match[0]
        depth += (token in "[{") - (token in "]}")
        if depth > MAX_DEPTH:
            raise InputError(
                f"{name}: nested more than {MAX_DEPTH} deep. A spec needs three levels."
            )
        return " " if token == "," else token

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found and found[key] != value:
                raise InputError(
                    f'{name}: "{key}" is given twice, with different values. Keep one.'
                )
            found[key] = value
        return found

    text = _FENCE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text.removeprefix("\ufeff"))
    if not text.strip():
        raise InputError(f"{name}: is empty. `agr caption --template` prints a spec to start from.")
    try:
        return json.loads(
            _TOKEN.sub(forgive, text), object_pairs_hook=without_repeats, parse_int=_integer
        )
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}: broken JSON at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}. "
            "Check the quotes, commas and brackets there."
        ) from error


def _integer(digits: str) -> int | float:
    """A 64-bit seed stays exact. Python refuses to convert thousands of digits to an int."""
    return int(digits) if len(digits) <= 20 else float(digits)
