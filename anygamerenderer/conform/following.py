"""Following bodies from frame to frame, so that a speck is told from an entity, and a click lasts."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..video.canvas import Size
from ..vision.boxes import as_boxes, centres, ious, sides
from ..vision.linker import Linker, Sightings
from ..vision.regions import Region
from .bodies import BodyFile
from .footage import Spot

_LONGEST_GAP = 2  # frames for which a body that drops out is carried on
_BRIEF = 6  # frames: what is seen for fewer is a flicker
_STAIN = 1 / 40  # of a picked entity's area: anything smaller must have the very colour


@dataclass(frozen=True)
class Clicks:
    """One class's picks and exclusions in a shot, and the rules by which its tracks are judged."""

    picks: Sequence[Spot] = ()
    exclude: Sequence[Spot] = ()
    only_picked: bool = False
    may_be_slender: bool = False
    is_trusted: bool = False
    """Whether the masks are not a colour key's, so that all of them count."""


@dataclass
class _Track:
    """What is known of one thing. It holds no pixels."""

    group: int
    is_sudden: bool
    """Whether it had a reason to come or go at once: the shot did, or it parted from another."""
    frames: int = 0
    last: int = 0
    area: float = 0
    """This and the next two are sums over its frames."""
    likeness: float = 0
    compact: int = 0
    picks: set[Spot] = field(default_factory=set)
    exclusions: set[Spot] = field(default_factory=set)


class Followed:
    """A clip's entities, which are added shot by shot."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._aim = max(2, size.width // 200)  # pixels by which a click may miss
        self._file = BodyFile()
        self._begun = 0
        self.kept: dict[int, int] = {}
        """The group of each track that is an entity, by the track's number."""
        self.exclusions: dict[int, set[Spot]] = {}
        """The points that leave each track out."""
        self.found: set[tuple[int, Spot]] = set()
        """The picks that are on something, each with its group."""

    def bodies(self, frame: int) -> list[Region]:
        return [body for body in self._file[frame] if body.track in self.kept]

    def body_at(self, spot: Spot) -> Region | None:
        """What a pick is on, whether that is an entity or was left out."""
        under = [body for body in self._file[spot.frame] if self._is_on(spot, body)]
        return max(under, key=lambda body: (body.is_at(*spot.middle), -body.area), default=None)

    def _is_on(self, spot: Spot, body: Region) -> bool:
        if len(spot.place) == 2:
            return body.is_at(*spot.middle, self._aim)
        return bool(ious(as_boxes(spot.place), as_boxes(body.box))[0, 0] > 0.3)

    def add_shot(
        self, frames: range, found: Iterable[list[Region]], clicks: Sequence[Clicks]
    ) -> None:
        """Link each frame's bodies to those before, and judge the tracks. `clicks` has an entry for each group."""
        linker = Linker([_nearness], _LONGEST_GAP, ["group"])
        tracks: dict[int, _Track] = {}
        latest: dict[int, Region] = {}
        unwritten: deque[tuple[int, list[Region]]] = deque()
        for frame, bodies in zip(frames, found, strict=True):
            seen = linker.add(
                as_boxes([it.box for it in bodies]), group=[it.group for it in bodies]
            )
            numbers = (seen["number"] + self._begun).tolist()
            bodies = [replace(it, track=number) for it, number in zip(bodies, numbers, strict=True)]
            for body, branched in zip(bodies, seen["branched"].tolist(), strict=True):
                if body.track in latest:
                    _fill_gap(latest[body.track], body, tracks[body.track].last, frame, unwritten)
                track = tracks.setdefault(body.track, _Track(body.group, branched))
                track.is_sudden |= frame in (frames[0], frames[-1])
                latest[body.track] = body
                self._note(track, body, frame, clicks[body.group])
            latest = {it: latest[it] for it in (linker.live["number"] + self._begun).tolist()}
            unwritten.append((frame, bodies))
            if len(unwritten) > _LONGEST_GAP:
                number, oldest = unwritten.popleft()
                self._file[number] = oldest
        for frame, bodies in unwritten:
            self._file[frame] = bodies
        self._begun += len(tracks)
        self.kept |= {number: tracks[number].group for number in _entities(tracks, clicks)}
        self.exclusions |= {number: it.exclusions for number, it in tracks.items() if it.exclusions}
        self.found |= {(track.group, pick) for track in tracks.values() for pick in track.picks}

    def _note(self, track: _Track, body: Region, frame: int, clicks: Clicks) -> None:
        track.frames += 1
        track.last = frame
        track.area += body.area
        track.likeness += body.likeness
        track.compact += body.is_compact(self._size)
        for spots, hits in ((clicks.picks, track.picks), (clicks.exclude, track.exclusions)):
            hits.update(it for it in spots if it.frame == frame and self._is_on(it, body))


def _fill_gap(
    before: Region,
    after: Region,
    last: int,
    frame: int,
    between: Iterable[tuple[int, list[Region]]],
) -> None:
    """Carry a body over the frames in which it dropped out, unless it was inside another."""
    start, end = centres(as_boxes([before.box, after.box]))
    for number, bodies in between:
        if number > last:
            shift = (end - start) * (number - last) / (frame - last)
            across, down = shift.round().astype(int).tolist()
            moved = replace(before, left=before.left + across, top=before.top + down)
            if not ious(as_boxes(moved.box), as_boxes([body.box for body in bodies])).any():
                bodies.append(moved)


def _nearness(live: Sightings, seen: Sightings) -> np.ndarray:
    """The affinity of bodies: how much their boxes overlap, if they are of one class."""
    boxes = [live["box"], seen["box"]]
    # With a margin, since a small, quick thing moves by more than its width.
    margins = [
        np.maximum(sides(each).mean(1, keepdims=True) / 2, 3) * (-1, -1, 1, 1) for each in boxes
    ]
    overlap = ious(boxes[0] + margins[0], boxes[1] + margins[1])
    return np.where(np.equal.outer(live["group"], seen["group"]) & (overlap > 0.05), overlap, 0)


def _entities(tracks: dict[int, _Track], clicks: Sequence[Clicks]) -> Iterable[int]:
    """The tracks that are picked, or that last, are compact and have their class's colour."""
    picked_areas: dict[int, float] = {}
    for track in tracks.values():
        if track.picks:
            area = track.area / track.frames
            picked_areas[track.group] = min(area, picked_areas.get(track.group, area))
    for number, track in tracks.items():
        own = clicks[track.group]
        if track.exclusions or (own.only_picked and not track.picks):
            continue
        area = track.area / track.frames
        usual = picked_areas.get(track.group, area)
        lasts = track.frames >= _BRIEF or (track.is_sudden and 4 * area >= usual)
        is_alike = track.likeness / track.frames >= (0.4 if area < _STAIN * usual else 0.1)
        is_compact = own.may_be_slender or 2 * track.compact >= track.frames
        if track.picks or own.is_trusted or (lasts and is_alike and is_compact):
            yield number
