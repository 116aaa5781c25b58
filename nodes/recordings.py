"""The recordings in ComfyUI's input folder. Nothing outside ComfyUI's own folders is ever read."""

from contextlib import suppress
from pathlib import Path

import folder_paths

from ..anygamerenderer import examples
from ..anygamerenderer.errors import AGRError, InputError
from ..anygamerenderer.files import write_bytes
from ..anygamerenderer.geometry import FPS
from ..anygamerenderer.progress import Progress
from ..anygamerenderer.video.file import VideoFile
from ..anygamerenderer.video.folder import numbered_pictures, open_folder, picture_runs
from ..anygamerenderer.video.source import Source

_SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".ts",
    ".m2ts",
    ".flv",
    ".wmv",
    ".gif",
)
_PAGE_FOLDERS = ("clipspace", "pasted", "3d")
"""The folders in which ComfyUI's page keeps files of its own."""


def offer_example() -> None:
    """Put the bundled blockouts in the input folder, where the page can list and play them."""
    try:
        for example in examples.BLOCKOUTS:
            path = Path(folder_paths.get_input_directory(), example.name)
            if not path.exists():
                write_bytes(path, example.read_bytes())
    except AGRError as error:
        Progress().warn(f"The example is not available: {error}")


def recordings() -> list[str]:
    """List the videos, then the folders that hold numbered pictures."""
    videos = []
    folders = []
    for path in sorted(Path(folder_paths.get_input_directory()).glob("*")):
        with suppress(InputError, OSError):  # one that cannot be read must not hide the rest
            if path.is_dir() and path.name not in _PAGE_FOLDERS and picture_runs(path):
                folders.append(f"{path.name}/")
            elif path.is_file() and path.suffix.lower() in _SUFFIXES:
                videos.append(path.name)
    return videos + folders


def resolve(file: str) -> Path:
    """Find the file that an input names. To ComfyUI, a path that leads outside its folders does not exist."""
    if not file.strip() or not folder_paths.exists_annotated_filepath(file):
        raise InputError(
            f"{file}: is not in ComfyUI's input folder. Upload it, or choose another file."
        )
    return Path(folder_paths.get_annotated_filepath(file))


def _checked_files(path: Path) -> list[Path]:
    """List a recording's files, and refuse a picture that is a link out of its folder."""
    if not path.is_dir():
        return [path]
    pictures = numbered_pictures(path)
    for picture in pictures:
        if not picture.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"{path.name}/{picture.name}: is a link that leaves its folder. Copy the picture there."
            )
    return pictures


def stamp(file: str) -> int:
    """Make a fingerprint that changes when the recording does."""
    stamps = []
    for path in _checked_files(resolve(file)):
        status = path.stat()
        stamps.append((path.name, status.st_size, status.st_mtime_ns))
    return hash(tuple(stamps))


def open_recording(file: str, fps: float = FPS) -> Source:
    path = resolve(file)
    _checked_files(path)
    return open_folder(path, fps) if path.is_dir() else VideoFile(path, file)
