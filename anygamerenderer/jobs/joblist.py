"""Reading a job list: AnyGameRenderer's `jobs.jsonl`, one JSON object a line, with a few keys of our own."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from ..errors import InputError
from ..parsing import TextFormat, Wording, differ, explain_error, parse_json, read_text, unknown_key
from ..prompt.spec import known_version
from ..render.settings import MAX_SEED
from ..render.speed import Speed

MAX_JOBS = 100_000
_FAULTS_SHOWN = 20

_LIST_TEXT = TextFormat("a job list", 2**30, if_too_large="Split it.")
_JOB_TEXT = TextFormat("a job", one_line=True)
_JOB_WORDING = Wording(
    "the job",
    problems={
        ("primitive", "missing"): "is missing. Add the path of the blockout",
        ("out", "missing"): "is missing. Add the path of the MP4 to write",
    },
    field_name=lambda location: f'"{location[0]}"',
)


def _beside_the_list(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be a path in double quotes")
    try:
        os.fsencode(value)
    except UnicodeError as error:
        raise ValueError(
            "has a character that file names cannot hold here. Rename it, or set PYTHONUTF8=1"
        ) from error
    # Path.expanduser would raise on a name such as "~old.mp4".
    written = os.path.expanduser(value.strip().replace("\\", "/"))  # noqa: PTH111
    return (info.context or Path()) / written


def _one_line(name: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", name).split())


def _not_a_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
    return value


ListedPath = Annotated[Path, BeforeValidator(_beside_the_list)]


class ListedJob(BaseModel):
    """One line of a job list. Its paths already lead from the working directory."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    version: Annotated[int, AfterValidator(known_version(1))] = 1
    name: Annotated[str, AfterValidator(_one_line)]
    primitive: ListedPath
    """The blockout."""
    out: ListedPath
    caption: str | None = None
    caption_file: ListedPath | None = None
    spec: dict[str, Any] | ListedPath | None = None
    """The spec's file, or the spec itself. Beside a caption it serves only for scores."""
    style: str | None = None
    frames: Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_not_a_bool)] | None = None
    """How many frames to render from the start, at 24 fps. By default, all of them."""
    seed: Annotated[int, Field(ge=0, le=MAX_SEED), BeforeValidator(_not_a_bool)] | None = None
    speed: Annotated[Speed, BeforeValidator(lambda value: str(value).strip().lower())] | None = None
    where: str
    """The file and line, for messages."""

    @model_validator(mode="after")
    def _has_one_prompt(self) -> "ListedJob":
        if self.caption and self.caption_file:
            raise ValueError('has both "caption" and "caption_file". Keep one')
        if not (self.caption or self.caption_file or self.spec is not None):
            raise ValueError('needs one of "spec", "caption_file" and "caption"')
        return self


_KEYS = [key for key in ListedJob.model_fields if key != "where"]


def read_jobs(path: Path, warn: Callable[[str], None] = lambda _: None) -> list[ListedJob]:
    """Read a job list, without opening any file that a job names.

    Every faulty line is named in one `InputError`. Unknown keys only warn.
    """
    lines = _lines(path)
    jobs = []
    faults = []
    unknown = set[str]()
    outputs: dict[str, int] = {}
    for number, line in lines:
        where = f"{path}, line {number}"
        try:
            fields = _fields(line, where)
            for key in sorted(fields.keys() - _KEYS - unknown):
                unknown.add(key)
                warn(f"{where}: {unknown_key(key, _KEYS)}")
            job = _job(fields, where, path.parent)
            first = outputs.setdefault(output_key(job.out), number)
            if first != number:
                raise InputError(
                    f"{where}: {job.out} is also the output of line {first}. Give each job its own."
                )
            jobs.append(job)
        except InputError as error:
            faults.append(str(error))
    refuse(faults)
    if not jobs:
        raise InputError(
            f'{path}: has no jobs. Write one a line: {{"primitive": …, "spec": …, "out": …}}.'
        )
    return jobs


def output_key(path: Path) -> str:
    """A key that is equal for two names of one file, also on the disks that ignore case."""
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()


def refuse(faults: Sequence[str]) -> None:
    """Raise one `InputError` that lists the first of `faults`, if there are any."""
    if not faults:
        return
    lines = list(faults[:_FAULTS_SHOWN])
    if len(faults) > _FAULTS_SHOWN:
        lines.append(f"… and {len(faults) - _FAULTS_SHOWN:,} more.")
    raise InputError("\n".join(lines))


def _lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold jobs, with their numbers."""
    lines = []
    # Not `splitlines`, which would also break a caption at a Unicode line separator.
    for number, line in enumerate(read_text(path, _LIST_TEXT).split("\n"), 1):
        content = line.strip()
        if content in ("{", "[{"):
            raise InputError(
                f"{path}, line {number}: a job goes on past its line. Write each on one line."
            )
        if content in ("", "[", "]") or content.startswith(("```", "#", "//")):
            continue
        lines.append((number, line))
        if len(lines) > MAX_JOBS:
            raise InputError(f"{path}: has more than the limit of {MAX_JOBS:,} jobs. Split it.")
    return lines


def _fields(line: str, where: str) -> dict[str, Any]:
    """A line's values by key. Keys may be in any case, and null or blank means no value."""
    data = parse_json(line.rstrip().removesuffix(",") or line, where, _JOB_TEXT)
    if not isinstance(data, Mapping):
        raise InputError(
            f"{where}: must be one job in braces, {{...}}. Write each job on a line of its own."
        )
    fields: dict[str, Any] = {}
    for key, value in data.items():
        if value is None or not str(value).strip():
            continue
        if differ(fields.setdefault(key.strip().lower(), value), value):
            raise InputError(f'{where}: "{key}" is given twice, with different values. Keep one.')
    return fields


def _job(fields: dict[str, Any], where: str, folder: Path) -> ListedJob:
    name = fields.get("name", Path(str(fields.get("out"))).stem)
    try:
        return ListedJob.model_validate({**fields, "name": name, "where": where}, context=folder)
    except ValidationError as error:
        raise explain_error(error, where, _JOB_WORDING) from error
