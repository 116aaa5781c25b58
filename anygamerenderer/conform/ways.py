"""How one class is followed through one shot: by its colour key where that gives SAM 2's masks, and else by SAM 2."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np

from ..progress import Progress
from ..video.canvas import Frame
from ..vision.boxes import Rectangle, as_boxes, centres, window_of
from ..vision.footage.survey import Survey
from ..vision.regions import Region
from .bodies import BodyFile
from .doubts import Outline, Trouble, troubles
from .footage import Footage, Spot
from .keying import ClassColours, Keyer, learn_colours
from .plan import ProxyPlan
from .sam2 import Sam2
from .segmenting import agreement, corrected, overlap, thing_at
from .tracking import Keyframe, Tracker

EXACT = 0.9
"""The IoU from which a colour key is said to give SAM 2's masks."""
ROUGH = 0.5
"""The IoU from which it at least finds the same things, which is enough for a crowd."""
_CHECKS = 3  # samples
_PEER = 0.1  # of the largest body's area: anything less is a stain, and no second entity
_REWOUND = 24  # frames that are held at once, to go through them backwards

Found = TypeVar("Found")
Model = Callable[[], Sam2]
"""Loads the model when it is first needed."""


@dataclass(frozen=True)
class KeyCheck:
    """What a class's key finds in a shot's samples."""

    keyer: Keyer
    agreements: list[float]
    """With SAM 2, for its largest body in a few of them."""
    counts: list[int]

    @classmethod
    def of(cls, model: Sam2, survey: Survey, colours: ClassColours) -> "KeyCheck":
        keyer = Keyer({0: colours}, survey.hidden)
        found = [(frame, _peers(keyer(frame))) for frame in survey.samples.frames]
        shown = [(frame, bodies[0]) for frame, bodies in found if bodies]
        checked = shown[len(shown) // (2 * _CHECKS) :: -(-len(shown) // _CHECKS) or 1]
        return cls(keyer, [agreement(model, *it) for it in checked], [len(it) for _, it in found])

    @property
    def is_exact(self) -> bool:
        return self.agreement >= EXACT and min(self.agreements) >= EXACT**2

    @property
    def agreement(self) -> float:
        return float(np.median(self.agreements or 0))

    @property
    def is_crowd(self) -> bool:
        return 4 * sum(count > 1 for count in self.counts) >= len(self.counts)


def _peers(bodies: Sequence[Region]) -> list[Region]:
    """The bodies that are no stains, the largest first."""
    bodies = sorted(bodies, key=lambda body: -body.area)
    return [body for body in bodies if body.area >= _PEER * bodies[0].area]


@dataclass(eq=False)
class Single:
    """One thing, and its masks in the frames that have been worked out."""

    anchors: list[Keyframe]
    """Each frame goes by the nearest."""
    key: Keyer | None
    """A colour key that is to be tried before SAM 2."""
    masks: BodyFile = field(default_factory=BodyFile)
    troubles: list[tuple[Trouble, range]] | None = None
    """None until it has been followed through the whole shot."""


@dataclass(frozen=True)
class Way:
    colours: ClassColours | None = None
    """The key that finds all of the class's like entities, if one does."""
    singles: Sequence[Single] = ()


@dataclass(frozen=True)
class Stage:
    """One shot as a plan crops it, with all that is needed to follow things through it."""

    footage: Footage
    frames: range
    survey: Survey
    hidden: Sequence[Rectangle]
    model: Model
    progress: Progress

    def way(self, proxy: ProxyPlan) -> Way:
        """`proxy` has only the picks that count here. They may be in another shot."""
        # Conform puts points of its own only on a class whose key it has checked.
        is_checked = all(pick.candidate and not pick.width for pick in proxy.picks)
        needs_model = proxy.alone or proxy.add or proxy.subtract
        if proxy.segment == "colour" or (
            proxy.segment == "auto" and is_checked and not needs_model
        ):
            picked = [self.footage.pixels_at(pick) for pick in proxy.picks]
            return Way(learn_colours(self.survey, picked, proxy.keys))
        anchors = self._anchors(proxy)
        things = [anchors] if proxy.alone and anchors else [[it] for it in anchors]
        is_users_own = proxy.alone and not any(pick.candidate for pick in proxy.picks)
        if proxy.segment == "sam2" or is_users_own or not anchors:
            return Way(None, [Single(it, None) for it in things])
        paints = [it.picture[window_of(it.region.box)][it.region.mask] for it in anchors]
        colours = learn_colours(self.survey, paints, proxy.keys)
        keyer = Keyer({0: colours}, self.hidden)
        own = min(
            max((overlap(it.region, body) for body in keyer(it.picture)), default=0)
            for it in anchors
        )
        check = KeyCheck(keyer, [], [])
        if colours.is_distinct and own >= (EXACT if proxy.alone else ROUGH):
            check = KeyCheck.of(self.model(), self.survey, colours)
        is_exact = own >= EXACT and check.is_exact and not (proxy.add or proxy.subtract)
        if proxy.alone or not (
            proxy.keys or (check.agreement >= ROUGH and (check.is_crowd or 0 in check.counts))
        ):
            is_keyed = is_exact and not check.is_crowd
            return Way(None, [Single(it, keyer if is_keyed else None) for it in things])
        return Way(colours, [] if is_exact else [Single(it, None) for it in things])

    def _anchors(self, proxy: ProxyPlan) -> list[Keyframe]:
        """The mask of each picked thing, with its parts added and subtracted."""
        anchors = []
        for spot in map(self.footage.place, proxy.picks):
            picture = self.footage.frame(spot.frame)
            if region := thing_at(self.model(), picture, spot.place):
                anchors.append(Keyframe(spot.frame, picture, region))
        parts = [(pick, True) for pick in proxy.add] + [(pick, False) for pick in proxy.subtract]
        for pick, adds in sorted(parts, key=lambda part: part[0].time):
            spot = self.footage.place(pick)
            picture = self.footage.frame(spot.frame)
            seen = {it: self._jump(it, spot.frame) for it in anchors}
            things = [(anchor, region) for anchor, region in seen.items() if region]
            if things:
                anchor, thing = min(things, key=lambda it: _distance(it[1], spot))
                if changed := corrected(self.model(), picture, thing, spot.place, adds):
                    # The corrected mask takes the pick's place, so the correction holds in other frames too.
                    anchors[anchors.index(anchor)] = Keyframe(spot.frame, picture, changed)
        return sorted(anchors, key=lambda anchor: anchor.number)

    def follow(self, single: Single) -> None:
        """Work out a thing's masks in the whole shot. Its key is given up as soon as anything is amiss."""
        if single.troubles is None and single.key:
            self._record(single, self._keyed(single.key))
            if single.troubles:
                single.key = single.troubles = None
        if single.troubles is None:
            self._record(single, self._tracked(single.anchors))

    def glimpse(self, single: Single, number: int) -> None:
        """Work out a thing's mask in one frame, without the frames that lead to it."""
        if single.troubles is None:
            anchor = min(single.anchors, key=lambda it: abs(it.number - number))
            if single.key:
                single.masks[number] = _peers(single.key(self.footage.frame(number)))[:1]
            else:
                single.masks[number] = [*filter(None, [self._jump(anchor, number)])]

    def _jump(self, anchor: Keyframe, number: int) -> Region | None:
        """A thing in a far frame. It may have outgrown the first window, so a second is put around what that found."""
        if anchor.number == number:
            return anchor.region
        tracker = Tracker(self.model(), anchor)
        return tracker(self.footage.frame(number)) and tracker(self.footage.frame(number))

    def _record(self, single: Single, found: Iterator[tuple[int, Region | None]]) -> None:
        sightings = [Outline()] * len(self.frames)
        phase = "Following by colour" if single.key else "Following with SAM 2"
        for done, (number, region) in enumerate(found, 1):
            single.masks[number] = [region] if region else []
            sightings[number - self.frames.start] = Outline.of(region, self.footage.size)
            self.progress.update(phase, done, len(self.frames))
        single.troubles = [
            (trouble, self.frames[frames.start : frames.stop])
            for trouble, frames in troubles(sightings)
        ]

    def _keyed(self, keyer: Keyer) -> Iterator[tuple[int, Region | None]]:
        """A frame with two bodies counts as one without the thing, since a key cannot tell which it is."""
        for number, bodies in self._each(self.frames, keyer):
            peers = _peers(bodies)
            yield number, peers[0] if len(peers) == 1 else None

    def _tracked(self, anchors: Sequence[Keyframe]) -> Iterator[tuple[int, Region | None]]:
        first, stop = self.frames.start, self.frames.stop
        middles = [(one.number + other.number + 1) // 2 for one, other in pairwise(anchors)]
        ends = pairwise([first, *np.clip(middles, first, stop).tolist(), stop])
        for anchor, (start, end) in zip(anchors, ends, strict=True):
            if start <= anchor.number < end:
                yield anchor.number, anchor.region
            forwards = range(max(start, anchor.number + 1), end)
            backwards = range(min(end, anchor.number) - 1, start - 1, -1)
            for sweep in filter(None, (forwards, backwards)):
                yield from self._each(sweep, Tracker(self.model(), anchor))

    def _each(self, sweep: range, find: Callable[[Frame], Found]) -> Iterator[tuple[int, Found]]:
        """What is found in each frame. A picture that is held for several frames is looked at once."""
        shown = None
        for number, frame in zip(sweep, self._read(sweep), strict=True):
            if shown is None or not np.array_equal(frame, shown):
                shown = frame
                found = find(frame)
            yield number, found

    def _read(self, sweep: range) -> Iterator[Frame]:
        if sweep.step > 0:
            with closing(self.footage.frames(sweep.start, len(sweep))) as frames:
                yield from frames
            return
        numbers = iter(sweep)
        while part := list(islice(numbers, _REWOUND)):
            yield from list(self.footage.frames(part[-1], len(part)))[::-1]


def _distance(region: Region, spot: Spot) -> float:
    return float(np.hypot(*(centres(as_boxes(region.box))[0] - spot.middle)))
