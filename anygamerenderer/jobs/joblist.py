"""Reading a job list: AnyGameRenderer's `jobs.jsonl`, one JSON object a line, with a few keys of our own."""

import difflib
import io
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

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
from pydantic_core import ErrorDetails

from ..errors import InputError
from ..parsing import MAX_BYTES, parse_json
from ..render.settings import MAX_SEED, Speed

MAX_JOBS = 100_000
_FAULTS_SHOWN = 20


def _beside_the_list(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be a path in double quotes")
    try:
        os.fsencode(value)
    except UnicodeError as error:
        raise ValueError(
            "has a character that file names cannot hold here. Rename it, or set PYTHONUTF8=1"
        ) from error
    written = os.path.expanduser(value.strip().replace("\\", "/"))  # noqa: PTH111 (Path's raises on "~old.mp4")
    return (info.context or Path()) / written


def _one_line(name: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", name).split())


def _whole(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
    return value


ListedPath = Annotated[Path, BeforeValidator(_beside_the_list)]


class ListedJob(BaseModel):
    """One line. Its paths already lead from the working directory."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    version: Literal[1] = 1
    name: Annotated[str, AfterValidator(_one_line)]
    primitive: ListedPath
    """The blockout."""
    out: ListedPath
    caption: str | None = None
    caption_file: ListedPath | None = None
    spec: dict[str, Any] | ListedPath | None = None
    """A file, or the spec itself. Beside a caption it serves only for scores."""
    style: str | None = None
    frames: Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_whole)] | None = None
    """Only the first so many, at 24 fps."""
    seed: Annotated[int, Field(ge=0, le=MAX_SEED), BeforeValidator(_whole)] | None = None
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
    """Every faulty line is named in one `InputError`; unknown keys only warn. No file that a job names is opened."""
    lines = list(_lines(path))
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
                nearest = difflib.get_close_matches(key[:100], _KEYS, n=1, cutoff=0)[0]
                warn(f'{where}: unknown key "{key}" is ignored. Did you mean "{nearest}"?')
            job = _job(fields, where, path.parent)
            if (first := outputs.setdefault(output_key(job.out), number)) != number:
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
    """Equal for two names of one file, on the disks that ignore case too."""
    return unicodedata.normalize("NFC", os.path.realpath(path)).casefold()


def refuse(faults: Sequence[str]) -> None:
    if faults:
        more = (
            [f"… and {len(faults) - _FAULTS_SHOWN:,} more."] if len(faults) > _FAULTS_SHOWN else []
        )
        raise InputError("\n".join([*faults[:_FAULTS_SHOWN], *more]))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    count = 0
    try:
        with (
            path.open("rb") as data,
            io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4])) as text,
        ):
            for number, line in enumerate(iter(lambda: text.readline(2 * MAX_BYTES), ""), 1):
                if len(line) > MAX_BYTES:
                    raise InputError(
                        f"{path}, line {number}: is over the limit of 1 MB. Is it the right file?"
                    )
                if line.strip() in ("{", "[{"):
                    raise InputError(
                        f"{path}, line {number}: a job goes on past its line. Write each on one line."
                    )
                if line.strip() not in ("", "[", "]") and not line.lstrip().startswith(
                    ("```", "#", "//")
                ):
                    if (count := count + 1) > MAX_JOBS:
                        raise InputError(
                            f"{path}: has more than the limit of {MAX_JOBS:,} jobs. Split it."
                        )
                    yield number, line
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def _fields(line: str, where: str) -> dict[str, Any]:
    """Keys in any case, and null or blank for no value."""
    try:
        data = parse_json(line.rstrip().removesuffix(",") or line, where)
    except InputError as error:
        raise InputError(str(error).replace("at line 1, column", "at column")) from error
    if not isinstance(data, Mapping):
        raise InputError(
            f"{where}: must be one job in braces, {{...}}. Write each job on a line of its own."
        )
    fields: dict[str, Any] = {}
    for key, value in data.items():
        if (
            value is not None
            and str(value).strip()
            and fields.setdefault(key.strip().lower(), value) not in [value]
        ):
            raise InputError(f'{where}: "{key}" is given twice, with different values. Keep one.')
    return fields


def _job(fields: dict[str, Any], where: str, folder: Path) -> ListedJob:
    name = fields.get("name", Path(str(fields.get("out"))).stem)
    try:
        return ListedJob.model_validate({**fields, "name": name, "where": where}, context=folder)
    except ValidationError as error:
        by_key = {fault["loc"][:1]: _explain(fault) for fault in error.errors()}
        raise InputError("\n".join(f"{where}: {fault}." for fault in by_key.values())) from error


def _explain(fault: ErrorDetails) -> str:
    key = f'"{fault["loc"][0]}"' if fault["loc"] else "the job"
    if fault["type"] == "missing":
        return f"{key} is missing. Add the path of the {'MP4 to write' if fault['loc'] == ('out',) else 'blockout'}"
    if fault["type"] == "value_error":
        return f"{key} {fault['ctx']['error']}"
    if fault["loc"] == ("version",):
        return (
            f"{key} is {fault['input']}, and this release reads version 1. Update AnyGameRenderer"
        )
    return f"{key} {fault['msg'].removeprefix('Input ')}"
