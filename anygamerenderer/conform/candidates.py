"""A shot's candidates: the player, the other entities, and the things that the user may take for such."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np

from ..geometry import FPS
from ..progress import Progress
from ..prompt.spec import Color
from ..video.canvas import Size
from ..vision.boxes import Rectangle, as_boxes, as_rectangle, holds, rescaled
from ..vision.footage.evidence import ColourClass, largest_of_each_frame
from ..vision.footage.naming import RGB, colour_name, has_hue, palette_colours
from ..vision.footage.scenery import encode
from ..vision.footage.survey import Survey
from ..vision.proxies.proxy_map import COLOURS
from ..vision.regions import Region
from .doubts import Doubt, DoubtCode, Outline, seconds_of
from .keying import learn_colours
from .objects import CLEAR_LEAD, Thing, find_things
from .plan import ConformPlan, Pick, PlanBox
from .sam2 import Sam2
from .segmenting import closer, overlap
from .ways import EXACT, ROUGH, KeyCheck

PLAYER: Color = "red"
_NOUNS = {
    "player": "the player",
    "class": "all like it",
    "thing": "one thing",
    "overlay": "moving HUD",
    "hud": "HUD",
}
_PICKS = 3  # of a class, spread over the shot, so that they show it in different lights
_MOVERS = 2  # things besides the player that SAM 2 follows unasked
_SPARE = 5  # things of a shot that are numbered, and left grey
_FAR_BEHIND = 8  # the player's lead in score, from which a thing is not worth a number


@dataclass(frozen=True)
class Candidate:
    """Something that was found in a shot. The sheet shows its number."""

    kind: Literal["player", "class", "thing", "overlay", "hud"]
    shot: range
    views: tuple[Pick, ...]
    """The best first: boxes around a thing, or points on a class that is followed by its colour."""
    box: PlanBox
    """Around the first of those."""
    rgb: RGB = (128, 128, 128)
    color: Color | None = None
    """What the automatic plan paints it."""
    is_unsure: bool = False
    number: int = 0

    def picks_in(self, plan: ConformPlan) -> list[Pick]:
        """Its picks, of the views that a plan neither crops nor hides."""
        views = [it.model_copy(update={"candidate": self.number}) for it in self.views]
        return [*filter(plan.shows, views)][: None if self.kind == "class" else 1]

    def use_in(self, plan: ConformPlan) -> str:
        """Its colour in a plan, or else "erased", "hidden" or "grey"."""
        return plan.use_of(self.number) or ("grey" if self.picks_in(plan) else "hidden")

    @property
    def noun(self) -> str:
        return _NOUNS[self.kind]

    def is_in(self, shot: range) -> bool:
        return round(self.views[0].time * FPS) in shot

    def is_during(self, pick: Pick) -> bool:
        return round(pick.time * FPS) in self.shot

    def doubt(self, code: DoubtCode, ending: str) -> Doubt:
        view = self.views[0]
        message = f"Number {self.number}, the {colour_name(self.rgb)} thing at {view.time:.2f} s, {ending}"
        during = seconds_of(self.shot)
        return Doubt(
            code, message, self.box, view.time, self.color, view.middle, during, self.number
        )


@dataclass(frozen=True)
class Places:
    """Puts what a shot's survey found into the recording's pixels and seconds."""

    survey: Survey
    size: Size
    shot: range = range(0)

    def region(self, box: Rectangle, margin: int = 0) -> PlanBox:
        """A box of the surveyed picture, with a margin as far as the picture goes."""
        uncropped = as_boxes(self.survey.uncropped(box, margin))
        left, top, right, bottom = as_rectangle(rescaled(uncropped, self.survey.size, self.size))
        return PlanBox(left, top, max(1, right - left), max(1, bottom - top))

    def _seconds(self, patch: Region) -> float:
        return round((self.shot.start + self.survey.samples.numbers[patch.frame]) / FPS, 3)

    def of_thing(self, thing: Thing) -> Candidate:
        boxes = [(self.region(it.box), self._seconds(it)) for it in thing.views]
        views = tuple(Pick(**box._asdict(), time=time) for box, time in boxes)
        rgb = np.median(thing.pixels, axis=0).astype(int)
        return Candidate("thing", self.shot, views, boxes[0][0], cast(RGB, tuple(rgb.tolist())))

    def of_group(self, group: ColourClass, each: bool = False) -> Candidate:
        """With `each`, it has a point on every entity of one frame, for SAM 2 to follow."""
        patches = _all_at_once(group.patches) if each else _clear_views(group.patches)
        points = [self.region((x, y, x + 1, y + 1)) for x, y in (it.middle for it in patches)]
        views = tuple(
            Pick(x=box.x + box.width // 2, y=box.y + box.height // 2, time=self._seconds(patch))
            for box, patch in zip(points, patches, strict=True)
        )
        kind: Literal["overlay", "class"] = "overlay" if group.overlay else "class"
        box = self.region(patches[0].box)
        return Candidate(kind, self.shot, views, box, group.rgb, is_unsure=not group.moves)


def _clear_views(patches: Sequence[Region]) -> list[Region]:
    """The thickest patch in each of a few stretches of a shot."""
    largest = largest_of_each_frame(patches)
    stretches = np.array_split(np.array(largest), min(_PICKS, len(largest)))
    return [max(stretch, key=lambda patch: patch.depth.max()) for stretch in stretches]


def _all_at_once(patches: Sequence[Region]) -> list[Region]:
    areas = np.bincount([patch.frame for patch in patches], [patch.area for patch in patches])
    shown = [patch for patch in patches if patch.frame == areas.argmax()]
    return [patch for patch in shown if 10 * patch.area >= max(it.area for it in shown)]


def candidates_by_colour(places: Places) -> list[Candidate]:
    """With no model: the colours that stand out, each painted in the palette's nearest."""
    survey = places.survey
    doubtful = [each for each in survey.candidates if each.verdict == "doubtful"]
    chosen = survey.entities or doubtful[:1]
    colours = palette_colours([each.rgb for each in chosen])
    spare = [replace(places.of_group(it), is_unsure=True) for it in doubtful if it not in chosen]
    coloured = [
        replace(places.of_group(it), color=colour)
        for it, colour in zip(chosen, colours, strict=True)
    ]
    return [*coloured, *spare[:_SPARE]]


def candidates_by_objects(
    places: Places, model: Sam2, progress: Progress, follows_each: bool
) -> list[Candidate]:
    """The player, the colour classes that SAM 2 confirms, the things that move by themselves, and a few more."""
    survey = places.survey
    things = find_things(model, survey.samples, progress)
    classes = _confirmed(model, survey)
    is_unsure = any(it.score > things[0].score - CLEAR_LEAD for it in things[1:])
    player = things[0] if things else None
    lone = None
    crowds = [group for group, check in classes.items() if check.is_crowd]
    if player and is_unsure and any(_lies_on(player, it) for it in crowds):
        # One of a crowd is the player only if the camera follows it, and follows nothing that is one of a kind.
        lone = next((it for it in classes if it.followed and it not in crowds), None)
        player = player if player.evidence.is_followed and not lone else None
    others = [
        it
        for it in things
        if it is not player and not any(holds(box, it.views[0].box) for box in survey.left_out)
    ]
    first = None
    entities = []
    for group, check in classes.items():
        own = [it for it in others if _lies_on(it, group)]
        others = [it for it in others if it not in own]
        if player and _lies_on(player, group) and not check.is_crowd:
            player = _with_its_paint(player, check, model, survey)
        if group is lone:
            first = places.of_group(group)
        elif not (player and _is_part_of(group, player, survey.samples.size)):
            by_key = check.agreement >= EXACT or check.is_crowd or not own
            found = places.of_group(group, follows_each) if by_key else places.of_thing(own[0])
            moves = group.moves or any(it.evidence.moves for it in own)
            entities.append(replace(found, is_unsure=not moves))
    movers = [it for it in others if it.evidence.is_entity][:_MOVERS]
    spare = [
        replace(places.of_thing(it), is_unsure=it.evidence.is_entity)
        for it in others
        if it not in movers and it.score > things[0].score - _FAR_BEHIND
    ]
    rest = [*_painted([*entities, *map(places.of_thing, movers)]), *spare[:_SPARE]]
    if first := (places.of_thing(player) if player else first):
        return [replace(first, kind="player", color=PLAYER, is_unsure=is_unsure), *rest]
    return rest


def _confirmed(model: Sam2, survey: Survey) -> dict[ColourClass, KeyCheck]:
    """The colours whose patches are whole things to SAM 2. One that hardly stands out must give its very masks."""
    doubtful = [it for it in survey.candidates if it.verdict == "doubtful" and has_hue(it.rgb)]
    checks = {}
    for group in (*survey.entities, *doubtful[:1]):
        pixels = [survey.samples.frames[it.window][it.mask] for it in _clear_views(group.patches)]
        check = KeyCheck.of(model, survey, learn_colours(survey, pixels))
        if check.agreement >= (ROUGH if group.verdict == "entity" else EXACT):
            checks[group] = check
    return checks


def _with_its_paint(thing: Thing, check: KeyCheck, model: Sam2, survey: Survey) -> Thing:
    """A thing with all that has its colour and is joined to it, if SAM 2 also takes that for one."""
    first, *others = thing.views
    picture = survey.samples.frames[first.frame]
    for body in check.keyer(picture):
        is_more = 2 * body.shared(first) > first.area and overlap(body, first) < EXACT
        if (
            is_more
            and body.area > first.area
            and overlap(body, closer(model, picture, body)) >= EXACT
        ):
            return replace(thing, views=[replace(body, frame=first.frame), *others])
    return thing


def _lies_on(thing: Thing, group: ColourClass) -> bool:
    """Whether a thing is one of a class."""
    return bool(group.all_shades[encode(thing.pixels)].mean() > 0.4)


def _is_part_of(group: ColourClass, thing: Thing, size: Size) -> bool:
    """Whether a colour shows hardly anywhere but on a thing, and along the picture's edge as a HUD does."""
    seen = thing.evidence.sightings
    is_its_colour = _lies_on(thing, group)
    reach = max(thing.views[0].mask.shape) // 4  # its limbs move
    on_it = [
        (it.frame in seen and seen[it.frame].is_at(*it.middle, reach))
        or (is_its_colour and Outline.of(it, size).is_at_edge)
        for it in group.patches
    ]
    return bool(np.average(on_it, weights=np.sqrt([it.area for it in group.patches])) > 0.7)


def _painted(entities: Sequence[Candidate]) -> Iterator[Candidate]:
    """Each in the palette's nearest colour. The player's is kept for the player."""
    entities = entities[: len(COLOURS) - 1]
    colours = palette_colours([each.rgb for each in entities])
    free = cast(Color, next(it for it in COLOURS[::-1] if it not in colours))
    for each, colour in zip(entities, colours, strict=True):
        yield replace(each, color=free if colour == PLAYER else colour)
