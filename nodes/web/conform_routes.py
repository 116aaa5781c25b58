"""What Conform's editor asks of the server."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Literal

from pydantic import BaseModel, Field

from ...anygamerenderer.conform import summary
from ...anygamerenderer.conform.automatic import renumbered
from ...anygamerenderer.conform.conformer import Conformed, frame_of
from ...anygamerenderer.conform.editing import Action, clicked, stamped, taken
from ...anygamerenderer.conform.plan import ConformPlan, Pick, PlanBox
from ...anygamerenderer.errors import InputError, OtherFootageError
from ...anygamerenderer.geometry import FPS
from ...anygamerenderer.progress import Progress
from ...anygamerenderer.prompt.spec import Color
from ...anygamerenderer.video.blockout import Blockout
from ...anygamerenderer.video.canvas import Size, fitted_size
from ..conforming import KeptConformer, Turn, conformer_for
from ..recordings import BlockoutInputs
from .pictures import data_url

_PICTURE_SIDE = 1280
UNASKED_FRAMES = 30 * FPS
"""A longer clip is read whole only when the user asks."""

Answer = dict[str, Any]


class ConformedInputs(BaseModel, frozen=True):
    """The inputs of a Conform, and of the Load Blockout before it."""

    recording: BlockoutInputs
    plan: str

    def identity(self) -> Hashable:
        return self.recording.identity(), self.plan

    def result(self, unasked: bool) -> Conformed:
        kept = _conformer(self.recording)
        plan = kept.work(Turn.PAGE, lambda progress: kept.plan(self.plan, progress))
        turn = Turn.UNASKED if unasked else Turn.PAGE
        return kept.work(turn, lambda progress: kept.result(plan, progress))


class ConformQuery(BaseModel):
    clip: BlockoutInputs
    plan: str = ""
    masked: list[Color] = []
    """The colours whose MASK inputs are connected."""
    frame: int = Field(0, ge=0)
    find: Literal["auto", "colour"] | None = None
    """How to look for the things that get numbers. A blank plan is then made of those."""
    click: Pick | None = None
    action: Action = "pick"
    candidate: int | None = None
    """The number of a thing that is to take `color`, or else to be dropped."""
    color: Color | None = None


def _conformer(clip: BlockoutInputs) -> KeptConformer:
    return conformer_for(clip.identity(), clip.plan)


def _with_plan(
    answer: Callable[[ConformQuery, KeptConformer, ConformPlan, Progress], Answer],
) -> Callable[[ConformQuery], Answer]:
    """A route that has the clip's conformer to itself, and the plan in full: the automatic one if it is blank."""

    @wraps(answer)
    def route(question: ConformQuery) -> Answer:
        kept = _conformer(question.clip)

        def task(progress: Progress) -> Answer:
            found = question.find and kept.propose(progress, question.masked, question.find)
            if found and not question.plan.strip():
                return answer(question, kept, found.plan, progress)
            plan = kept.plan(question.plan, progress, question.masked)
            if candidates := kept.found.candidates:
                plan = renumbered(plan, candidates)
            return answer(question, kept, plan, progress)

        try:
            return kept.work(Turn.PAGE, task)
        except OtherFootageError as error:
            return {"error": str(error), "faults": [{"field": "clip", "message": str(error)}]}

    return route


@_with_plan
def conform_frame(
    question: ConformQuery, kept: KeptConformer, plan: ConformPlan, _: Progress
) -> Answer:
    """A quick preview of one frame, before and after, with the numbered things of its shot."""
    recording = kept.conformer.recording
    number = min(question.frame, recording.frame_count - 1)
    shown = _shown(question, kept, plan, number)
    whole = PlanBox(0, 0, *recording.source.size)
    found = kept.found
    changed = {it.number for it in found.candidates if it.use_in(plan) != it.use_in(found.plan)}
    doubts = [it for it in found.doubts if it.candidate not in changed]
    size = _picture_size(recording.source.aspect)
    return {
        "frames": recording.frame_count,
        "plan": plan.as_json(),
        "doubts": summary.doubts_as_json(shown.with_doubts(doubts).doubts),
        "warnings": shown.blockout.warnings,
        "candidates": [
            {
                "number": it.number,
                "noun": it.noun,
                "use": it.use_in(plan),
                "view": it.picks_in(plan)[0].model_dump(),
            }
            for it in found.candidates
            if number in it.shot and it.kind != "hud" and it.picks_in(plan)
        ],
        "before": {"url": data_url(frame_of(recording, number, size)), "span": whole},
        "after": {
            "url": data_url(shown.blockout.frame(number)),
            "span": _span(shown.blockout, plan.crop or whole),
        },
    }


def conform_whole(question: ConformQuery) -> Answer:
    """Follow the plan through the whole clip if that needs no model, so that previews and clicks use its tracks."""
    kept = _conformer(question.clip)
    if question.masked:
        raise InputError("The preview uses no masks. You see their result once you run.")
    if kept.conformer.recording.frame_count > UNASKED_FRAMES:
        raise InputError("The clip is long, so until you run, a preview goes by the nearby frames.")
    conformed = ConformedInputs(recording=question.clip, plan=question.plan).result(unasked=True)
    return {"summary": summary.as_text(conformed, conformed.inspect(Progress()))}


@_with_plan
def conform_plan(
    question: ConformQuery, kept: KeptConformer, plan: ConformPlan, _: Progress
) -> Answer:
    """The plan, after any click, and with any numbered thing taken or dropped."""
    conformer = kept.conformer
    if question.click:
        number = min(question.frame, conformer.recording.frame_count - 1)
        click = question.click.model_copy(update={"time": round(number / FPS, 3)})
        shown = _shown(question, kept, plan, number)
        plan = clicked(conformer, plan, shown, click, question.color, question.action)
    for each in kept.found.candidates:
        if each.number == question.candidate:
            plan = taken(plan, each, question.color)
    return {"plan": stamped(plan, conformer.recording).as_json()}


def _shown(question: ConformQuery, kept: KeptConformer, plan: ConformPlan, frame: int) -> Conformed:
    """The classes that come from masks are left out: only a run has those."""
    proxies = [
        it for it in plan.proxies if it.color not in question.masked and it.segment != "mask"
    ]
    passthrough = plan.passthrough and not question.masked
    return kept.shown(
        plan.model_copy(update={"proxies": proxies, "passthrough": passthrough}), frame
    )


def _span(blockout: Blockout, crop: PlanBox) -> list[float]:
    """The box of the recording that a blockout's frame covers, once its crop has been cut or padded to fit."""
    fitted = fitted_size(blockout.source.aspect, blockout.size, blockout.fit)
    width = crop.width * blockout.size.width / fitted.width
    height = crop.height * blockout.size.height / fitted.height
    return [crop.x + (crop.width - width) / 2, crop.y + (crop.height - height) / 2, width, height]


def _picture_size(aspect: float) -> Size:
    sides = (min(1, aspect), min(1, 1 / aspect))
    return Size(*(2 * round(side * _PICTURE_SIDE / 2) for side in sides))
