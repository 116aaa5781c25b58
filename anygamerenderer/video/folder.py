"""A folder of numbered pictures, as engines dump them."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ..errors import InputError
from .canvas import check_source_size
from .source import PictureSequence

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tga", ".tif", ".tiff")


def open_folder(folder: Path, fps: float) -> PictureSequence:
    """Open a folder of numbered pictures as a source at `fps`.

    Every picture's header is read at once, so that a bad one is found before any model runs.
    """
    paths = numbered_pictures(folder)
    first = _header_size(paths[0])
    check_source_size(*first, str(paths[0]))
    for path in paths[1:]:
        if (size := _header_size(path)) != first:
            raise InputError(
                f"{path}: is {size[0]}x{size[1]}, but {paths[0].name} is {first[0]}x{first[1]}. "
                "All pictures of a clip must have one size."
            )
    return PictureSequence(str(folder), len(paths), fps, lambda index: _load(paths[index]))


def picture_runs(folder: Path) -> dict[str, list[tuple[int, Path]]]:
    """Pictures and their numbers, grouped by names that differ only in their last number."""
    runs: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    try:
        paths = list(folder.iterdir())
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be read ({error.strerror}). Check its permissions."
        ) from error
    for path in paths:
        match = re.fullmatch(r"(.*?)(\d+)(\D*)", path.stem)
        if match and path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            runs[f"{match[1]}#{match[3]}{path.suffix}".lower()].append((int(match[2]), path))
    return runs


def numbered_pictures(folder: Path) -> list[Path]:
    """The folder's longest sequence of pictures, in number order."""
    runs = picture_runs(folder)
    if not runs:
        raise InputError(
            f"{folder}: has no numbered pictures, such as 0001.png. Use {', '.join(SUFFIXES)}."
        )
    longest, *others = sorted(runs, key=lambda pattern: (-len(runs[pattern]), pattern))
    if others and 2 * len(runs[others[0]]) > len(runs[longest]):
        raise InputError(
            f"{folder}: holds two sequences, {longest} and {others[0]}. Move one to another folder."
        )
    run = sorted(runs[longest])
    for (number, path), (following, next_path) in pairwise(run):
        if following == number:
            raise InputError(
                f"{folder}: {path.name} and {next_path.name} have the same number. Remove one."
            )
        if following > number + 1:
            gap = f"{number + 1}" if following == number + 2 else f"{number + 1} to {following - 1}"
            raise InputError(
                f"{folder}: number {gap} is missing between {path.name} and {next_path.name}. "
                "Add what is missing, or renumber the pictures."
            )
    return [path for _, path in run]


def _header_size(path: Path) -> tuple[int, int]:
    try:
        with Image.open(path) as picture:
            return picture.size
    except (OSError, Image.DecompressionBombError) as error:
        raise _unreadable(path, error) from error


def _load(path: Path) -> Image.Image:
    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError) as error:  # Pillow reports a broken PNG chunk as a SyntaxError
        raise _unreadable(path, error) from error
    # Pillow's own conversion would clip 16-bit grey to white.
    if picture.mode.startswith("I"):
        return Image.fromarray((np.asarray(picture) / 257).round().astype(np.uint8))
    return picture


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: is not a picture that can be read ({error}). Export it again.")
