"""Writing files so that nothing is lost: no half-written output, no overwritten input."""

import hashlib
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from .errors import InputError, OutputInUseError, RenderError

SCRATCH_FILES = ".agr-*.part"


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is one of the inputs."""
    if path.is_dir():
        raise InputError(f"{path}: the output is a folder. Give a file name.")
    check_not_an_input(path, inputs)
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(
            f"{path}: {folder} is not a folder that you can write to. Choose another place."
        )


def check_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(
            f"{path}: the output is also an input, which would be lost. Choose another name."
        )


@contextmanager
def appear_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its name only if the block succeeds."""
    scratch = path.with_name(SCRATCH_FILES.replace("*", uuid.uuid4().hex[:12]))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _lock_file(scratch).open("xb") as lock:
                with suppress(OSError):  # a disk that has no locks
                    _lock(lock)
                yield scratch
                # Without this, a power cut could leave the name on an empty file.
                with scratch.open("r+b") as file:
                    os.fsync(file.fileno())
                _move_into_place(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)
            _lock_file(scratch).unlink(missing_ok=True)
    except OSError as error:
        raise RenderError(
            f"{path}: could not be written ({error.strerror or error}). Check the folder and its free space."
        ) from error


def _move_into_place(scratch: Path, path: Path) -> None:
    """Rename the finished scratch file to `path`.

    Windows does not replace a file that a player has open. The work then takes the next free name.
    """
    try:
        scratch.replace(path)
    except PermissionError as error:
        others = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
        kept = next(other for other in others if not os.path.lexists(other))
        scratch.rename(kept)
        raise OutputInUseError(
            f"{path}: could not be replaced ({error.strerror or error}), probably because another program has it "
            f"open. The new file is whole, and is kept as {kept}.",
            kept,
        ) from error


def clear_abandoned(folder: Path) -> None:
    """Remove the scratch files of processes that were killed. A living one holds its lock."""
    for path in list(folder.glob(SCRATCH_FILES)):
        with suppress(OSError):
            with suppress(FileNotFoundError), _lock_file(path).open("r+b") as lock:
                _lock(lock)
            _lock_file(path).unlink(missing_ok=True)
            path.unlink()


def _lock_file(scratch: Path) -> Path:
    """The file that is locked while `scratch` is being written.

    It is a separate file, because on an SMB share a lock on the scratch file would stop its writer.
    """
    return scratch.with_name(f"{scratch.stem.removesuffix('.claim')}.claim{scratch.suffix}")


def _lock(file: IO[bytes]) -> None:
    """Lock `file` until it is closed. Windows needs no lock: there, an open file cannot be removed."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def cache_folder(name: str) -> Path:
    """The folder `name` in the user's cache for this project. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "anygamerenderer", name)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a file that appears only when it is whole."""
    with appear_whole(path) as scratch:
        scratch.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file that appears only when it is whole."""
    write_bytes(path, text.encode())


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**24):
            digest.update(block)
    return digest.hexdigest()
