"""The scene format, version 1. Units are metres, seconds and degrees, with the axes of `scene.py`."""

import difflib
import json
import re
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from ...errors import InputError
from ...parsing import MAX_BYTES, parse_json, read_text
from ...prompt.spec import MAX_SUBJECTS, Color, Phrase, Shape, Subject, _Lenient, _one_of
from ...video.blockout import MAX_SECONDS

SCENE_VERSION = 1

Number = Annotated[float, Field(ge=-1e6, le=1e6, allow_inf_nan=False)]
Length = Annotated[float, Field(ge=1e-3, le=1e4)]
Position = tuple[Number, Number, Number]
Extent = tuple[Length, Length, Length]
Rows = list[tuple[Number, ...]]
Fov = Annotated[float, Field(ge=5, le=150)]
AShape = Annotated[Shape, _one_of(get_args(Shape))]
AColor = Annotated[Color, _one_of(get_args(Color))]
PERSON: Extent = (0.6, 1.8, 0.6)


def _rows(*forms: str) -> AfterValidator:
    def check(rows: list[tuple[float, ...]]) -> list[tuple[float, ...]]:
        if len({len(row) for row in rows}) > 1 or any(
            len(row) not in [f.count(",") + 1 for f in forms] for row in rows
        ):
            raise ValueError(f"must have rows that are all {' or all '.join(forms)}")
        for index, (before, row) in enumerate(pairwise(rows), 1):
            if row[0] <= before[0]:
                raise ValueError(
                    f"must go forward in time, but row {index} is at {row[0]:g} s, after {before[0]:g} s"
                )
        return rows

    return AfterValidator(check)


def _known_version(version: int) -> int:
    if version != SCENE_VERSION:
        raise ValueError(
            f"is {version}, and this release reads version {SCENE_VERSION}. Update AnyGameRenderer"
        )
    return version


class Block(_Lenient):
    """Grey geometry. `at` is the centre of its underside."""

    shape: AShape = "box"
    at: Position
    size: Extent
    yaw: Number = 0


class _Mover(_Lenient):
    @model_validator(mode="after")
    def _placed_once(self) -> "_Mover":
        if {"at", "path"} <= self.model_fields_set:
            raise ValueError('has both "at" and "path". Keep one')
        return self


class Entity(_Mover):
    """A proxy. With no yaw, of its own or in its path, it faces the way that it travels."""

    name: str = ""
    color: AColor
    shape: AShape | None = None
    size: Extent = PERSON
    at: Position = (0, 0, 0)
    yaw: Number | None = None
    smooth: bool = False
    loop: bool = False
    path: Annotated[Rows, _rows("[time, x, y, z]", "[time, x, y, z, yaw]")] = Field(
        default_factory=list
    )
    appear: Number = 0
    vanish: Number | None = None
    held: bool = False
    """Its place is in the camera's frame, as a first-person weapon's is."""

    @model_validator(mode="after")
    def _lives(self) -> "Entity":
        if self.vanish is not None and self.vanish <= self.appear:
            raise ValueError(
                f"vanishes at {self.vanish:g} s, before it appears at {self.appear:g} s. Swap them"
            )
        return self


class CameraRig(_Mover):
    """With `follow`, its place is counted from that entity; with `chase` as well, it turns as the entity does."""

    at: Position = (0, 0, 0)
    yaw: Number = 0
    pitch: Annotated[float, Field(ge=-90, le=90)] = 0
    fov: Fov = 70
    smooth: bool = False
    loop: bool = False
    path: Annotated[Rows, _rows("[time, x, y, z]", "[time, x, y, z, yaw, pitch]")] = Field(
        default_factory=list
    )
    follow: str = ""
    chase: bool = False


class Player(_Lenient):
    """Where actions start, and the proxy that a third-person view shows."""

    at: Position = (0, 0, 0)
    yaw: Number = 0
    color: AColor = "red"
    size: Extent = PERSON
    speed: Annotated[float, Field(ge=1.5, le=100)] = 4.3
    """Of a walk."""
    fov: Fov = 70


class Scene(_Lenient):
    version: Annotated[int, AfterValidator(_known_version)] = SCENE_VERSION
    setting: Phrase
    sound: Phrase | None = None
    style: Phrase | None = None
    shape: AShape = "cylinder"
    """Of every entity that has none of its own, and of the spec."""
    subjects: Annotated[list[Subject], Field(max_length=MAX_SUBJECTS)] = Field(default_factory=list)
    seconds: Annotated[float, Field(ge=1 / 24, le=MAX_SECONDS)] | None = None
    repeat: Annotated[float, Field(ge=20, le=1e4)] | None = None
    """The world repeats after this many metres along x and z, so that a walk never leaves it."""
    camera: CameraRig | None = None
    player: Player = Player()
    entities: list[Entity] = Field(default_factory=list)
    blocks: list[Block] = Field(default_factory=list)

    @model_validator(mode="after")
    def _followed_exists(self) -> "Scene":
        name = self.camera.follow if self.camera else ""
        if name and sum(entity.name == name and not entity.held for entity in self.entities) != 1:
            raise ValueError(
                f'has a camera that follows "{name}". Give exactly one entity that "name"'
            )
        return self


def parse_scene(
    text: str, name: str = "scene", warn: Callable[[str], None] = lambda _: None
) -> Scene:
    """Validate a scene's JSON text. Its first faults are listed in one `InputError`; unknown keys only warn."""
    if not text.strip():
        raise InputError(
            f"{name}: is empty. `agr actions scene NAME` prints a scene to start from."
        )
    try:
        scene = Scene.model_validate(parse_json(text, name))
    except ValidationError as error:
        raise InputError(
            "\n".join(f"{name}: {_explain(fault)}." for fault in error.errors()[:10])
        ) from error
    for (kind, key), place in _unknown_keys(scene, "", {}).items():
        nearest = difflib.get_close_matches(key[:100], list(kind.model_fields), n=1, cutoff=0)[0]
        warn(f'{name}: unknown key "{place}{key}" is ignored. Did you mean "{nearest}"?')
    return scene


def load_scene(path: Path, warn: Callable[[str], None] = lambda _: None) -> Scene:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(
            f'{path}: larger than the limit of 1 MB for a scene. Use fewer blocks, with "repeat".'
        )
    return parse_scene(read_text(path), str(path), warn)


def scene_text(scene: Scene) -> str:
    """JSON with a line for each subject, entity and block."""

    def line(value: Any) -> str:
        return re.sub(
            r'("(?:[^"\\]|\\.)*")|\.0(?=[],}]|$)', r"\1", json.dumps(value, ensure_ascii=False)
        )

    def lines(value: Any) -> str:
        return (
            "[\n" + ",\n".join(f"    {line(v)}" for v in value) + "\n  ]"
            if isinstance(value, list)
            else line(value)
        )

    data = {"version": SCENE_VERSION, **scene.model_dump(exclude_unset=True)}
    return (
        "{\n"
        + ",\n".join(f"  {line(key)}: {lines(value)}" for key, value in data.items())
        + "\n}\n"
    )


_Unknown = dict[tuple[type[BaseModel], str], str]


def _unknown_keys(part: BaseModel, place: str, found: _Unknown) -> _Unknown:
    """The first place of each, so that a typo in every block is one warning."""
    for key in part.model_extra or {}:
        found.setdefault((type(part), key), place)
    for field, value in part:
        children = (
            {f"[{i}]": child for i, child in enumerate(value)}
            if isinstance(value, list)
            else {"": value}
        )
        for index, child in children.items():
            if isinstance(child, BaseModel):
                _unknown_keys(child, f"{place}{field}{index}.", found)
    return found


def _explain(fault: ErrorDetails) -> str:
    place = fault["loc"]
    kind = fault["type"]
    problem = f"is not valid: {fault['msg'].replace('Input', 'it')}"
    if kind == "value_error":
        problem = str(fault["ctx"]["error"])
    elif kind == "missing" and isinstance(place[-1], str):
        problem = "is missing"
    elif kind == "missing" or (kind in ("tuple_type", "too_long") and place[-1] in ("at", "size")):
        place = place[: -1 if kind == "missing" else None]
        problem = "must be three numbers, such as [1, 0, 2.5]"
    elif kind == "model_type":
        problem = "must be an object in braces, {...}"
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(
        "."
    )
    return f"{field or 'the scene'} {problem}"
