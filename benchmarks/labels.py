"""The labels of real recordings. `footage/` has ours, which say where each recording is published."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ValidationError
from typer import Option

from anygamerenderer.conform.plan import PlanBox
from anygamerenderer.errors import InputError

LabelFiles = Annotated[
    list[Path] | None, Option(help="A JSON file of labelled clips. Can be repeated.")
]
Folders = Annotated[
    list[Path] | None, Option(help="A folder that holds labelled clips. Can be repeated.")
]


class Clip(BaseModel):
    file: Path
    cuts: list[float]
    """Seconds from the file's start."""
    doubtful_cuts: list[float] = []
    """Counted neither as missed nor as false."""
    start: float = 0
    duration: float = 0
    boxes: dict[int, PlanBox | None] = {}
    """The player's, by the frame of that span at 24 fps. None is a frame that does not show the player."""
    click: tuple[int, int, int] = (0, 0, 0)
    """Where a user would click on the player: x, y and one of those frames."""


class Labels(BaseModel):
    clips: list[Clip]


def labelled_clips(labels: Path, folders: Sequence[Path]) -> list[Clip]:
    """The clips of a label file, each with the path at which one of the folders holds it."""
    try:
        clips = Labels.model_validate_json(labels.read_bytes()).clips
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{labels}: is no label file. {where}: {first['msg']}.") from error
    for clip in clips:
        held = [folder / clip.file for folder in folders if (folder / clip.file).is_file()]
        if not held:
            raise InputError(
                f"{labels}: {clip.file} is in none of the folders. Give its folder with --clips."
            )
        clip.file = held[0]
    return clips
