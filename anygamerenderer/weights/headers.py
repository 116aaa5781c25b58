"""Reading a safetensors file's header, and judging from it whether the file is whole. No torch.

safetensors' own reader maps the whole file. Windows charges that against its memory and page file, and can refuse
a file of 21 GB that is perfectly whole. So the header is fetched by a plain read.
"""

import json
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError

UNREADABLE_REMEDY = (
    "It may well be whole, so do not download it again. Check its permissions, close the programs that use it or "
    "much memory, and on Windows enlarge the page file."
)
LENGTH_BYTES = 8
"""The file opens with its header's length."""
_LONGEST_HEADER = 100_000_000


class BrokenFileError(ValueError):
    """What is wrong with a file that could be read, as words that follow its name."""


class Fault(NamedTuple):
    """Why weights cannot be used."""

    text: str
    """The words that follow the name of their file or folder."""
    is_unreadable: bool = False
    """The system would not read them, so they may well be whole."""


class TensorEntry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    start: int
    """The tensor's offset from the start of the file, in bytes."""
    size: int


def read_header(path: Path) -> dict[str, TensorEntry]:
    """Read each tensor's entry, and check that the file has the length that they add up to."""
    size = path.stat().st_size
    cut_short = BrokenFileError(f"is not whole (it has {size:,} bytes)")
    with path.open("rb") as file:
        length = int.from_bytes(file.read(LENGTH_BYTES), "little")
        opening = file.read(1)
        if size and (opening != b"{" or not 0 < length <= _LONGEST_HEADER):
            raise BrokenFileError(
                "is not a safetensors file (a web page or a Git LFS pointer, perhaps)"
            )
        if size < LENGTH_BYTES + length:
            raise cut_short
        text = opening + file.read(length - 1)
    data_start = LENGTH_BYTES + length
    entries = {}
    try:
        for name, entry in json.loads(text).items():
            if name != "__metadata__":
                start, stop = entry["data_offsets"]
                entries[name] = TensorEntry(
                    entry["dtype"], tuple(entry["shape"]), data_start + start, stop - start
                )
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BrokenFileError("has a damaged header") from error
    if size != data_start + sum(entry.size for entry in entries.values()):
        raise cut_short
    return entries


def read_metadata(path: Path) -> dict[str, str]:
    """Read the texts that a file holds beside its tensors. `read_header` must have accepted it."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(LENGTH_BYTES), "little")
        return json.loads(file.read(length)).get("__metadata__") or {}


def damage_of(path: Path) -> str | None:
    """Say what is wrong with a file's contents. One that cannot be read raises `OSError`: it may well be whole."""
    try:
        return None if read_header(path) else "holds no tensors"
    except BrokenFileError as error:
        return str(error)


def find_file_fault(path: Path) -> Fault | None:
    """Find out whether a file is damaged, or cannot be read."""
    try:
        damage = damage_of(path)
    except OSError as error:
        return Fault(_cannot_be_read(error), is_unreadable=True)
    return Fault(damage) if damage else None


def find_network_fault(folder: Path) -> Fault | None:
    """Find the first fault of one network in diffusers' layout, which may be in shards."""
    if not (folder / "config.json").is_file():
        return Fault("has no config.json")
    shards = {path.name for path in folder.glob("*.safetensors")}
    for index in folder.glob("*.safetensors.index.json"):
        try:
            shards |= set(json.loads(index.read_bytes())["weight_map"].values())
        except OSError as error:
            return Fault(f"{index.name} {_cannot_be_read(error)}", is_unreadable=True)
        except (ValueError, KeyError, TypeError):
            return Fault(f"has a damaged {index.name}")
    for name in sorted(shards):
        if not (folder / name).is_file():
            return Fault(f"{name} is missing")
        if fault := find_file_fault(folder / name):
            return Fault(f"{name} {fault.text}", fault.is_unreadable)
    return None if shards else Fault("has no .safetensors file")


def is_refused_by_system(error: BaseException | None) -> bool:
    """Whether the system would not open or map a file that is there. Loaders wrap that in errors of their own."""
    if error is None or isinstance(error, FileNotFoundError):
        return False
    # safetensors gives the system's code only in its text.
    from_system = isinstance(error, OSError) and (
        error.errno is not None or "(os error " in str(error)
    )
    return from_system or is_refused_by_system(error.__cause__ or error.__context__)


def unreadable(path: Path, error: Exception) -> InputError:
    """Make the error for a file that the system would not read."""
    return InputError(f"{path}: {_cannot_be_read(error)}. {UNREADABLE_REMEDY}")


def _cannot_be_read(error: Exception) -> str:
    return f"cannot be read ({getattr(error, 'strerror', None) or error})"


def describe_size(size: float) -> str:
    """Describe a number of bytes in decimal units, as the hub does."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:,.1f} kB"
