"""Inputs that hold actions or a scene, or else name a file of them in ComfyUI's own folders."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..anygamerenderer.errors import InputError
from ..anygamerenderer.gameplay.actions.reading import names_a_file, parse_actions, read_file
from ..anygamerenderer.gameplay.actions.sequence import Actions
from ..anygamerenderer.gameplay.dataset.clips import annotated, annotation_beside
from ..anygamerenderer.gameplay.world.scene import Scene, load_scene, parse_scene
from .recordings import resolve


def _files(text: str) -> list[Path]:
    """The one that is named, then its dataset's annotation.csv if there is one."""
    path = resolve(text.strip())
    if annotation_beside(path):
        with suppress(InputError):  # it lies outside ComfyUI's folders
            return [
                path,
                resolve(
                    re.sub(
                        r"[^/\\]+[/\\][^/\\]+\.\w+(?=( \[\w+\])?$)", "annotation.csv", text.strip()
                    )
                ),
            ]
    return [path]


def read_actions(text: str, fps: float = 0, clip: int = 0) -> Actions:
    if not names_a_file(text):
        return annotated(parse_actions(text, "actions", fps or None), "", None, clip)
    path, *table = _files(text)
    return annotated(
        parse_actions(read_file(path), text.strip(), fps or None),
        path.stem,
        next(iter(table), None),
        clip,
    )


def read_scene(text: str, warn: Callable[[str], None] = lambda _: None) -> Scene | None:
    if names_a_file(text):
        return load_scene(resolve(text.strip()), warn)
    return parse_scene(text, "custom_scene", warn) if text.strip() else None


def stamps(*texts: str | None) -> list[tuple[int, int]]:
    """Changes when a file that is named does. A linked text is None, and ComfyUI watches its source."""
    paths = [path for text in texts if text and names_a_file(text) for path in _files(text)]
    return [((status := path.stat()).st_size, status.st_mtime_ns) for path in paths]
