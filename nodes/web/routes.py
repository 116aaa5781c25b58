"""What the page's scripts ask of the server. No result of a run depends on these."""

import asyncio
import base64
import io
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any, get_args

from aiohttp import web
from PIL import Image
from pydantic import BaseModel, ValidationError
from server import PromptServer

from ...anygamerenderer.entities.inspection import summary
from ...anygamerenderer.entities.inspection.inspector import Inspection, inspect_blockout
from ...anygamerenderer.entities.inspection.sheet import swatch
from ...anygamerenderer.entities.inspection.spec_review import review
from ...anygamerenderer.entities.proxies.proxy_map import COLOURS
from ...anygamerenderer.errors import AGRError, InputError
from ...anygamerenderer.geometry import FPS, MAX_FRAMES
from ...anygamerenderer.parsing import Wording, explain_fault
from ...anygamerenderer.progress import Progress
from ...anygamerenderer.prompt.caption import build_caption, check_caption
from ...anygamerenderer.prompt.spec import Kind, Shape, parse_spec
from ...anygamerenderer.prompt.styles import kind_of, load_styles
from ...anygamerenderer.render.windows import DEFAULT_WINDOW, plan_windows
from ...anygamerenderer.video.blockout import Blockout, plan_blockout
from ...anygamerenderer.video.canvas import Fit, Size, parse_size
from ..inspections import keep, recall, style_file
from ..recordings import open_recording, stamp

_UNASKED_FRAMES = 30 * FPS  # a longer clip is inspected only when the user asks
_THUMBNAILS = 4
_THUMBNAIL_SIDE = 224


class BlockoutInputs(BaseModel, frozen=True):
    """The inputs of a Load Blockout."""

    file: str
    start: float = 0
    duration: float = 0
    size: str = "auto"
    fit: Fit = "crop"
    fps: float = FPS

    def plan(self) -> Blockout:
        source = open_recording(self.file, self.fps)
        return plan_blockout(source, self.start, self.duration, parse_size(self.size), self.fit)


class CaptionQuery(BaseModel):
    spec: str = ""
    style: str = ""
    clip: BlockoutInputs | str | None = None
    """A Load Blockout's inputs, or else the token that a run gave for its blockout."""
    unasked: bool = False
    """Whether the page asks by itself, and not because the user did."""


def options(_: CaptionQuery) -> dict[str, Any]:
    """What the editor's menus offer: colours, shapes, kinds and styles."""
    choices = {
        "colors": {name: swatch(name) for name in COLOURS},
        "shapes": get_args(Shape),
        "kinds": get_args(Kind),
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
    spec = parse_spec(question.spec, warn=warnings.append)
    styles = load_styles(style_file()) if question.style.strip() or spec.style else {}
    inspection = _earlier_inspection(question.clip)
    findings = [{"field": "", "message": warning.removeprefix("spec: ")} for warning in warnings]
    return {
        "caption": check_caption(build_caption(spec, question.style, styles)),
        "findings": [*map(asdict, review(spec, inspection, question.style, styles)), *findings],
        "kinds": [kind_of(subject) for subject in spec.subjects],
        "checked": inspection is not None,
    }


def inspect(question: CaptionQuery) -> dict[str, Any]:
    """What the inspector finds in the clip. An earlier inspection is used again."""
    clip = question.clip
    inspection = _earlier_inspection(question.clip)
    if inspection is None:
        if not isinstance(clip, BlockoutInputs):
            raise InputError(
                "This blockout has not been read yet. Run the workflow, or an Inspect Blockout on it."
            )
        key = (clip, stamp(clip.file))
        blockout = clip.plan()
        if question.unasked and blockout.frame_count > _UNASKED_FRAMES:
            raise InputError("The clip is long, so it is checked when you fill from it, or run.")
        inspection = inspect_blockout(blockout, Progress())
        keep(key, inspection)
    return summary.as_json(inspection, inspection.notices)


def plan(question: CaptionQuery) -> dict[str, Any]:
    """What the model will see of a recording: its size, its windows and a few thumbnails."""
    if not isinstance(question.clip, BlockoutInputs):
        raise InputError("Choose a recording.")
    blockout = question.clip.plan()
    count = blockout.frame_count
    shown = sorted({(count - 1) * step // (_THUMBNAILS - 1) for step in range(_THUMBNAILS)})
    return {
        "summary": str(blockout),
        "windows": len(plan_windows(count, *blockout.size, DEFAULT_WINDOW)),
        "window": DEFAULT_WINDOW,
        "one_pass": count <= MAX_FRAMES,
        "warnings": blockout.warnings,
        "thumbnails": [
            {"frame": index, "url": _thumbnail(blockout.part(index, 1))} for index in shown
        ],
    }


def _earlier_inspection(clip: BlockoutInputs | str | None) -> Inspection | None:
    try:
        return recall((clip, stamp(clip.file)) if isinstance(clip, BlockoutInputs) else clip)
    except InputError:  # a missing file is Load Blockout's to report
        return None


def _thumbnail(blockout: Blockout) -> str:
    """The blockout's first frame, small, as a data URL."""
    longest = max(blockout.size)
    even_sides = [2 * max(1, round(side * _THUMBNAIL_SIDE / longest / 2)) for side in blockout.size]
    data = io.BytesIO()
    with closing(replace(blockout, size=Size(*even_sides)).frames()) as frames:
        Image.fromarray(next(frames)).save(data, "jpeg", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def _handler(
    answer: Callable[[CaptionQuery], dict[str, Any]],
) -> Callable[[web.Request], Awaitable[web.Response]]:
    """The request handler that calls `answer`.

    Each route has one thread: the server stays responsive, and a clip that is asked for twice is
    read once.
    """
    thread = ThreadPoolExecutor(1, f"anygamerenderer-{answer.__name__}")

    async def handle(request: web.Request) -> web.Response:
        try:
            question = CaptionQuery.model_validate_json(await request.read())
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
        for answer in (options, caption, inspect, plan):
            server.routes.post(f"/anygamerenderer/{answer.__name__}")(_handler(answer))
