"""The automatic plan: what was found in a recording, put as a plan that the user can correct, with what is in doubt."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..video.canvas import Size
from ..vision.boxes import as_boxes, overlaps
from ..vision.footage.survey import Survey
from .candidates import Candidate, Places
from .doubts import Doubt, seconds_of, when
from .plan import MAX_ITEMS, ConformPlan, Pick, PlanBox, Segment

_HUD_MARGIN = 0.01  # of the width: an outline's soft edge, and the panel behind lettering
_MOST_NAMED = 2  # doubts of one kind


@dataclass(frozen=True)
class Proposal:
    """An automatic plan. `Conformer.apply` paints it."""

    plan: ConformPlan
    doubts: tuple[Doubt, ...] = ()
    candidates: tuple[Candidate, ...] = ()


def propose_view(survey: Survey, size: Size, given: ConformPlan) -> Proposal:
    """Add a recording's borders and the HUD that keeps its place. A `given` crop stands, and no pick is covered."""
    places = Places(survey, size)
    picks = [*given.erase, *(pick for proxy in given.proxies for pick in proxy.picks)]
    crop = given.crop
    if not crop and survey.samples.size != survey.size:
        found = places.region((0, 0, *survey.samples.size))
        crop = found if all(map(found.has, picks)) else None
    hide = list(given.hide)
    doubts = []
    for fixture in survey.fixtures:
        region = places.region(fixture.box, math.ceil(_HUD_MARGIN * survey.size.width))
        if any(map(region.has, picks)) or _is_covered(region, hide):
            continue
        if fixture.sure and len(hide) < MAX_ITEMS:
            hide.append(region)
        else:
            message = f"What stays at {region} may be HUD, and was kept. If it is, hide that box."
            doubts.append(Doubt("may-be-hud", message, region))
    plan = given.model_copy(update={"crop": crop, "hide": hide})
    return Proposal(plan, tuple(doubts[:_MOST_NAMED]))


def _is_covered(region: PlanBox, others: Sequence[PlanBox]) -> bool:
    """Whether one of the others holds nearly all of a region."""
    shared = overlaps(as_boxes(region.corners), as_boxes([other.corners for other in others]))
    return bool((shared >= 0.9 * region.width * region.height).any())


def with_candidate(plan: ConformPlan, candidate: Candidate, colour: str) -> ConformPlan:
    """The plan with a candidate in that colour, by those of its picks that the plan leaves in view."""
    plan = without_candidate(plan, candidate)
    picks = candidate.picks_in(plan)
    if not picks:
        return plan
    proxy = plan.proxy_or_new(colour)
    # Each shot has a player of its own, but two in one shot are no longer one thing.
    shares_its_shot = any(candidate.is_during(pick) for pick in proxy.picks)
    alone = candidate.kind == "player" and (proxy.alone or not proxy.picks) and not shares_its_shot
    return plan.with_proxy(
        proxy.model_copy(update={"picks": [*proxy.picks, *picks], "alone": alone})
    )


def without_candidate(plan: ConformPlan, candidate: Candidate) -> ConformPlan:
    """The plan in which a candidate is neither coloured nor painted out."""
    plan = plan.with_picks(lambda pick: None if pick.candidate == candidate.number else pick)
    hide = [box for box in plan.hide if candidate.kind != "hud" or box != candidate.box]
    return plan.model_copy(update={"hide": hide})


def renumbered(plan: ConformPlan, candidates: Sequence[Candidate]) -> ConformPlan:
    """The plan with its automatic picks under the numbers that they have now: another crop or span gives others."""

    def now(pick: Pick) -> Pick:
        if not pick.candidate:
            return pick
        bare = pick.model_copy(update={"candidate": None})
        use = plan.use_of(pick.candidate)
        same = [each for each in candidates if bare in each.views]
        same += [each for each in candidates if each.color == use and each.is_during(pick)]
        number = same[0].number if same else len(candidates) + pick.candidate
        return pick.model_copy(update={"candidate": number})

    return plan.with_picks(now)


def propose_classes(
    view: Proposal, candidates: Sequence[Candidate], shots: Sequence[range], segment: Segment
) -> Proposal:
    """Add the candidates that are entities, unless `view` has some, and the HUD that moves about."""
    plan = view.plan
    doubts: list[Doubt] = []
    if not plan.proxies:
        for each in candidates:
            if each.color:
                plan = with_candidate(plan, each, each.color)
        proxies = [proxy.model_copy(update={"segment": segment}) for proxy in plan.proxies]
        plan = plan.model_copy(update={"proxies": proxies})
        doubts += (doubt for shot in shots for doubt in _doubts(plan, candidates, shot))
    if not plan.erase:
        overlays = [each for each in candidates if each.kind == "overlay" and each.picks_in(plan)]
        plan = plan.model_copy(update={"erase": [each.picks_in(plan)[0] for each in overlays]})
        doubts += (
            each.doubt("overlay", "is painted out, as HUD. Drop it if it is not.")
            for each in overlays
        )
    return Proposal(plan, (*doubts, *view.doubts), tuple(candidates))


def _doubts(plan: ConformPlan, candidates: Sequence[Candidate], shot: range) -> Iterator[Doubt]:
    shown = [
        each
        for each in candidates
        if each.shot == shot and each.kind != "overlay" and each.picks_in(plan)
    ]
    if not any(each.color for each in shown):
        message = f"No entity was found {when(shot)}, so all is grey. Pick each one."
        yield Doubt("no-entities", message, during=seconds_of(shot))
    left_out = [each for each in shown if each.is_unsure and not each.color][:_MOST_NAMED]
    for each in shown:
        if each.kind == "player" and each.is_unsure:
            yield each.doubt(
                "weak-entity",
                f"became {each.color}, as the player {when(shot)}, on little evidence. "
                "If it is not the player, drop it and take another.",
            )
        elif each.color and each.is_unsure:
            yield each.doubt(
                "may-be-scenery",
                f"became {each.color}, but was not seen to move. Drop it if it is scenery.",
            )
        elif each in left_out:
            yield each.doubt("left-out", "was left grey. Take it if it is an entity.")
