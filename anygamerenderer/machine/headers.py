"""Whether weights are whole, from their headers alone."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open


def fault_of(path: Path) -> str | None:
    """The header gives every tensor's place, and so the length that the file must have."""
    try:
        with safe_open(str(path), framework="numpy") as file:
            return None if file.keys() else "holds no tensors"
    except SafetensorError:
        with path.open("rb") as data:
            start = data.read(9)
        if not start or start[8:] == b"{":
            return f"is not whole (it has {path.stat().st_size:,} bytes)"
        return "is not a safetensors file (a web page or a Git LFS pointer, perhaps)"
    except OSError as error:
        return f"cannot be read ({error})"


def network_fault(folder: Path) -> str | None:
    """Of one network in diffusers' layout, which may be in shards."""
    if not (folder / "config.json").is_file():
        return "has no config.json"
    shards = {path.name for path in folder.glob("*.safetensors")}
    for index in folder.glob("*.safetensors.index.json"):
        try:
            shards |= set(json.loads(index.read_bytes())["weight_map"].values())
        except (OSError, ValueError, KeyError, TypeError):
            return f"has a damaged {index.name}"
    for name in sorted(shards):
        if fault := fault_of(folder / name) if (folder / name).is_file() else "is missing":
            return f"{name} {fault}"
    return None if shards else "has no .safetensors file"


def describe_size(size: float) -> str:
    """In decimal units, as the hub gives them."""
    unit, scale = next(((u, s) for u, s in (("GB", 1e9), ("MB", 1e6)) if size >= s), ("kB", 1e3))
    return f"{size / scale:,.1f} {unit}"
