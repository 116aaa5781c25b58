"""What the page's scripts ask of the server. No result of a run depends on these."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any, TypeVar, get_args

from aiohttp import web
from pydantic import Base64Bytes, BaseModel, Field, ValidationError
from server import PromptServer

from ...anygamerenderer import examples
from ...anygamerenderer.errors import AGRError, InputError, OtherFootageError
from ...anygamerenderer.geometry import MAX_FRAMES
from ...anygamerenderer.inspection import summary
from ...anygamerenderer.inspection.inspector import Inspection, inspect_blockout
from ...anygamerenderer.inspection.sheet import swatch
from ...anygamerenderer.inspection.spec_review import (
    anchor_in,
    footage_for,
    review,
    sharing_subjects,
    shots_of,
    slivers_of,
    with_cuts,
)
from ...anygamerenderer.parsing import Wording, decode_text, explain_fault, explain_faults
from ...anygamerenderer.progress import Progress, Unheard
from ...anygamerenderer.prompt.caption import build_caption, check_caption
from ...anygamerenderer.prompt.kinds import kind_of
from ...anygamerenderer.prompt.shots import parse_cuts
from ...anygamerenderer.prompt.spec import SPEC_WORDING, Kind, Shape, Spec, parse_spec
from ...anygamerenderer.prompt.styles import load_styles, styles_for
from ...anygamerenderer.render.planning.shots import spec_within
from ...anygamerenderer.render.windows import DEFAULT_WINDOW, plan_windows
from ...anygamerenderer.video.blockout import Blockout
from ...anygamerenderer.video.canvas import shrunk
from ...anygamerenderer.video.formats import RECORDING_SUFFIXES
from ...anygamerenderer.vision.proxies.proxy_map import COLOURS
from ..inspections import keep, recall, style_file, video_of
from ..recordings import BlockoutInputs, stamp
from ..shots import check_picture_files
from ..validation import blame_one_input
from ..videos import as_blockout
from .conform_routes import (
    UNASKED_FRAMES,
    ConformedInputs,
    ConformQuery,
    conform_frame,
    conform_plan,
    conform_whole,
)
from .pictures import data_url, png_url

_THUMBNAILS = 4
_THUMBNAIL_SIDE = 224


class CaptionQuery(BaseModel):
    spec: str = ""
    style: str = ""
    clip: BlockoutInputs | ConformedInputs | str | None = None
    """A Load Blockout's or a Conform's inputs, or else the token that a run gave for its blockout."""
    unasked: bool = False
    """Whether the page asks by itself, and not because the user did."""
    cuts: str = "auto"
    frame: int | None = Field(None, ge=0)
    """The frame that is asked for, or a frame of the shot whose caption is."""
    is_whole: bool = False
    """Whether that frame is wanted at full size, and not as a thumbnail."""


class FilesQuery(BaseModel):
    files: list[str]


class TextQuery(BaseModel):
    """A file that the user picked in the browser."""

    name: str
    data: Base64Bytes


_Query = TypeVar("_Query", bound=BaseModel)


def options(_: CaptionQuery) -> dict[str, Any]:
    """What the editor's menus offer: colours, shapes, kinds and styles. And what the file picker offers."""
    choices = {
        "colors": {name: swatch(name) for name in COLOURS},
        "shapes": get_args(Shape),
        "kinds": get_args(Kind),
        "recording_endings": RECORDING_SUFFIXES,
        "examples": [
            json.loads(clip.with_suffix(".json").read_bytes())
            for clip in (*examples.BLOCKOUTS, examples.PLAYTEST)
        ],
    }
    try:
        styles = load_styles(style_file())
    except InputError as error:  # the editor must open all the same
        return {**choices, "styles": {}, "problem": str(error)}
    return {**choices, "styles": {name: style.model_dump() for name, style in styles.items()}}


def caption(question: CaptionQuery) -> dict[str, Any]:
    """The spec's caption and its mistakes.

    It is checked against the clip only if that has been inspected, so that the answer never waits
    for an inspection.
    """
    warnings: list[str] = []
    try:
        spec = parse_spec(question.spec, warn=warnings.append)
    except InputError as error:
        return {"error": str(error), "faults": _faults(error)}
    styles = styles_for(spec, question.style, style_file(), warn=warnings.append)
    inspection = _earlier_inspection(question.clip)
    findings = [{"field": "", "message": warning.removeprefix("spec: ")} for warning in warnings]
    text = build_caption(spec, question.style, styles)
    placed: dict[str, Any] = {"shots": []}
    try:
        check_picture_files(spec)
        if inspection:
            inspection = with_cuts(inspection, parse_cuts(question.cuts))
            placed = _shots_for_page(spec, inspection)
            for frames, index in shots_of(spec, inspection).items():
                if question.frame is not None and question.frame in frames:
                    own = spec_within(spec, inspection, frames, index, question.style)
                    text = build_caption(own, styles=styles)
    except InputError as error:
        return {"error": str(error), "faults": _faults(error)}
    return {
        "caption": check_caption(text),
        "findings": [*map(asdict, review(spec, inspection, question.style, styles)), *findings],
        "kinds": [kind_of(subject) for subject in spec.subjects],
        "checked": inspection is not None,
        **placed,
    }


def _shots_for_page(spec: Spec, inspection: Inspection) -> dict[str, Any]:
    """The clip's shots, and the `footage` that the spec takes when they are edited."""
    anchor = anchor_in(spec, inspection)
    cuts = {sliver.entry: anchor.seconds(sliver.cut) for sliver in slivers_of(spec, inspection)}
    shots = [
        {
            "first": frames.start,
            "stop": frames.stop,
            "entry": entry,
            "start": anchor.start_of(frames.start),
            "at_cut": frames.start in (0, *inspection.cuts),
            "near_cut": None if entry is None else cuts.get(entry),
            "colors": [use.color for use in inspection.within(frames).colours],
        }
        for frames, entry in shots_of(spec, inspection).items()
    ]
    if not (inspection.cuts or spec.shots or spec.first_frame):
        return {"shots": shots}
    return {"shots": shots, "footage": footage_for(spec, inspection).model_dump(mode="json")}


def frame(question: CaptionQuery) -> dict[str, Any]:
    """One frame of the clip: a thumbnail, or a PNG to paint over."""
    clip = question.clip
    if isinstance(clip, BlockoutInputs):
        blockout = clip.plan()
    elif isinstance(clip, ConformedInputs):
        blockout = clip.result(unasked=not question.is_whole).blockout
    elif video := video_of(clip or ""):
        blockout = as_blockout(video, Progress())
    else:
        raise InputError("This blockout has not been read yet. Run the workflow.")
    number = min(question.frame or 0, blockout.frame_count - 1)
    if question.is_whole:
        return {"url": png_url(blockout.frame(number))}
    return {"url": _thumbnail(blockout, number)}


def inspect(question: CaptionQuery) -> dict[str, Any]:
    """What the inspector finds in the clip. An earlier inspection is used again."""
    clip = question.clip
    inspection = _earlier_inspection(question.clip)
    if inspection is None:
        if clip is None or isinstance(clip, str):
            raise InputError(
                "This blockout has not been read yet. Run the workflow, or an Inspect Blockout on it."
            )
        key = clip.identity()
        blockout = (clip.recording if isinstance(clip, ConformedInputs) else clip).plan()
        if question.unasked and blockout.frame_count > UNASKED_FRAMES:
            raise InputError("The clip is long, so it is checked when you fill from it, or run.")
        inspection = (
            clip.result(question.unasked).inspect(Progress())
            if isinstance(clip, ConformedInputs)
            else inspect_blockout(blockout, Progress())
        )
        keep(key, inspection)
        inspection = replace(inspection, blockout=blockout)
    inspection = with_cuts(inspection, parse_cuts(question.cuts))
    found = summary.as_json(inspection, inspection.notices)
    if question.spec:
        spec = parse_spec(question.spec)
        # A shot with subjects of its own has no part in the draft of the spec's.
        if sharing := sharing_subjects(spec, inspection):
            found["spec"] = inspection.within(*sharing).draft()
        found["footage"] = _shots_for_page(spec, inspection).get("footage")
    return found


def plan(question: CaptionQuery) -> dict[str, Any]:
    """What the model will see of a recording: its size, its windows and a few thumbnails."""
    if not isinstance(question.clip, BlockoutInputs):
        raise InputError("Choose a recording.")
    return _described(question.clip, question.clip.identity())


@lru_cache(maxsize=32)
def _described(clip: BlockoutInputs, identity: Hashable) -> dict[str, Any]:
    """Every undo and change of tab asks again, and a thumbnail is decoded from the key frame before it."""
    blockout = clip.plan()
    count = blockout.frame_count
    shown = sorted({(count - 1) * step // (_THUMBNAILS - 1) for step in range(_THUMBNAILS)})
    return {
        "summary": str(blockout),
        "windows": len(plan_windows(count, *blockout.size, DEFAULT_WINDOW)),
        "window": DEFAULT_WINDOW,
        "one_pass": count <= MAX_FRAMES,
        "warnings": blockout.warnings,
        "thumbnails": [{"frame": index, "url": _thumbnail(blockout, index)} for index in shown],
    }


def stamps(question: FilesQuery) -> dict[str, Any]:
    """For each name, a value that changes with that input file, or null if it names none."""

    def stamp_of(file: str) -> str | None:
        try:
            return str(stamp(file.strip()))  # JavaScript would round the number
        except (ValueError, OSError):
            return None

    return {"stamps": [stamp_of(file) for file in question.files]}


def text(question: TextQuery) -> dict[str, Any]:
    """A file's text, read as the command line reads it."""
    warnings: list[str] = []
    return {
        "text": decode_text(question.data, question.name, warn=warnings.append),
        "warnings": warnings,
    }


def _faults(error: InputError) -> list[dict[str, str]]:
    """A spec's faults by field, so that the editor can mark each control."""
    if isinstance(error, OtherFootageError):
        message = (
            "The shots' own wording, or the first frame, is for another recording or another edit."
        )
        return [{"field": "footage", "message": message}]
    if not isinstance(error.__cause__, ValidationError):
        return [{"field": "", "message": str(error).removeprefix("spec: ")}]
    problems = explain_faults(error.__cause__, SPEC_WORDING)
    return [{"field": field, "message": f"{problem}."} for field, problem in problems.items()]


def _earlier_inspection(clip: BlockoutInputs | ConformedInputs | str | None) -> Inspection | None:
    try:
        inspection = recall(clip if clip is None or isinstance(clip, str) else clip.identity())
        if clip is None or inspection is None:
            return None
        if isinstance(clip, str):
            video = video_of(clip)
            return video and replace(inspection, blockout=as_blockout(video, Unheard(Progress())))
        loader = clip.recording if isinstance(clip, ConformedInputs) else clip
        return replace(inspection, blockout=_opened(loader, loader.identity()))
    except InputError:  # a missing file is Load Blockout's to report
        return None


@lru_cache(maxsize=8)
def _opened(clip: BlockoutInputs, identity: Hashable) -> Blockout:
    """Every key that is pressed in the editor asks for it."""
    return clip.plan()


def _thumbnail(blockout: Blockout, number: int) -> str:
    """One frame, small, as a data URL."""
    return data_url(replace(blockout, size=shrunk(*blockout.size, _THUMBNAIL_SIDE)).frame(number))


def _handler(
    answer: Callable[[_Query], dict[str, Any]], query: type[_Query]
) -> Callable[[web.Request], Awaitable[web.Response]]:
    """The request handler that calls `answer`.

    Each route has one thread: the server stays responsive, and a clip that is asked for twice is
    read once.
    """
    thread = ThreadPoolExecutor(1, f"anygamerenderer-{answer.__name__}")

    async def handle(request: web.Request) -> web.Response:
        try:
            question = query.model_validate_json(await request.read())
        except ValidationError as error:
            field, problem = explain_fault(error.errors()[0], Wording("the request"))
            return web.json_response({"error": f"{field} {problem}"}, status=400)
        try:
            result = await asyncio.get_running_loop().run_in_executor(thread, answer, question)
        except AGRError as error:
            # This is the usual state of a half-typed spec, and no fault of the request.
            result = {"error": str(error)}
        return web.json_response(result)

    return handle


def add_routes() -> None:
    if server := getattr(PromptServer, "instance", None):
        for answer in (options, caption, inspect, plan, frame):
            server.routes.post(f"/anygamerenderer/{answer.__name__}")(
                _handler(answer, CaptionQuery)
            )
        for reply in (conform_frame, conform_whole, conform_plan):
            server.routes.post(f"/anygamerenderer/{reply.__name__}")(_handler(reply, ConformQuery))
        server.routes.post("/anygamerenderer/stamps")(_handler(stamps, FilesQuery))
        server.routes.post("/anygamerenderer/text")(_handler(text, TextQuery))
        server.app.middlewares.append(blame_one_input)
