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
_OWN_FOLDERS = ("clipspace", "pasted", "3d")  # the page's


def offer_example() -> None:
    """Put the bundled blockouts in the input folder, where the page can list and play them."""
    try:
        for example in examples.BLOCKOUTS:
            if not (path := Path(folder_paths.get_input_directory(), example.name)).exists():
                write_bytes(path, example.read_bytes())
    except AGRError as error:
        Progress().warn(f"The example is not available: {error}")


def recordings() -> list[str]:
    """The videos, then the folders that hold numbered pictures."""
    videos = []
    folders = []
    for path in sorted(Path(folder_paths.get_input_directory()).glob("*")):
        with suppress(InputError, OSError):  # one that cannot be read must not hide the rest
            if path.is_dir() and path.name not in _OWN_FOLDERS and picture_runs(path):
                folders.append(f"{path.name}/")
            elif path.is_file() and path.suffix.lower() in _SUFFIXES:
                videos.append(path.name)
    return videos + folders


def resolve(file: str) -> Path:
    if not file.strip() or not folder_paths.exists_annotated_filepath(
        file
    ):  # nor does a path that leads outside
        raise InputError(
            f"{file}: is not in ComfyUI's input folder. Upload it, or choose another file."
        )
    return Path(folder_paths.get_annotated_filepath(file))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    pictures = numbered_pictures(path)
    if link := next(
        (picture for picture in pictures if not picture.resolve().is_relative_to(path.resolve())),
        None,
    ):
        raise InputError(
            f"{path.name}/{link.name}: is a link that leaves its folder. Copy the picture there."
        )
    return pictures


def stamp(file: str) -> int:
    """Changes when the recording does."""
    return hash(
        tuple(
            (path.name, (status := path.stat()).st_size, status.st_mtime_ns)
            for path in _files(resolve(file))
        )
    )


def open_recording(file: str, fps: float = FPS) -> Source:
    path = resolve(file)
    _files(path)
    return open_folder(path, fps) if path.is_dir() else VideoFile(path, file)
