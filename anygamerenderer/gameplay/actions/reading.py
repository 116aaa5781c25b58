"""Actions from a file or a text, in any of the three forms."""

import re
from collections.abc import Callable
from pathlib import Path

from ...parsing import TextFormat, parse_json, read_text
from ...progress import log_warning
from .action_list import from_action_list
from .metadata import from_metadata
from .script import parse_script
from .sequence import Actions

MAX_FILE_BYTES = 2**29  # a million entries of metadata, indented
ACTIONS_TEXT = TextFormat("actions", MAX_FILE_BYTES, bulk=True)


def parse_actions(text: str, name: str = "actions", fps: float | None = None) -> Actions:
    """Parse GF-Minecraft metadata, an action list or a script. `fps` is the rate of the first two."""
    text = re.sub(r"(?m)^[ \t]*(#|//)[^\r\n]*", "", text.removeprefix("\ufeff"))
    if not re.match(r"\s*(```\w*\s*)?[\[{]", text):
        return parse_script(text, name)
    data = parse_json(text, name, ACTIONS_TEXT)
    actions = from_action_list(data, name) if isinstance(data, list) else from_metadata(data, name)
    return actions if fps is None else actions.at_rate(fps)


def load_actions(
    path: Path, fps: float | None = None, warn: Callable[[str], None] = log_warning
) -> Actions:
    return parse_actions(read_text(path, ACTIONS_TEXT, warn), str(path), fps)


def names_a_file(text: str) -> bool:
    """Whether a text that may be either is a file's name, and not actions or a scene."""
    return bool(re.fullmatch(r"[^\n#;{\"]*\.(json|txt)( \[\w+\])?", text.strip(), re.IGNORECASE))
