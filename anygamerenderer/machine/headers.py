"""Whether weights are whole, from their headers alone."""

import json
from pathlib import Path

from ..render.header import UNREADABLE, BrokenFileError, read_header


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
