"""The spec: what the blockout's grey geometry and coloured proxies should become."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from ..errors import InputError
from ..parsing import parse_json

SPEC_VERSION = 1
MAX_SUBJECTS = 64

Shape = Literal["box", "wire", "cylinder", "sphere"]
Color = Literal[
    "red", "orange", "yellow", "yellow-green", "green", "cyan", "blue", "purple", "magenta"
]
Kind = Literal["character", "vehicle", "weapon"]

_SYNONYMS = {
    "ellipsoid": "sphere",
    "wireframe": "wire",
    "wireframe-box": "wire",
    "yellowgreen": "yellow-green",
}
_EXAMPLES = {
    "shape": '"cylinder"',
    "setting": '"a harbour town at dusk"',
    "subjects": '[{"color": "red", "desc": "a courier in a leather coat"}]',
    "color": '"red"',
    "desc": '"a courier in a leather coat"',
    "styles": '{"chalk": {"look": "a chalk drawing on slate"}}',
    "look": '"a chalk drawing on slate"',
}


def _nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word[:100], list(choices), n=1, cutoff=0)[0]


def _one_of(choices: tuple[str, ...]) -> BeforeValidator:
    def normalise(value: object) -> str:
        word = re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFKC", str(value)).lower()).strip(
            "-."
        )
        word = _SYNONYMS.get(word, word)
        if word not in choices:
            raise ValueError(
                f'"{value}" is not known. Did you mean "{_nearest(word, choices)}"? Use one of: {", ".join(choices)}'
            )
        return word

    return BeforeValidator(normalise)


def _says_something(phrase: str) -> str:
    if not re.search(r"[^\s.。]", phrase):
        raise ValueError("is empty. Write a short phrase")
    return phrase


def known_version(known: int) -> Callable[[int], int]:
    def check(version: int) -> int:
        if version != known:
            raise ValueError(
                f"is {version}, and this release reads version {known}. Update AnyGameRenderer"
            )
        return version

    return check


Phrase = Annotated[str, Field(min_length=0), AfterValidator(_says_something)]


class _Lenient(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any) -> Any:
        """Keys in any case, "colour" for "color", and null or blank for an optional field's default."""
        if not isinstance(data, Mapping):
            return data
        meant: dict[str, Any] = {}
        for key, value in data.items():
            name = key.strip().lower().replace("colour", "color")
            field = cls.model_fields.get(name)
            if field is None:
                meant[key] = value
            elif not field.is_required() and (value is None or not str(value).strip()):
                continue
            elif meant.setdefault(name, value) not in (
                value,
            ):  # unlike !=, it takes a NaN for itself
                raise ValueError(f'gives "{name}" twice, with different values. Keep one')
        return meant


class Subject(_Lenient):
    """What the proxies of one colour become."""

    color: Annotated[Color, _one_of(get_args(Color))]
    desc: Phrase
    many: bool = False
    motion: Phrase = "moving as recorded"
    kind: Annotated[Kind, _one_of(get_args(Kind))] | None = None
    """Which of a style preset's wordings it gets. By default, guessed from `desc`."""
    detect: Phrase | None = None
    """What a detector is asked for when a render is scored. It is no part of the caption."""


class Spec(_Lenient):
    version: Annotated[int, AfterValidator(known_version(SPEC_VERSION))] = SPEC_VERSION
    shape: Annotated[Shape, _one_of(get_args(Shape))]
    setting: Phrase
    subjects: Annotated[list[Subject], Field(max_length=MAX_SUBJECTS)]
    sound: Phrase = "the natural ambient sound of the setting"
    style: Phrase | None = None
    occlusion: bool = True


def parse_spec(text: str, name: str = "spec", warn: Callable[[str], None] = lambda _: None) -> Spec:
    """Validate a spec's JSON text. Every fault is listed in one `InputError`; unknown keys only warn."""
    try:
        spec = Spec.model_validate(parse_json(text, name))
    except ValidationError as error:
        raise InputError(
            "\n".join(f"{name}: {describe_fault(fault)}." for fault in error.errors())
        ) from error
    parts: dict[str, _Lenient] = {
        "": spec,
        **{f"subjects[{i}].": part for i, part in enumerate(spec.subjects)},
    }
    for prefix, part in parts.items():
        for key in part.model_extra or {}:
            nearest = _nearest(key, type(part).model_fields)
            warn(f'{name}: unknown key "{prefix}{key}" is ignored. Did you mean "{nearest}"?')
    if not spec.subjects:
        warn(
            f"{name}: has no subjects, so coloured proxies in the blockout have nothing to become."
        )
    return spec


def describe_fault(fault: ErrorDetails, whole: str = "the spec") -> str:
    field = "".join(
        f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]
    ).lstrip(".")
    kind = fault["type"]
    key = str(fault["loc"][-1]) if fault["loc"] else ""
    if kind == "missing":
        typos = difflib.get_close_matches(key, list(fault["input"]), n=1, cutoff=0.5)
        known = {*Spec.model_fields, *Subject.model_fields}
        hint = f', or rename "{typos[0]}"' if typos and typos[0] not in known else ""
        problem = f'is missing. Add, for example, "{key}": {_EXAMPLES[key]}{hint}'
    elif kind == "value_error":
        problem = str(fault["ctx"]["error"])
    else:
        problem = {
            "model_type": "must be an object in braces, {...}",
            "dict_type": "must be an object in braces, {...}",
            "extra_forbidden": "is not a known key. Check its spelling",
            "list_type": f"must be a list, such as {_EXAMPLES['subjects']}",
            "string_type": "must be text in double quotes",
            "bool_type": "must be true or false",
            "bool_parsing": "must be true or false",
            "too_long": f'has more than the limit of {MAX_SUBJECTS}. Merge some, with "many": true',
        }.get(kind, f"is not valid: {fault['msg']}")
    return f"{field or whole} {problem}"
