"""Which detector to use, and finding its files. It imports torch only to open one."""

import re
from functools import lru_cache
from pathlib import Path

from ...errors import InputError, RenderError
from .detections import BoxSource

DEFAULT_DETECTOR = "google/owlv2-base-patch16-ensemble"
THRESHOLDS = {"owlv2": 0.2, "owlvit": 0.1}
"""The kinds that can be run, by their name in transformers, and the least confidence at which a box counts."""


def is_hub_id(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) is not None


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 < threshold <= 1:
        raise InputError(
            f"threshold is {threshold:g}. Give a confidence above 0 and up to 1, such as 0.2."
        )


@lru_cache(maxsize=1)
def open_detector(name: str = DEFAULT_DETECTOR, threshold: float | None = None) -> BoxSource:
    """`name` is a folder or a hub id. The last one stays loaded, for the next job of a batch."""
    check_threshold(threshold)
    folder = detector_folder(name)

    from .detector import Detector

    return Detector(folder, name, threshold)


def detector_folder(name: str) -> Path:
    """A folder as it is, or the downloaded copy of a hub id."""
    folder = Path(name).expanduser()
    if name.strip() and folder.is_dir():
        return folder
    if (
        not is_hub_id(name) or folder.parent.is_dir()
    ):  # a mistyped folder is not looked for on the hub
        raise InputError(
            f'detector "{name}" is not a folder, or a hub id such as {DEFAULT_DETECTOR}.'
        )
    return download_detector(name)


def download_detector(repository: str) -> Path:
    """A whole copy in the hub's cache is used without a connection."""
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(repository, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        )
    except (
        Exception
    ) as error:  # the hub's client raises its HTTP library's errors as well as its own
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise RenderError(
            f'detector "{repository}" is not a folder here, and could not be downloaded ({cause}). Check the name and '
            "the connection, give the folder of a downloaded copy, or bring boxes from another detector."
        ) from error
