"""Actions from a file or a text, in any of the three forms."""

import json
import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...parsing import MAX_BYTES, parse_json
from .action_list import from_action_list
from .metadata import from_metadata
from .script import parse_script
from .sequence import Actions

MAX_FILE_BYTES = 2**29  # a million entries of metadata, indented


def read_file(path: Path, fallback: str | None = None) -> str:
    """UTF-8 or UTF-16, or failing that the `fallback` encoding."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB. Is it the right file?"
            )
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if fallback is None:
            raise InputError(
                f"{path}: byte {error.start} is not UTF-8 or UTF-16 text. Save it as UTF-8."
            ) from error
        return data.decode(fallback, errors="replace")


def read_json(text: str, name: str) -> Any:
    """Strict JSON of any size; a small text is forgiven what a spec is."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs) and (
            key := next((key for key, value in pairs if found[key] != value), None)
        ):
            raise InputError(f'{name}: "{key}" is given twice, with different values. Keep one.')
        return found

    if not text.strip():
        raise InputError(f"{name}: is empty.")
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        if len(text) <= MAX_BYTES // 4:
            return parse_json(text, name)
        raise InputError(
            f"{name}: broken JSON ({error}). It may be truncated: copy it again."
        ) from error


def parse_actions(text: str, name: str = "actions", fps: float | None = None) -> Actions:
    """GF-Minecraft metadata, an action list or a script. `fps` is the rate of the first two."""
    text = re.sub(r"(?m)^[ \t]*(#|//)[^\r\n]*", "", text.removeprefix("\ufeff"))
    if not re.match(r"\s*(```\w*\s*)?[\[{]", text):
        return parse_script(text, name)
    data = read_json(text, name)
    actions = from_action_list(data, name) if isinstance(data, list) else from_metadata(data, name)
    return actions if fps is None else actions.at_rate(fps)


def load_actions(path: Path, fps: float | None = None) -> Actions:
    return parse_actions(read_file(path), str(path), fps)


def names_a_file(text: str) -> bool:
    """Whether a text that may be either is a file's name, and not actions or a scene."""
    return bool(re.fullmatch(r"[^\n#;{\"]*\.(json|txt)( \[\w+\])?", text.strip(), re.IGNORECASE))
