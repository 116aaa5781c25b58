"""From what the user asked for to a job, with every check that needs no model."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..files import check_output, check_path
from ..options import option
from ..progress import Progress
from ..prompt.caption import check_caption, load_spec_or_caption
from ..prompt.spec import Spec, parse_spec
from ..prompt.styles import styles_for
from ..render.planning.precheck import precheck
from ..render.planning.request import Request
from ..render.planning.shots import direct, read_pictures
from ..render.retakes.retake import RetakeOptions
from ..render.settings import Settings
from ..scoring.detection.kinds import DEFAULT_DETECTOR
from ..scoring.detection.phrases import subjects_of
from ..video.blockout import Blockout
from ..video.output import Format, check_render_output, format_of
from ..video.still import Still
from .job import Framing, Job, Takes
from .listed_paths import listed_path

if TYPE_CHECKING:
    from ..inspection.inspector import Inspection

MAX_TAKES = 1000
SpecOrCaption = Path | dict[str, Any] | str
"""A spec's or a caption's file, a spec, or a caption."""


@dataclass(frozen=True)
class JobOptions(RetakeOptions):
    """What decides a render, beside its files. In a batch, a line's own keys come first."""

    framing: Framing = field(default_factory=Framing)
    settings: Settings = field(default_factory=Settings)
    style: str = option(
        "", "A preset (see `agr caption --list-styles`) or a phrase. It replaces the spec's style."
    )
    strict: bool = option(False, "Stop at a mistake in the spec, instead of warning.")
    takes: int = option(
        1,
        "Render this many seeds, keep them all, and make the one that scores best the output.",
        bounds=(1, MAX_TAKES),
    )
    detector: str = option(
        DEFAULT_DETECTOR,
        "The OWLv2 or OWL-ViT that finds the subjects.",
        metavar="HUB_ID|FOLDER",
        envvar="AGR_DETECTOR",
    )
    conform: str = option(
        "",
        "First make a blockout of the recording, as `agr conform` does. With colour, no model is needed.",
        metavar="auto|colour|PLAN",
    )
    depth: int = option(8, "The bits of PNG pictures.", metavar="8|16")
    is_folder: bool = False
    """Whether the output is a folder of pictures. If not, its ending gives the format."""


def plan_job(
    clip: Path,
    prompt: SpecOrCaption,
    out: Path,
    choices: JobOptions,
    progress: Progress,
    scored_by: SpecOrCaption | None = None,
    inspect: "Callable[[Path, Framing], Inspection] | None" = None,
    folder: Path = Path(),
) -> Job:
    """Check a request, and turn it into a job with a finished caption.

    `scored_by` is a spec for the takes of a finished caption. With `inspect`, jobs can share a clip's inspection.
    A spec names its pictures from its file's folder, or from `folder` if it has no file.
    """
    retake = choices.change()
    inputs = [path for path in (clip, prompt, scored_by, choices.earlier) if isinstance(path, Path)]
    for path in inputs:
        check_path(path)
    format = format_of(out, choices.is_folder, choices.depth)
    check_render_output(out, inputs, format)
    content, name = _read(prompt, choices.style, progress)
    framing = choices.framing
    if choices.conform.strip().lower() not in ("", "none"):
        from .conforming import settle_plan

        plan = settle_plan(clip, framing.plan(clip), choices.conform, progress)
        framing = replace(framing, conform_plan=plan)
    blockout = framing.plan(clip, progress)
    for warning in blockout.warnings:
        progress.warn(warning)
    progress.note(f"Blockout: {blockout}")
    takes = None
    if choices.takes != 1:
        scored, scored_name = _read(scored_by, "", progress) if scored_by else (content, name)
        takes = _plan_takes(scored, scored_name, blockout, out, format, choices, inputs)
    shots = None
    if isinstance(content, Spec):
        from ..inspection.inspector import inspect_blockout
        from ..inspection.spec_review import review_caption, with_cuts

        spec = content
        read = picture_reader(prompt.parent if isinstance(prompt, Path) else folder)
        read_pictures(spec, read, name)
        inspection = inspect(clip, framing) if inspect else inspect_blockout(blockout, progress)
        inspection = with_cuts(inspection, choices.settings.cuts)
        styles = styles_for(spec, choices.style, warn=progress.warn)
        shots = direct(spec, inspection, read, choices.style, styles, name)
        content = review_caption(
            spec, inspection, choices.style, choices.strict, progress, name, styles
        )
    elif choices.strict:
        raise InputError(
            f"{name}: is a finished caption, which cannot be checked. Give its spec, or leave out strict."
        )
    request = Request(blockout, check_caption(content, name=name), choices.settings, shots, retake)
    precheck(request, progress)
    return Job(
        name=out.stem,
        clip=clip,
        framing=framing,
        caption=request.caption,
        settings=request.settings,
        out=out,
        takes=takes,
        shots=shots,
        retake=retake,
        format=format,
    )


def picture_reader(folder: Path) -> Callable[[str], Still]:
    """Reads the pictures that a spec in `folder` names, each once."""
    return cache(lambda name: Still.read(listed_path(name, folder)))


def check_report(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a bad place for a take's report."""
    check_output(path, inputs)
    if path.suffix.lower() != ".json":
        raise InputError(f"{path}: the report is JSON. End its name with .json.")


def _read(prompt: SpecOrCaption, style: str, progress: Progress) -> tuple[Spec | str, str]:
    """Return the spec or the caption, and the name by which messages call it."""
    if isinstance(prompt, Path):
        return load_spec_or_caption(prompt, style, progress.warn), str(prompt)
    if isinstance(prompt, dict):
        return parse_spec(json.dumps(prompt, ensure_ascii=False), warn=progress.warn), "spec"
    if style.strip():
        raise InputError("caption: is finished, so a style cannot be applied to it. Give its spec.")
    return prompt, "caption"


def _plan_takes(
    content: Spec | str,
    name: str,
    blockout: Blockout,
    out: Path,
    format: Format,
    options: JobOptions,
    inputs: list[Path],
) -> Takes:
    from ..scoring.scorer import check_scorable
    from .takes import check_takes

    check_takes(out, options.settings.seed, options.takes, inputs, format)
    if 1 in dict(options.settings.redo):
        raise InputError(
            "redo names window 1, so every take would have its seed and be the same. Leave out redo, or takes."
        )
    check_scorable(blockout)
    subjects = content if isinstance(content, Spec) else subjects_of(content, name)
    return Takes(options.takes, subjects, options.detector)
