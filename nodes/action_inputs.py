"""Inputs that hold actions or a scene, or else name a file of them in ComfyUI's own folders."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..anygamerenderer.errors import InputError
from ..anygamerenderer.gameplay.actions.reading import ACTIONS_TEXT, names_a_file, parse_actions
from ..anygamerenderer.gameplay.actions.sequence import Actions
from ..anygamerenderer.gameplay.dataset.clips import annotated, annotation_beside
from ..anygamerenderer.gameplay.world.scene import Scene, load_scene, parse_scene
from ..anygamerenderer.parsing import read_text
from ..anygamerenderer.progress import log_warning
from .recordings import resolve
from .validation import QUEUEING_BYTES

_FOLDER_AND_FILE = re.compile(r"[^/\\]+[/\\][^/\\]+\.\w+(?=( \[\w+\])?$)")
"""The last folder and the file in a name, before any mark of ComfyUI's such as ` [input]`."""


def _files(text: str) -> list[Path]:
    """List the file that `text` names, and then its dataset's annotation.csv if there is one."""
    name = text.strip()
    files = [resolve(name)]
    if annotation_beside(files[0]):
        with suppress(InputError):  # it lies outside ComfyUI's folders
            files.append(resolve(_FOLDER_AND_FILE.sub("annotation.csv", name)))
    return files


def read_actions(
    text: str, fps: float = 0, clip: int = 0, warn: Callable[[str], None] = log_warning
) -> Actions:
    """Read the actions that `text` holds or names. `clip` picks one of a dataset's rows for that file."""
    if not names_a_file(text):
        return annotated(parse_actions(text, "actions", fps or None), "", None, clip)
    path, *annotations = _files(text)
    actions = parse_actions(read_text(path, ACTIONS_TEXT, warn), text.strip(), fps or None)
    return annotated(actions, path.stem, annotations[0] if annotations else None, clip, warn)


def read_scene(text: str, warn: Callable[[str], None] = lambda _: None) -> Scene | None:
    """Read the scene that `text` holds or names. An empty text gives None."""
    if names_a_file(text):
        return load_scene(resolve(text.strip()), warn)
    return parse_scene(text, "custom_scene", warn) if text.strip() else None


def check_if_short(text: str | None, read: Callable[[str], object]) -> None:
    """Check an input on queueing. A linked one, which is None, and a long one are checked when the node runs."""
    if text is None:
        return
    size = sum(path.stat().st_size for path in _files(text)) if names_a_file(text) else len(text)
    if size <= QUEUEING_BYTES:
        read(text)


def stamps(*texts: str | None) -> list[tuple[int, int]]:
    """Make a fingerprint of the files that `texts` name. A linked text is None, and ComfyUI watches its source."""
    paths = [path for text in texts if text and names_a_file(text) for path in _files(text)]
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, paths)]
