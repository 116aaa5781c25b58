"""The automatic plan: a survey of a recording, put as a plan that the user can correct, with what was left in doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..entities.boxes import as_boxes, overlaps, rescaled
from ..entities.footage.candidates import Patch
from ..entities.footage.evidence import Candidate, largest_of_each_frame
from ..entities.footage.naming import colour_name, palette_colours
from ..entities.footage.samples import Rectangle, Samples
from ..entities.footage.survey import Survey
from ..geometry import FPS
from ..progress import Progress
from ..prompt.spec import Color
from ..video.blockout import Blockout
from ..video.canvas import Size
from .footage import check_plan, stamp
from .plan import MAX_ITEMS, ConformPlan, Pick, ProxyPlan, Region

DoubtCode = Literal[
    "no-entities", "weak-entity", "may-be-scenery", "left-out", "overlay", "may-be-hud"
]

_PICKS = 3  # of a class, spread over the clip, so that they show it in different lights
_HUD_MARGIN = 2  # pixels of a sample: an outline's soft edge
_MOST_LEFT_OUT = 3  # that are named


@dataclass(frozen=True)
class Doubt:
    """Something that the automatic plan may have wrong."""

    code: DoubtCode
    message: str
    box: Region | None = None
    """Where to look, in the upright recording's pixels."""
    seconds: float | None = None
    """When to look, from the start of the span."""
    color: Color | None = None
    """The colour that the plan gives it, if any."""

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Proposal:
    """An automatic plan. `Conformer.apply` paints it, and drafts its spec."""

    plan: ConformPlan
    doubts: tuple[Doubt, ...]
    is_blockout: bool
    """Whether the recording has a blockout's colours already."""


def automatic_plan(
    recording: Blockout, progress: Progress, given: ConformPlan | None = None
) -> Proposal:
    """Find a recording's borders, HUD and classes of entity.

    What is `given` stands: its crop is kept, its hidden regions are added to, and its proxies are the only ones.
    """
    given = given or ConformPlan()
    check_plan(given, recording)
    size = recording.source.size
    samples = Samples.take(replace(recording, size=size, fit="stretch"), progress)
    hidden = [_in_samples(region, size, samples.size) for region in given.hide]
    picture = _in_samples(given.crop, size, samples.size) if given.crop else None
    survey = Survey.of(samples, picture, hidden)
    places = _Places(survey, size)
    is_blockout = survey.look.is_clean
    picks = [pick for proxy in given.proxies for pick in proxy.picks]

    crop = given.crop
    if not crop and survey.samples.size != samples.size:
        found = places.region((0, 0, *survey.samples.size))
        crop = found if all(_has(found, pick) for pick in picks) else None
    hide = list(given.hide)
    doubts = []
    for fixture in survey.fixtures:
        region = places.region(fixture.box, _HUD_MARGIN)
        if any(_has(region, pick) for pick in picks) or _is_covered(region, hide):
            continue
        if fixture.sure and len(hide) < MAX_ITEMS:
            hide.append(region)
        elif not is_blockout:
            message = f"What stays at {region} may be HUD, and was kept. If it is, hide that box."
            doubts.append(Doubt("may-be-hud", message, region))

    proxies = given.proxies
    if not proxies and not is_blockout:
        chosen = survey.entities or [c for c in survey.candidates if c.verdict == "doubtful"][:1]
        colours = dict(zip(chosen, palette_colours([each.rgb for each in chosen]), strict=True))
        proxies = [ProxyPlan(color=colours[each], picks=places.picks(each)) for each in chosen]
        doubts = [*_doubts_about_entities(survey, colours, places), *doubts]
    plan = ConformPlan(
        clip=stamp(recording),
        passthrough=is_blockout and not proxies,
        crop=crop,
        hide=hide,
        proxies=proxies,
    )
    return Proposal(plan, tuple(doubts), is_blockout)


@dataclass(frozen=True)
class _Places:
    """Puts what a survey found into the recording's pixels and seconds."""

    survey: Survey
    size: Size

    def region(self, box: Rectangle, margin: int = 0) -> Region:
        """A box of the surveyed picture, with a margin as far as the picture goes."""
        (scaled,) = rescaled(as_boxes(self.survey.uncropped(box, margin)), self.survey.size, self.size)
        left, top, right, bottom = scaled.round().astype(int).tolist()
        return Region(left, top, max(1, right - left), max(1, bottom - top))

    def seconds(self, patch: Patch) -> float:
        return round(self.survey.samples.numbers[patch.frame] / FPS, 3)

    def pick(self, patch: Patch) -> Pick:
        """The point that is deepest inside a patch."""
        deepest = np.argwhere(patch.depth == patch.depth.max())
        row, column = deepest[len(deepest) // 2] + patch.box[1::-1]
        region = self.region((column, row, column + 1, row + 1))
        x = region.x + region.width // 2
        return Pick(x=x, y=region.y + region.height // 2, time=self.seconds(patch))

    def picks(self, candidate: Candidate) -> list[Pick]:
        return [self.pick(patch) for patch in _clear_views(candidate.patches, _PICKS)]


def _clear_views(patches: Sequence[Patch], count: int) -> list[Patch]:
    """The thickest patch in each of `count` stretches of a clip."""
    largest = largest_of_each_frame(patches)
    stretches = np.array_split(np.arange(len(largest)), min(count, len(largest)))
    return [
        max((largest[index] for index in stretch), key=lambda patch: patch.depth.max())
        for stretch in stretches
    ]


def _doubts_about_entities(
    survey: Survey, colours: dict[Candidate, Color], places: _Places
) -> Iterator[Doubt]:
    if not colours:
        yield Doubt("no-entities", "No entity was found, so all is grey. Pick each one.")
    left_out = 0
    for candidate in survey.candidates:
        (view,) = _clear_views(candidate.patches, 1)
        name = colour_name(candidate.rgb)
        thing = f"The {name} thing at {places.pick(view)}"
        colour = colours.get(candidate)
        code: DoubtCode
        if colour and candidate.verdict == "doubtful":
            code = "weak-entity"
            message = f"{thing} is only the likeliest entity, and became {colour}. Check it."
        elif colour and not (candidate.followed or candidate.moves):
            code = "may-be-scenery"
            message = (
                f"{thing} became {colour}, but was not seen to move. Remove it if it is scenery."
            )
        elif candidate.overlay:
            code = "overlay"
            message = f"{thing} was taken for a {candidate.overlay}. It is grey, and still shows."
        elif not colour and candidate.verdict != "scenery" and left_out < _MOST_LEFT_OUT:
            left_out += 1
            code = "left-out"
            message = f"{thing} was left grey. Pick it if it is an entity."
        else:
            continue
        yield Doubt(code, message, places.region(view.box), places.seconds(view), colour)


def _corners(region: Region) -> Rectangle:
    return region.x, region.y, region.x + region.width, region.y + region.height


def _in_samples(region: Region, size: Size, sample_size: Size) -> Rectangle:
    """The smallest box of a sample's pixels that holds a region of the recording."""
    (box,) = rescaled(as_boxes(_corners(region)), size, sample_size)
    left, top = np.floor(box[:2]).astype(int).tolist()
    right, bottom = np.ceil(box[2:]).astype(int).tolist()
    return left, top, right, bottom


def _has(region: Region, pick: Pick) -> bool:
    left, top, right, bottom = _corners(region)
    return left <= pick.x < right and top <= pick.y < bottom


def _is_covered(region: Region, others: Sequence[Region]) -> bool:
    """Whether one of the others holds nearly all of a region."""
    shared = overlaps(as_boxes(_corners(region)), as_boxes([*map(_corners, others)]))
    return bool((shared >= 0.9 * region.width * region.height).any())
