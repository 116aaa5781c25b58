"""Changing a plan: by the words of a command line, and by a click."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import ValidationError

from ..errors import InputError
from ..parsing import explain_error
from ..video.blockout import Blockout
from ..vision.boxes import as_boxes, as_rectangle, centres, holds
from ..vision.footage.naming import has_hue, palette_colours
from ..vision.proxies.proxy_map import COLOURS
from .automatic import with_candidate, without_candidate
from .candidates import PLAYER, Candidate
from .conformer import Conformed, Conformer
from .following import Followed
from .footage import Footage, Spot, fitted, stamp
from .plan import (
    PICK_LISTS,
    PLAN_WORDING,
    ConformPlan,
    Pick,
    PlanBox,
    ProxyPlan,
    ProxyShape,
    Segment,
)

Action = Literal["pick", "alone", "add", "subtract"]

_NUMBER = r"\s*(-?\d+(?:\.\d*)?|-?\.\d+)\s*"
_PICK = rf"([^:]+):{_NUMBER},{_NUMBER}(?:,{_NUMBER},{_NUMBER})?(?:@{_NUMBER}s?\s*)?"


def parse_pick(text: str, option: str = "--pick") -> ProxyPlan:
    """`COLOR:X,Y[,W,H][@SECONDS]`, as a class with that one pick."""
    match = re.fullmatch(_PICK, text)
    if not match:
        raise InputError(
            f'{option} "{text}" is not understood. Give COLOR:X,Y for a point or COLOR:X,Y,W,H for a box, '
            "and then any @SECONDS, such as red:320,180@1.5."
        )
    pick = dict(zip(("x", "y", "width", "height", "time"), match.groups()[1:], strict=True))
    return _class(f'{option} "{text}"', match[1], [pick | {"time": pick["time"] or 0}])


def parse_take(text: str) -> tuple[int, str]:
    """`N=COLOR`, as a candidate's number and a colour."""
    match = re.fullmatch(r"\s*#?(\d{1,9})\s*[=:](.+)", text)
    if not match:
        raise InputError(
            f'--take "{text}" is not understood. Give a number from the sheet and a colour, such as 3=blue.'
        )
    return int(match[1]), _class(f'--take "{text}"', match[2], []).color


def _class(name: str, colour: str, picks: list[dict[str, object]]) -> ProxyPlan:
    try:
        return ProxyPlan.model_validate({"color": colour, "picks": picks})
    except ValidationError as error:
        raise explain_error(error, name, PLAN_WORDING) from error


@dataclass(frozen=True)
class Amendments:
    """What a command line adds to a plan."""

    picks: Sequence[ProxyPlan] = ()
    crop: PlanBox | None = None
    hide: Sequence[PlanBox] = ()
    segment: Segment = "auto"
    shape: ProxyShape | None = None
    take: Sequence[tuple[int, str]] = ()
    drop: Sequence[int] = ()
    corrections: Sequence[tuple[Action, ProxyPlan]] = ()

    def applied_to(self, plan: ConformPlan) -> ConformPlan:
        """The plan with what must be known before anything is looked for."""
        for picked in self.picks:
            plan = _with(plan, picked.color, "pick", picked.picks)
        plan = _checked(plan, crop=self.crop or plan.crop, hide=[*plan.hide, *self.hide])
        return self._styled(plan)

    def corrected(self, plan: ConformPlan, candidates: Sequence[Candidate]) -> ConformPlan:
        """The plan with the corrections to what was found."""
        for number in self.drop:
            plan = without_candidate(plan, _numbered(candidates, number, "--drop"))
        for number, colour in self.take:
            plan = with_candidate(plan, _numbered(candidates, number, "--take"), colour)
            if plan.use_of(number) != colour:
                raise InputError(f"--take {number}: that thing is hidden or cropped away.")
        for action, picked in self.corrections:
            plan = _with(plan, picked.color, action, picked.picks)
        return self._styled(_checked(plan))

    def _styled(self, plan: ConformPlan) -> ConformPlan:
        """The plan with the `segment` and the `shape`, where those are given, in every class."""
        for proxy in plan.proxies:
            segment = proxy.segment if self.segment == "auto" else self.segment
            changes = {"segment": segment, "shape": self.shape or proxy.shape}
            plan = plan.with_proxy(proxy.model_copy(update=changes))
        return plan


def _numbered(candidates: Sequence[Candidate], number: int, option: str) -> Candidate:
    if not 1 <= number <= len(candidates):
        known = f"1 to {len(candidates)}" if candidates else "no numbers"
        raise InputError(f"{option} {number}: the sheet has {known}. Write it with --sheet.")
    return candidates[number - 1]


def stamped(plan: ConformPlan, recording: Blockout) -> ConformPlan:
    """The plan as it is stored: checked against its recording, and with that recording's identity."""
    return fitted(plan, recording).model_copy(update={"clip": stamp(recording)})


def _with(plan: ConformPlan, colour: str, action: Action, picks: Sequence[Pick]) -> ConformPlan:
    known = plan.proxy(colour)
    if known is None and action in ("add", "subtract"):
        raise InputError(
            f"Nothing is {colour}, so there is nothing to {action} that part to or from."
        )
    if known and action == "alone" and not known.alone:
        raise InputError(f"{colour} is a whole class already. Give the one entity a free colour.")
    proxy = plan.proxy_or_new(colour)
    name = "picks" if action in ("pick", "alone") else action
    changes = {name: [*getattr(proxy, name), *picks], "alone": proxy.alone or action == "alone"}
    if action != "pick" and proxy.segment == "colour":
        changes["segment"] = "auto"
    return plan.with_proxy(proxy.model_copy(update=changes))


def _checked(plan: ConformPlan, **changes: object) -> ConformPlan:
    """The plan with those fields changed, or `InputError` if it has grown past a limit."""
    try:
        return ConformPlan.model_validate(plan.model_copy(update=changes).as_json())
    except ValidationError as error:
        raise explain_error(error, "plan", PLAN_WORDING) from error


def clicked(
    conformer: Conformer,
    plan: ConformPlan,
    shown: Conformed,
    click: Pick,
    colour: str | None = None,
    action: Action = "pick",
) -> ConformPlan:
    """The plan after a click, or a dragged box, on what is `shown`.

    To `pick` a coloured entity with a click leaves it grey, and with a box picks it anew. With no `colour`, a new thing
    gets the free one that suits it best, and a part goes with the nearest entity.
    """
    footage = Footage(conformer.recording, plan.crop)
    if not (footage.crop.has(click) and plan.shows(click)):
        raise InputError("That is outside the picture or its crop, or in a hidden box.")
    spot = footage.place(click)
    shot = conformer.shots.shot_of(spot.frame)
    followed = shown.followed or Followed(footage.size)
    classes = dict(enumerate(shown.plan.proxies))
    bodies = [body for body in followed.bodies(spot.frame) if body.group in classes]
    under = followed.body_at(spot)
    if under:  # an entity that has its own colour may also be left out of its class
        under = next((it for it in bodies if it.iou(under) > 0.5), under)
    if action in ("add", "subtract"):
        bodies = [body for body in bodies if colour in (None, classes[body.group].color)]
        if not bodies:
            raise InputError(
                f"Nothing is {colour or 'coloured'} in this frame. Pick the entity first."
            )
        away = np.hypot(*(centres(as_boxes([it.box for it in bodies])) - spot.middle).T)
        body = under if under and under in bodies else bodies[away.argmin()]
        proxy = classes[body.group]
        if action == "add":  # parts are subtracted last, so an earlier one would win
            apart = [it for it in proxy.subtract if not _meet(footage.place(it), spot)]
            proxy = proxy.model_copy(update={"subtract": apart})
            plan = plan.with_proxy(proxy)
        meant = footage.pick_of(body, click.time)
        points = [
            it
            for it in proxy.picks
            if it.candidate and not it.width and footage.place(it).frame in shot
        ]
        if proxy.segment != "sam2" and len({it.candidate for it in points}) == 1:
            # Each of a key's points would be followed by itself, and would undo the correction.
            picks = [it for it in proxy.picks if it not in points]
            picks.append(meant.model_copy(update={"candidate": points[0].candidate}))
            plan = plan.with_proxy(proxy.model_copy(update={"picks": picks}))
        elif sum(it.group == body.group for it in bodies) > 1:  # say which of them is meant
            plan = _with(plan, proxy.color, "pick", [meant])
        return _checked(_with(plan, proxy.color, action, [click]))
    segment = _segment_of(plan)
    if under and (known := classes.get(under.group)):
        if action == "pick" and not colour:
            colour = known.color
        if under.track not in followed.kept:
            undone = followed.exclusions.get(under.track, set())
            exclude = [point for point in known.exclude if footage.place(point) not in undone]
            plan = plan.with_proxy(known.model_copy(update={"exclude": exclude}))
            if undone and action == "pick" and colour == known.color:
                return plan
        else:
            is_anew = bool(click.width) and colour == known.color
            counts = (sum(it.group == under.group for it in followed.bodies(at)) for at in shot)
            if known.alone or max(counts) == 1:
                known = _outside(known, shot, footage)
            if not is_anew and _reaches(known, shot, footage):
                known = known.model_copy(update={"exclude": [*known.exclude, click]})
            plan = plan.with_proxy(known)
            if not (known.picks or is_anew or known.keys):
                others = [it for it in plan.proxies if it is not known]
                plan = plan.model_copy(update={"proxies": others})
            if action == "pick" and not click.width:
                return _checked(plan)
            if not click.width:  # at a point, SAM 2 may see only a part of it
                click = footage.pick_of(under, click.time)
    colour = colour or _free_colour(plan, footage.pixels_at(click), action)
    if action == "pick":
        plan = plan.with_proxy(plan.proxy_or_new(colour, segment))
    return _checked(_with(plan, colour, action, [click]))


def taken(plan: ConformPlan, candidate: Candidate, colour: str | None) -> ConformPlan:
    """The plan with a candidate in that colour, or dropped."""
    segment = _segment_of(plan)
    plan = without_candidate(plan, candidate)
    if colour and candidate.picks_in(plan):
        plan = plan.with_proxy(plan.proxy_or_new(colour, segment))
        return with_candidate(plan, candidate, colour)
    return plan


def _meet(one: Spot, other: Spot) -> bool:
    """Whether two picks are in one frame, and either's middle is on the other."""
    pairs = ((one, other), (other, one))
    is_on = (holds(as_rectangle((it.place * 2)[:4]), (*on.middle, *on.middle)) for it, on in pairs)
    return one.frame == other.frame and any(is_on)


def _segment_of(plan: ConformPlan) -> Segment:
    """For a new class. A plan that does without SAM 2 goes on without it."""
    return "colour" if {it.segment for it in plan.proxies} - {"mask"} == {"colour"} else "auto"


def _outside(proxy: ProxyPlan, shot: range, footage: Footage) -> ProxyPlan:
    """A class without its picks in one shot."""
    lists = {
        name: [it for it in getattr(proxy, name) if footage.place(it).frame not in shot]
        for name in PICK_LISTS
    }
    return proxy.model_copy(update=lists)


def _reaches(proxy: ProxyPlan, shot: range, footage: Footage) -> bool:
    """Whether a class is looked for in a shot. The user's picks hold in other shots too, and Conform's do not."""
    holds = (not it.candidate or footage.place(it).frame in shot for it in proxy.picks)
    return bool(proxy.keys) or any(holds)


def _free_colour(plan: ConformPlan, pixels: np.ndarray, action: Action) -> str:
    free = [colour for colour in COLOURS if not plan.proxy(colour)]
    if not free:
        raise InputError(
            "All nine colours are in use. Choose the one that this entity should have."
        )
    red, green, blue = np.median(pixels, axis=0).astype(int).tolist()
    (nearest,) = palette_colours([(red, green, blue)])
    if action == "alone" and PLAYER in free:
        return PLAYER
    return nearest if has_hue((red, green, blue)) and nearest in free else free[0]
