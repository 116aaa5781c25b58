"""Laying a request's shots on its clip."""

from collections.abc import Sequence
from itertools import pairwise

from ...errors import InputError
from ...geometry import CHUNK_FRAMES, FPS
from ...prompt.shots import chosen_cuts, divide
from ..windows import OVERLAP_FRAMES
from .plan import PlannedShot
from .request import Request
from .shots import Shot


def place_shots(request: Request, found: Sequence[int]) -> tuple[PlannedShot, ...]:
    """`found` are the frames at which the clip was seen to cut."""
    listed = request.shot_list
    count = request.blockout.frame_count
    cuts = chosen_cuts(request.settings.cuts, found, count) if listed.rest else None
    timelines: list[list[tuple[range, Shot]]] = []
    for frames, index in divide([shot.start for shot in listed.shots], cuts, count):
        shot = listed.rest if index is None else listed.shots[index]
        if shot is None:
            raise InputError("shots: none starts at 0 s. Add one, or give a caption for the rest.")
        if shot.continues and not shot.skip and timelines:
            if timelines[-1][-1][1].skip:
                raise InputError(
                    f'The shot at {shot.start:g} s continues one that is skipped. Remove its "join".'
                )
            timelines[-1].append((frames, shot))
        else:
            timelines.append([(frames, shot)])
    placed: list[PlannedShot] = []
    for parts in timelines:
        timeline = range(parts[0][0].start, parts[-1][0].stop)
        edges = _wording_changes([frames.start for frames, _ in parts], timeline)
        for (first, stop), (_, shot) in zip(pairwise(edges), parts, strict=True):
            seed = request.settings.seed if shot.seed is None else shot.seed
            placed.append(PlannedShot(len(placed) + 1, range(first, stop), timeline, shot, seed))
    return tuple(placed)


def _wording_changes(starts: list[int], timeline: range) -> list[int]:
    """The edges of a timeline's shots. Wording changes where a window can end: 17n+5 frames after the cut."""
    possible = timeline[OVERLAP_FRAMES::CHUNK_FRAMES]
    edges = [timeline.start]
    for start in starts[1:]:
        nearest = min(possible, key=lambda frame: abs(frame - start), default=0)
        if nearest <= edges[-1]:
            raise InputError(
                f"The shot that continues at {start / FPS:.2f} s is too near the one before it. Wording can change "
                f"{OVERLAP_FRAMES} frames after a cut, and then every {CHUNK_FRAMES}. Move it, or make it a cut."
            )
        edges.append(nearest)
    return [*edges, timeline.stop]
