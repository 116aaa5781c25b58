"""Conforming a recording by a plan: find each class's entities, follow them, and paint them in a grey world."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from ..geometry import FPS
from ..inspection.inspector import Inspection, inspect_blockout, inspect_grey_blockout
from ..progress import Progress
from ..video.blockout import Blockout
from ..video.canvas import Frame, Size, canvas_for
from ..video.write import FLAT_X264, write_video
from .automatic import Proposal, propose_classes, propose_view, renumbered
from .candidates import Candidate, Places, candidates_by_colour, candidates_by_objects
from .doubts import Doubt
from .finding import SURVEYED, Finder
from .following import Followed
from .footage import Footage, fitted, stamp
from .given_masks import GivenMasks
from .painting import ConformedSource, Painter
from .plan import DEFAULT_SAM2, PICK_LISTS, ConformPlan, Pick, Segment
from .sam2 import Sam2, lend_sam2
from .shots import Shots
from .ways import Model, Way
from .world import GreyWorld

Lender = Callable[[str], AbstractContextManager[Sam2]]
"""Gives the model of that name, on a device, for as long as one piece of work takes."""

_METHOD = 2  # is in the resume key: raise it when the same plan comes to paint other pixels
_SPEC_SHAPES = {"box": "box", "cylinder": "cylinder", "ellipsoid": "sphere"}


@dataclass(frozen=True)
class Conformed:
    """A conformed recording."""

    plan: ConformPlan
    blockout: Blockout
    doubts: tuple[Doubt, ...] = ()
    painter: Painter | None = None
    """None where the recording passes through untouched."""
    followed: Followed | None = None

    @property
    def _is_repainted(self) -> bool:
        return self.painter is not None and self.painter.world is not None

    def with_doubts(self, about_plan: Sequence[Doubt]) -> "Conformed":
        """A copy that also has the plan's doubts, less those that the plan or the result has settled."""
        standing = [doubt for doubt in about_plan if not self._settles(doubt)]
        return replace(self, doubts=(*standing, *self.doubts))

    def _settles(self, doubt: Doubt) -> bool:
        """Whether what was left out is coloured after all, or what was doubted has been dropped."""
        if doubt.code == "left-out" and doubt.point and self.painter and self.followed:
            x, y = doubt.point
            pick = Pick(x=x, y=y, time=doubt.seconds or 0)
            spot = self.painter.footage.place(pick)
            bodies = self.followed.bodies(spot.frame)
            return any(
                it.group < len(self.plan.proxies) and it.is_at(*spot.middle) for it in bodies
            )
        if doubt.code == "no-entities" and doubt.during:
            first, last = doubt.during
            return any(first <= it.time < last for each in self.plan.proxies for it in each.picks)
        use = "erased" if doubt.code == "overlay" else doubt.color
        return doubt.candidate is not None and self.plan.use_of(doubt.candidate) != use

    def inspect(self, progress: Progress) -> Inspection:
        """What the inspector finds in it."""
        if self._is_repainted:
            return inspect_grey_blockout(self.blockout, progress, lambda _: None)
        return inspect_blockout(self.blockout, progress)

    def save(self, path: Path, progress: Progress) -> Inspection:
        """Write the blockout, and inspect each frame as it goes by."""
        blockout = self.blockout
        if not self._is_repainted:
            blockout.save(path, progress)
            return self.inspect(progress)
        with write_video(
            path, blockout.size, blockout.sound(), blockout.tags, x264=FLAT_X264
        ) as writer:
            return inspect_grey_blockout(blockout, progress, writer.add_frame)

    def draft(self, inspection: Inspection) -> dict[str, Any]:
        """A spec whose phrases are left to fill."""
        spec = inspection.draft()
        shapes = [proxy.shape for proxy in self.plan.proxies if proxy.shape in _SPEC_SHAPES]
        if shapes:
            spec["shape"] = _SPEC_SHAPES[max(shapes, key=shapes.count)]
        return spec


class Conformer:
    """Conforms one span of a recording. It keeps what it has found, so that another plan costs only what differs."""

    def __init__(
        self, recording: Blockout, sam2_model: str = DEFAULT_SAM2, lend: Lender = lend_sam2
    ) -> None:
        """The result has the size of `recording`. If that size was left on auto, it follows the shape of the crop."""
        self.recording = recording
        self._sam2_model = sam2_model
        self._lend = lend
        self.shots = Shots(recording)
        self._candidates: dict[object, list[Candidate]] = {}
        self._ways: dict[object, Way] = {}
        self._automatic: dict[str, str] = {}

    @contextmanager
    def _model(self) -> Iterator[Model]:
        with ExitStack() as lent:
            yield cache(lambda: lent.enter_context(self._lend(self._sam2_model)))

    def propose(
        self, progress: Progress, given: ConformPlan | None = None, segment: Segment = "auto"
    ) -> Proposal:
        """The automatic plan. What is `given` stands: its boxes are added to, and its classes are the only ones."""
        given = fitted(given or ConformPlan(), self.recording)
        view = self._view(given.model_copy(update={"clip": stamp(self.recording)}), progress)
        survey = self.shots.survey(self.shots.span, view.plan, progress)
        if survey.look.is_clean:
            proposal = Proposal(view.plan.model_copy(update={"passthrough": not given.proxies}))
        else:
            candidates = self.candidates(given, progress, segment)
            players = [
                it.views[0] for it in candidates if it.kind == "player" and not given.proxies
            ]
            hide = [
                it for it in view.plan.hide if it in given.hide or not any(map(it.has, players))
            ]
            view = replace(view, plan=view.plan.model_copy(update={"hide": hide}))
            proposal = propose_classes(view, candidates, self._surveyed(progress), segment)
        if _choices(given) == _choices(ConformPlan()):
            self._automatic[_choices(proposal.plan)] = f"automatic {segment}"
        return proposal

    def _view(self, given: ConformPlan, progress: Progress) -> Proposal:
        survey = self.shots.survey(self.shots.span, given, progress, find_borders=True)
        return propose_view(survey, self.recording.source.size, given)

    def _surveyed(self, progress: Progress) -> list[range]:
        shots = self.shots.ranges(progress)
        return [shot for shot in shots if len(shot) >= SURVEYED] or [max(shots, key=len)]

    def candidates(
        self, plan: ConformPlan, progress: Progress, segment: Segment = "auto"
    ) -> list[Candidate]:
        """All that is found within a plan's crop, numbered from 1. Its picks and hidden boxes change no number."""
        if plan.proxies and all(proxy.segment in ("colour", "mask") for proxy in plan.proxies):
            segment = "colour"
        view = self._view(ConformPlan(crop=plan.crop), progress).plan
        if (key := (view.crop, segment)) not in self._candidates:
            found: list[Candidate] = []
            with self._model() as model:
                for shot in self._surveyed(progress):
                    survey = self.shots.survey(shot, view, progress)
                    places = Places(survey, self.recording.source.size, shot)
                    if segment == "colour":
                        found += candidates_by_colour(places)
                    else:
                        found += candidates_by_objects(places, model(), progress, segment == "sam2")
            span = self.shots.span
            places = Places(self.shots.survey(span, view, progress), places.size, span)
            found += (places.of_group(it) for it in places.survey.candidates if it.overlay)
            found += (Candidate("hud", span, (Pick(**it._asdict()),), it) for it in view.hide)
            self._candidates[key] = [replace(it, number=at) for at, it in enumerate(found, 1)]
        return self._candidates[key]

    def fit(self, plan: ConformPlan, progress: Progress) -> ConformPlan:
        """The plan for this span and its own crop. A shot that is left without its automatic picks gets new ones."""
        result = fitted(plan, self.recording)
        automatic = [it for it in plan.proxies if any(pick.candidate for pick in it.picks)]
        planned = plan.clip and plan.clip.footage
        is_longer = planned and self.recording.frame_count > round(planned.seconds * FPS) + 1
        is_same = [len(it.picks) for it in result.proxies] == [len(it.picks) for it in plan.proxies]
        if not automatic or (is_same and result.clip == plan.clip and not is_longer):
            return result
        candidates = self.candidates(plan, progress)
        result = renumbered(result, candidates)
        for proxy in automatic:
            kept = result.proxy(proxy.color)
            picks = list(kept.picks) if kept else []
            for each in candidates:
                if each.color == proxy.color and not any(map(each.is_during, picks)):
                    picks += each.picks_in(result)
            if picks:
                restored = kept or proxy.model_copy(update={name: [] for name in PICK_LISTS})
                result = result.with_proxy(restored.model_copy(update={"picks": picks}))
        return result.model_copy(update={"clip": stamp(self.recording)})

    def apply(
        self,
        plan: ConformPlan,
        progress: Progress,
        masks: Mapping[str, GivenMasks] | None = None,
        doubts: Sequence[Doubt] = (),
    ) -> Conformed:
        """Find the plan's entities in every frame.

        `masks` are by colour, and stand in for that class's picks. `doubts` are those about the plan itself.
        """
        return self._apply(plan, None, progress, masks or {}).with_doubts(doubts)

    def glimpse(self, plan: ConformPlan, number: int) -> Conformed:
        """A quick result for one frame, from only the frames near it. An `exclude` point in another is not seen."""
        return self._apply(plan, number, Progress(), {})

    def _recipe(self, plan: ConformPlan) -> str:
        """What identifies the result in a resume key.

        The automatic plan is just "automatic", because its details vary a little with the version of PyAV.
        """
        text = _choices(plan)
        return f"{_METHOD} {self._sam2_model} {self._automatic.get(text, text)}"

    def _apply(
        self,
        plan: ConformPlan,
        only: int | None,
        progress: Progress,
        masks: Mapping[str, GivenMasks],
    ) -> Conformed:
        recording = self.recording
        plan = self.fit(plan, progress)
        for colour, given in masks.items():
            given.check(recording, f"the {colour} mask")
            plan = plan.with_proxy(plan.proxy_or_new(colour, "mask"))
        keeps_colours = plan.passthrough and not plan.proxies
        if keeps_colours and not (plan.crop or plan.hide or plan.erase):
            return Conformed(plan, recording)
        footage = Footage(recording, plan.crop)
        survey = self.shots.survey(self.shots.span, plan, progress)
        with self._model() as model:
            finder = Finder(plan, footage, self.shots, masks, model, progress, self._ways)
            followed = finder.follow(only)
        world = None if keeps_colours else GreyWorld(survey.samples.frames)
        painter = Painter(footage, world, finder.hidden, plan.proxies, followed.bodies)
        is_own_canvas = recording.fit == "stretch" and recording.size == canvas_for(
            recording.source.aspect
        )
        size = canvas_for(footage.aspect) if is_own_canvas else recording.size
        placement = recording.placement.cropped(footage.crop, tuple(plan.hide))
        recipe = None if masks else self._recipe(plan)
        source = ConformedSource(painter, placement.model_copy(update={"fit": None}), recipe)
        blockout = replace(recording, source=source, start=Fraction(0), size=size)
        return Conformed(plan, blockout, tuple(finder.doubts), painter, followed)


def _choices(plan: ConformPlan) -> str:
    return plan.model_dump_json(exclude={"clip"})


def frame_of(blockout: Blockout, number: int, size: Size) -> Frame:
    """The whole picture of one frame, at any size."""
    return replace(blockout, size=size, fit="stretch").frame(number)
