"""Finding a plan's entities in each frame, shot by shot."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from ..errors import InputError
from ..geometry import FPS
from ..progress import Progress
from ..vision.regions import Region
from .bodies import bodies_in, grown, joined
from .doubts import TROUBLES, Doubt, seconds_of, when
from .following import Clicks, Followed
from .footage import Footage
from .given_masks import GivenMasks
from .keying import Keyer, colours_to_erase
from .plan import PICK_LISTS, ConformPlan, Pick, ProxyPlan
from .shots import Shots
from .ways import Model, Single, Stage, Way

SURVEYED = FPS // 2
"""The fewest frames in which a shot is searched for things. A shorter one goes by its neighbour's."""
_GLIMPSE = 8  # frames to either side of the one that is previewed: enough to tell a flicker
_KEPT_WAYS = 32  # so that a change to one class does not follow the others again
_RIM = 2  # pixels around a followed thing, which a colour key may take for another entity


@dataclass
class Finder:
    """Finds each class of a plan by its own source of masks. Each thing to erase is a further class."""

    plan: ConformPlan
    footage: Footage
    shots: Shots
    masks: Mapping[str, GivenMasks]
    model: Model
    progress: Progress
    ways: MutableMapping[object, Way]
    """Those that were worked out for earlier plans."""
    doubts: list[Doubt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.hidden = [self.footage.rectangle(region) for region in self.plan.hide]
        for proxy in self.plan.proxies:
            if proxy.color not in self.masks:
                _check_has_a_source(proxy)

    def follow(self, only: int | None = None) -> Followed:
        """All frames' entities. With `only`, just that frame's are sure, and they are found from the frames near it."""
        followed = Followed(self.footage.size)
        for shot in self.shots.ranges(self.progress):
            if only is None or only in shot:
                self._follow_shot(shot, only, followed)
        return followed

    def _follow_shot(self, shot: range, only: int | None, followed: Followed) -> None:
        stage = self._stage(shot)
        frames = shot
        if only is not None:
            frames = range(max(shot.start, only - _GLIMPSE), min(shot.stop, only + _GLIMPSE + 1))
        ways = [self._way(proxy, shot) for proxy in self.plan.proxies]
        singles = self._followed(stage, ways, only)
        keyed = {group: way.colours for group, way in enumerate(ways) if way.colours}
        clicks = [*map(self._clicks, self.plan.proxies, ways)]
        entities = [*keyed.values()]
        for pick in self.plan.erase:
            keyed[len(clicks)] = colours_to_erase(
                stage.survey, self.footage.pixels_at(pick), entities
            )
            clicks.append(Clicks([self.footage.place(pick)], may_be_slender=True))
        followed.add_shot(frames, self._bodies(frames, Keyer(keyed, self.hidden), singles), clicks)
        self.doubts += self._doubts(frames, ways, followed)
        for group, single in singles:
            colour = self.plan.proxies[group].color
            for trouble, during in single.troubles or ():
                message = f"The {colour} entity {TROUBLES[trouble].format(when=when(during))}"
                seconds = seconds_of(during)
                self.doubts.append(Doubt(trouble, message, None, seconds[0], colour, None, seconds))

    def _stage(self, shot: range) -> Stage:
        survey = self.shots.survey(shot, self.plan, self.progress)
        return Stage(self.footage, shot, survey, self.hidden, self.model, self.progress)

    def _way(self, proxy: ProxyPlan, shot: range) -> Way:
        """A shot in which a class has no pick goes by the nearest one in which the user picked it."""
        if proxy.color in self.masks:
            return Way()
        homes = {
            home
            for pick in proxy.picks
            if (home := self._shot_of(pick)) == shot or not pick.candidate or len(shot) < SURVEYED
        }
        if not homes and not proxy.keys:
            return Way()
        home = min(
            homes, key=lambda it: max(it.start - shot[-1], shot.start - it[-1]), default=shot
        )
        lists = {
            name: [pick for pick in getattr(proxy, name) if self._shot_of(pick) == home]
            for name in PICK_LISTS
        }
        if proxy.segment == "colour" and home != shot:
            lists["picks"] = [pick for pick in proxy.picks if self._shot_of(pick) in homes]
        own = proxy.model_copy(update=lists)
        key = (
            shot,
            self.plan.crop,
            *self.hidden,
            own.model_dump_json(exclude={"color", "shape", "exclude"}),
        )
        if key not in self.ways:
            if home == shot or self._way(proxy, home).singles or proxy.segment == "colour":
                self.ways[key] = self._stage(shot).way(own)
            else:  # a crowd that is absent here is not worth a search by the model
                self.ways[key] = self._stage(shot).way(own.model_copy(update={"segment": "colour"}))
        way = self.ways[key] = self.ways.pop(key)
        for oldest in [*self.ways][:-_KEPT_WAYS]:
            self.ways.pop(oldest, None)
        return way

    def _shot_of(self, pick: Pick) -> range:
        return self.shots.shot_of(self.footage.place(pick).frame)

    def _followed(
        self, stage: Stage, ways: Sequence[Way], only: int | None
    ) -> list[tuple[int, Single]]:
        """Each group's things, with their masks worked out.

        A second pick on one thing adds nothing, and Conform's own picks never give a thing a second colour.
        """
        singles: list[tuple[int, Single]] = []
        for group, (proxy, way) in enumerate(zip(self.plan.proxies, ways, strict=True)):
            is_automatic = all(pick.candidate for pick in proxy.picks)
            for single in way.singles:
                anchor = single.anchors[0]
                others = [it for own, it in singles if own == group or is_automatic]
                known = [region for other in others for region in other.masks[anchor.number]]
                if any(it.iou(anchor.region) > (0.5 if is_automatic else 0.8) for it in known):
                    continue
                if only is None:
                    stage.follow(single)
                else:
                    stage.glimpse(single, only)
                singles.append((group, single))
        return singles

    def _clicks(self, proxy: ProxyPlan, way: Way) -> Clicks:
        picks, exclude = ([*map(self.footage.place, it)] for it in (proxy.picks, proxy.exclude))
        if way.colours is None:
            return Clicks(picks, exclude, is_trusted=True)
        return Clicks(picks, exclude, only_picked=proxy.alone or not way.colours.is_distinct)

    def _bodies(
        self, frames: range, keyer: Keyer, singles: Sequence[tuple[int, Single]]
    ) -> Iterator[list[Region]]:
        shown = None
        with closing(self.footage.frames(frames.start, len(frames))) as pictures:
            for number, picture in zip(frames, pictures, strict=True):
                if picture is not shown:
                    shown = picture
                    keyed = keyer(picture)
                regions = [(group, it) for group, single in singles for it in single.masks[number]]
                own = [
                    body
                    for group, it in regions
                    for body in bodies_in(it.mask, group, it.left, it.top)
                ]
                bodies = [rest for body in keyed for rest in self._less(body, own)]
                for group in dict(regions):
                    bodies += joined([body for body in own if body.group == group])
                for group, proxy in enumerate(self.plan.proxies):
                    if given := self.masks.get(proxy.color):
                        bodies += given.bodies(number, group, self.footage)
                yield bodies
                self.progress.update("Finding the entities", number + 1, self.footage.frame_count)

    def _less(self, body: Region, things: Sequence[Region]) -> list[Region]:
        """What is left of a keyed body without the things that are followed by themselves, which may look like it."""
        inside = [thing for thing in things if thing.shared(body)]
        if not inside:
            return [body]
        if any(it.group == body.group and self.plan.proxies[it.group].subtract for it in inside):
            return []  # the rest is what was subtracted
        rest = body.mask_in((0, 0, *self.footage.size))
        for thing in inside:
            rest &= ~grown(thing.mask_in((0, 0, *self.footage.size)), _RIM)
        return [it for it in bodies_in(rest, body.group) if 5 * it.area >= body.area]

    def _doubts(self, frames: range, ways: Sequence[Way], followed: Followed) -> Iterator[Doubt]:
        """Those about the user's own picks in these frames."""

        def given(picks: Sequence[Pick]) -> list[Pick]:
            return [
                it for it in picks if not it.candidate and self.footage.place(it).frame in frames
            ]

        for proxy, way in zip(self.plan.proxies, ways, strict=True):
            picks = given(proxy.picks)
            if picks and way.colours and not way.colours.is_distinct:
                message = (
                    f"The {proxy.color} pick has the scenery's colour, so only the patch that it is on is coloured. "
                    "If that is wrong, pick again, or set segment to sam2."
                )
                yield Doubt("scenery-colour", message, color=proxy.color)
            is_corrected = proxy.add or proxy.subtract or proxy.color in self.masks
            for pick in picks:
                # A picked entity may since have been given a colour of its own.
                if not (followed.body_at(self.footage.place(pick)) or is_corrected):
                    message = f"Nothing was found at the {proxy.color} pick {pick}. Pick nearer to its middle."
                    yield Doubt("missed-pick", message, seconds=pick.time, color=proxy.color)
        for group, pick in enumerate(self.plan.erase, len(ways)):
            if given([pick]) and (group, self.footage.place(pick)) not in followed.found:
                message = f"Nothing is erased at {pick}: it has the colour of the scenery, or of an entity."
                yield Doubt("missed-pick", message, seconds=pick.time)


def _check_has_a_source(proxy: ProxyPlan) -> None:
    if proxy.segment == "mask":
        raise InputError(
            f"The plan takes {proxy.color} from masks, and there are none. Connect them, or remove that colour."
        )
    if not proxy.picks and (proxy.segment == "sam2" or not proxy.keys):
        raise InputError(f"The plan has no pick for {proxy.color}. Add one, or remove that colour.")
    if proxy.segment == "colour" and (proxy.add or proxy.subtract):
        raise InputError(
            f"The plan adds to {proxy.color} or subtracts from it, which needs SAM 2. Set its segment to auto."
        )
