"""What a detector saw in a render, and its JSON form: ComfyUI's BOUNDING_BOX, with a list for each frame."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ...errors import InputError
from ...progress import Progress
from ...video.blockout import Blockout

MAX_FILE_BYTES = 256 * 1024 * 1024
MAX_BOXES = 2000
"""In one frame."""
_EXAMPLE = '{"x": 10, "y": 20, "width": 30, "height": 40}'


class Detection(NamedTuple):
    """In the render's own pixels."""

    x: float
    y: float
    width: float
    height: float
    score: float = 1.0
    label: str = ""

    @property
    def box(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.x + self.width, self.y + self.height


Detections = list[list[Detection]]


class BoxSource(Protocol):
    """Where a render's boxes come from."""

    @property
    def name(self) -> str: ...

    def detect(self, clip: Blockout, phrases: Sequence[str], progress: Progress) -> Detections:
        """A list for each frame."""


@dataclass(frozen=True)
class GivenBoxes:
    """What some other detector found."""

    name: str
    frames: Detections

    def detect(self, clip: Blockout, phrases: Sequence[str], progress: Progress) -> Detections:
        if len(self.frames) != clip.frame_count:
            raise InputError(
                f"{self.name}: has boxes for {len(self.frames)} frames, and {clip.source.name} has {clip.frame_count} "
                "at 24 fps. Give a list for every frame, an empty one where nothing was found."
            )
        boxes = [detection.box for frame in self.frames for detection in frame]
        if boxes and all(right <= 1.5 and bottom <= 1.5 for _, _, right, bottom in boxes):
            raise InputError(
                f"{self.name}: its boxes are shares of the picture. Give them in the render's pixels."
            )
        if outside := sum(box[0] >= clip.size.width or box[1] >= clip.size.height for box in boxes):
            progress.warn(
                f"{self.name}: {outside} boxes lie outside the render's {clip.size}. Are they in its pixels?"
            )
        return self.frames


def read_detections(path: Path) -> GivenBoxes:
    return GivenBoxes(str(path), parse_detections(read_boxes_json(path), str(path)))


def read_boxes_json(path: Path) -> Any:
    """Programs write these files, which are far over a spec's limit, so they are strict JSON."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path}: is over the limit of 256 MB for a file of boxes. Is it the right file?"
            )
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}: broken JSON at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}. "
            "Write the file again."
        ) from error
    except (UnicodeError, RecursionError) as error:
        raise InputError(
            f"{path}: is not a JSON file of boxes, in UTF-8 or UTF-16. Is it the right file?"
        ) from error


def parse_detections(frames: Any, name: str) -> Detections:
    if not isinstance(frames, list | tuple) or not all(
        isinstance(frame, list | tuple | None) for frame in frames
    ):
        raise InputError(
            f"{name}: must be a list that holds a list of boxes for each frame: [[{_EXAMPLE}], [], ...]."
        )
    if crowded := [index for index, frame in enumerate(frames) if len(frame or ()) > MAX_BOXES]:
        raise InputError(
            f"{name}: frame {crowded[0]} has over {MAX_BOXES} boxes. Raise that detector's threshold."
        )
    return [
        [
            _parse_box(box, f"{name}: frame {index}, box {number}")
            for number, box in enumerate(frame or ())
        ]
        for index, frame in enumerate(frames)
    ]


def _parse_box(box: Any, where: str) -> Detection:
    if not isinstance(box, Mapping):
        raise InputError(f"{where}: must be an object, such as {_EXAMPLE}.")
    fields = {"score": 1.0} | {
        str(key).strip().lower(): value for key, value in box.items() if value is not None
    }
    numbers = []
    for key in Detection._fields[:5]:
        if key not in fields:
            raise InputError(f'{where}: has no "{key}". A box is written {_EXAMPLE}.')
        try:
            number = math.nan if isinstance(fields[key], bool) else float(fields[key])
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number) or (number < 0 and key in ("width", "height")):
            wanted = "a number, 0 or more" if key in ("width", "height") else "a number"
            raise InputError(f'{where}: "{key}" is {str(fields[key])[:40]}. Give {wanted}.')
        numbers.append(number)
    x, y, width, height, score = numbers
    label = "".join(filter(str.isprintable, " ".join(str(fields.get("label", "")).split())))
    return Detection(x, y, width, height, score, label)


def as_bounding_boxes(frames: Sequence[Sequence[Detection]]) -> list[list[dict[str, Any]]]:
    return [[detection._asdict() for detection in frame] for frame in frames]


def detections_json(frames: Sequence[Sequence[Detection]]) -> str:
    """A line for each frame."""
    return (
        "[\n"
        + ",\n".join(json.dumps(frame, ensure_ascii=False) for frame in as_bounding_boxes(frames))
        + "\n]\n"
    )
