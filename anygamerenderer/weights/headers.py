"""A safetensors file's header, by a plain read. No torch.

safetensors' own reader maps the whole file. Windows charges that against its memory and page file, and can refuse
a file of 21 GB that is perfectly whole.

Whether weights are whole, from their headers alone.
"""

import json
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError

UNREADABLE = "cannot be read"
UNREADABLE_REMEDY = (
    "It may well be whole, so do not download it again. Check its permissions, close the programs that use it or "
    "much memory, and on Windows enlarge the page file."
)
LENGTH_BYTES = 8
"""The file opens with its header's length."""
_LONGEST_HEADER = 100_000_000


class BrokenFileError(ValueError):
    """What is wrong with a file that could be read, as words that follow its name."""


class TensorEntry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    start: int
    """In bytes from the start of the file."""
    size: int


def read_header(path: Path) -> dict[str, TensorEntry]:
    """The header gives every tensor's place, and so the length that the file must have, which is checked."""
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
    return InputError(
        f"{path}: {UNREADABLE} ({getattr(error, 'strerror', None) or error}). {UNREADABLE_REMEDY}"
    )


def damage_of(path: Path) -> str | None:
    """What is wrong with a file's contents. One that cannot be read raises `OSError`: it may well be whole."""
    try:
        return None if read_header(path) else "holds no tensors"
    except BrokenFileError as error:
        return str(error)


def fault_of(path: Path) -> str | None:
    """Its damage, or that it cannot be read."""
    try:
        return damage_of(path)
    except OSError as error:
        return f"{UNREADABLE} ({error.strerror or error})"


def network_fault(folder: Path) -> str | None:
    """Of one network in diffusers' layout, which may be in shards."""
    if not (folder / "config.json").is_file():
        return "has no config.json"
    shards = {path.name for path in folder.glob("*.safetensors")}
    for index in folder.glob("*.safetensors.index.json"):
        try:
            shards |= set(json.loads(index.read_bytes())["weight_map"].values())
        except OSError as error:
            return f"{index.name} {UNREADABLE} ({error.strerror or error})"
        except (ValueError, KeyError, TypeError):
            return f"has a damaged {index.name}"
    for name in sorted(shards):
        if fault := fault_of(folder / name) if (folder / name).is_file() else "is missing":
            return f"{name} {fault}"
    return None if shards else "has no .safetensors file"


def describe_size(size: float) -> str:
    """In decimal units, as the hub gives them."""
    unit, scale = next(((u, s) for u, s in (("GB", 1e9), ("MB", 1e6)) if size >= s), ("kB", 1e3))
    return f"{size / scale:,.1f} {unit}"
