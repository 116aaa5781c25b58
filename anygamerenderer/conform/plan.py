"""The conform plan: how one recording becomes a blockout. docs/formats.md describes the format."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from ..errors import InputError
from ..parsing import (
    TextFormat,
    Wording,
    explain_error,
    misspelt_key,
    parse_json,
    read_text,
    unknown_key,
    unknown_keys,
)
from ..prompt.spec import Color, LenientModel, known_version, one_of
from ..video.identity import FootageId
from ..video.placement import read_box

PLAN_VERSION = 2
MAX_ITEMS = 64
"""The most keys, points to erase or hidden boxes in one list."""
MAX_PICKS = 4096
"""The most picks of one colour. Each shot has its own."""
DEFAULT_SAM2 = "facebook/sam2.1-hiera-tiny"

PLAN_TEXT = TextFormat("a conform plan", if_empty="`agr conform --save-plan` writes one.")

Segment = Literal["auto", "colour", "sam2", "mask"]
AUTOMATIC: dict[str, Segment] = {"auto": "auto", "colour": "colour", "color": "colour"}
"""The words that a render takes in place of a plan's file."""
ProxyShape = Literal["silhouette", "box", "cylinder", "ellipsoid"]

_Byte = Annotated[int, Field(ge=0, le=255)]
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_Side = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_SHORT = Field(max_length=MAX_ITEMS)


class PlanBox(NamedTuple):
    """A box in the upright recording's pixels."""

    x: int
    y: int
    width: Annotated[int, Field(gt=0)]
    height: Annotated[int, Field(gt=0)]

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @property
    def corners(self) -> tuple[int, int, int, int]:
        """Its left, top, right and bottom. The last two are just outside it."""
        return self.x, self.y, self.x + self.width, self.y + self.height

    def has(self, pick: "Pick") -> bool:
        x, y = pick.middle
        return 0 <= x - self.x < self.width and 0 <= y - self.y < self.height


def parse_region(text: str, option: str) -> PlanBox:
    box = read_box(text)
    if box is None:
        raise InputError(
            f'{option} "{text}" is not understood. Give X,Y,WIDTH,HEIGHT in whole pixels, such as 0,30,640,330.'
        )
    return PlanBox(*box)


class Pick(LenientModel):
    """A point or a box in the upright recording's pixels, at a time in seconds from the start of the span."""

    x: _Finite
    y: _Finite
    width: _Side | None = None
    """With `height`, it makes the pick a box, whose top left corner is `x` and `y`."""
    height: _Side | None = None
    time: _Finite = 0
    candidate: Annotated[int, Field(ge=1)] | None = None
    """The number on the sheet of the thing that it is on, if Conform made the pick itself."""

    @model_validator(mode="after")
    def _has_both_sides_or_none(self) -> "Pick":
        if (self.width is None) != (self.height is None):
            raise ValueError("needs both a width and a height for a box, or neither for a point")
        return self

    @model_serializer(mode="wrap")
    def _without_blanks(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in write(self).items() if value is not None}

    @property
    def middle(self) -> tuple[float, float]:
        return self.x + (self.width or 0) / 2, self.y + (self.height or 0) / 2

    def __str__(self) -> str:
        sides = f",{self.width:g},{self.height:g}" if self.width else ""
        return f"{self.x:g},{self.y:g}{sides}@{self.time:g}"


class ColourKey(LenientModel):
    """An entity's colour in the recording. At a `tolerance` of 1 it takes in ordinary shading."""

    rgb: tuple[_Byte, _Byte, _Byte]
    tolerance: Annotated[float, Field(ge=0.1, le=4)] = 1


def _spelt_as(spellings: dict[str, str]) -> BeforeValidator:
    return BeforeValidator(lambda word: spellings.get(str(word).strip().lower(), word))


class ProxyPlan(LenientModel):
    """One class of entity: how it is found, and how it is painted."""

    color: Annotated[Color, one_of(get_args(Color))]
    picks: Annotated[list[Pick], Field(max_length=MAX_PICKS)] = Field(default_factory=list)
    alone: bool = False
    """Whether it is only the picked thing, and not others that look like it."""
    add: Annotated[list[Pick], _SHORT] = Field(default_factory=list)
    """Parts that belong to the picked thing that is nearest to each."""
    subtract: Annotated[list[Pick], _SHORT] = Field(default_factory=list)
    keys: Annotated[list[ColourKey], _SHORT] = Field(default_factory=list)
    exclude: Annotated[list[Pick], _SHORT] = Field(default_factory=list)
    """Points on things that look like the class, and are no part of it."""
    segment: Annotated[
        Segment, one_of(get_args(Segment)), _spelt_as({"color": "colour", "sam 2": "sam2"})
    ] = "auto"
    shape: Annotated[
        ProxyShape,
        # A spec calls an ellipsoid a sphere, and `one_of` takes either word for that.
        BeforeValidator(lambda word: "ellipsoid" if word == "sphere" else word),
        one_of(("silhouette", "box", "cylinder", "sphere")),
    ] = "silhouette"


PICK_LISTS = {
    "picks": "the {} pick",
    "add": "the part to add to {}",
    "subtract": "the part to subtract from {}",
    "exclude": "the point to leave out of {}",
}
"""A class's lists of picks, and what a message calls an entry of each."""


class ClipStamp(LenientModel):
    """The recording that a plan was made for."""

    name: str = ""
    width: int
    height: int
    start: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    """Where the span began, in seconds. The plan's times count from there."""
    thumbnail: Annotated[str, Field(pattern=r"^([0-9a-fA-F]{96})?$")] = ""
    """The span's first frame at 4x4 pixels, as RGB in hexadecimal. Only a plan with no `footage` has it."""
    footage: FootageId | None = None


def _one_of_each_colour(proxies: list[ProxyPlan]) -> list[ProxyPlan]:
    colours = [proxy.color for proxy in proxies]
    for colour in colours:
        if colours.count(colour) > 1:
            raise ValueError(f"has {colour} twice. Give one entry all of that colour's picks")
    return proxies


def _keyed_unless_told(proxy: object) -> object:
    if isinstance(proxy, dict) and str(proxy.get("segment", "auto")).strip().lower() == "auto":
        return {**proxy, "segment": "colour"}
    return proxy


class ConformPlan(LenientModel):
    """How one recording becomes a blockout."""

    version: Annotated[int, AfterValidator(known_version(PLAN_VERSION))] = PLAN_VERSION
    clip: ClipStamp | None = None
    passthrough: bool = False
    """Whether the recording is a blockout already, and keeps its colours. `crop` and `hide` still apply."""
    crop: PlanBox | None = None
    hide: Annotated[list[PlanBox], _SHORT] = Field(default_factory=list)
    erase: Annotated[list[Pick], _SHORT] = Field(default_factory=list)
    """Points on HUD that moves about, such as health bars. All of that colour is painted out."""
    proxies: Annotated[list[ProxyPlan], AfterValidator(_one_of_each_colour)] = Field(
        default_factory=list
    )

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, data: Any) -> Any:
        """In version 1, `auto` was the colour key."""
        if not (isinstance(data, dict) and data.get("version") == 1):
            return data
        data = {**data, "version": PLAN_VERSION}
        if isinstance(data.get("proxies"), list):
            data["proxies"] = [*map(_keyed_unless_told, data["proxies"])]
        return data

    def proxy(self, color: str) -> ProxyPlan | None:
        return next((proxy for proxy in self.proxies if proxy.color == color), None)

    def proxy_or_new(self, color: str, segment: Segment = "auto") -> ProxyPlan:
        return self.proxy(color) or ProxyPlan.model_validate({"color": color, "segment": segment})

    def with_proxy(self, proxy: ProxyPlan) -> "ConformPlan":
        """The plan with `proxy` added, or in place of the one of its colour."""
        proxies = {known.color: known for known in [*self.proxies, proxy]}
        return self.model_copy(update={"proxies": list(proxies.values()), "passthrough": False})

    def use_of(self, candidate: int) -> str | None:
        """The colour that a candidate has, or "erased"."""
        lists = [
            *((str(proxy.color), proxy.picks) for proxy in self.proxies),
            ("erased", self.erase),
        ]
        uses = (use for use, picks in lists for it in picks if it.candidate == candidate)
        return next(uses, None)

    def shows(self, pick: Pick) -> bool:
        """Whether a pick is neither cropped away nor hidden."""
        is_hidden = any(box.has(pick) for box in self.hide)
        return not is_hidden and (self.crop is None or self.crop.has(pick))

    def with_picks(self, change: Callable[[Pick], Pick | None]) -> "ConformPlan":
        """The plan with every pick changed, or left out for None. A class goes with its last pick."""

        def changed(picks: list[Pick]) -> list[Pick]:
            return [*filter(None, map(change, picks))]

        proxies = []
        for proxy in self.proxies:
            lists = {name: changed(getattr(proxy, name)) for name in PICK_LISTS}
            if lists["picks"] or proxy.keys or not proxy.picks:
                proxies.append(proxy.model_copy(update=lists))
        return self.model_copy(update={"proxies": proxies, "erase": changed(self.erase)})

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def as_text(self) -> str:
        """The plan as JSON to read and edit, with each list of numbers on one line."""
        text = json.dumps(self.as_json(), indent=2)
        return re.sub(r"\[\n[\d\s,.-]+\]", lambda match: str(json.loads(match[0])), text)


_BOX = "must be four whole numbers, [x, y, width, height]"
PLAN_WORDING = Wording(
    "the plan",
    problems={(key, "named_tuple_type"): _BOX for key in ("crop", "hide")},
    examples={"color": '"red"', "x": "320", "y": "180", "rgb": "[200, 40, 40]"},
    known_keys={*ConformPlan.model_fields, *ProxyPlan.model_fields, *Pick.model_fields},
)


def parse_plan(
    text: str, name: str = "plan", warn: Callable[[str], None] = lambda _: None
) -> ConformPlan:
    """Validate a plan's JSON text. Its faults are listed in one `InputError`.

    An unknown key that is no misspelling only warns.
    """
    data = parse_json(text, name, PLAN_TEXT)
    if isinstance(data, dict) and "subjects" in data and "proxies" not in data:
        raise InputError(f"{name}: is a spec, and not a conform plan. {PLAN_TEXT.if_empty}")
    try:
        plan = ConformPlan.model_validate(data)
    except ValidationError as error:
        raise explain_error(error, name, PLAN_WORDING) from error
    for model, key, parent in unknown_keys(plan):
        fields = type(model).model_fields
        if fault := misspelt_key(key, fields.keys() - model.model_fields_set):
            raise InputError(f"{name}: {parent}{key} {fault}")
        warn(f"{name}: {unknown_key(key, fields, parent)}")
    return plan


def load_plan(path: Path, warn: Callable[[str], None]) -> ConformPlan:
    return parse_plan(read_text(path, PLAN_TEXT, warn), str(path), warn)
