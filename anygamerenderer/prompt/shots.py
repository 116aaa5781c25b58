"""Dividing a clip into shots, at its cuts and at a spec's entries, and the spec that each shot gets."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, cast

from ..errors import InputError
from ..geometry import FPS
from .spec import MAX_SHOTS, ShotEntry, Spec

Cuts = Literal["auto", "none"] | tuple[float, ...]
"""Where a clip cuts: where that is found, nowhere, or at these seconds."""

SNAP_FRAMES = 2
"""An entry this near to a cut is that cut."""
_OVERRIDDEN = ("shape", "setting", "subjects", "sound", "style", "occlusion", "first_frame")


class ShotSpan(NamedTuple):
    """One shot's place in a clip."""

    frames: range
    entry: int | None
    """The index of the entry that it starts at, if one does."""

    def entry_of(self, spec: Spec) -> ShotEntry | None:
        return None if self.entry is None else (spec.shots or [])[self.entry]


def divide(
    starts: Sequence[float], cuts: Sequence[int] | None, frame_count: int, name: str = "spec"
) -> list[ShotSpan]:
    """The shots of a clip, given the seconds at which entries start and the frames at which it cuts.

    With `cuts` as None, the starts are exact, and are the only ones.
    """
    edges = [0, *(cuts or ())]
    entries: dict[int, int] = {}
    for index, start in enumerate(starts):
        frame = round(start * FPS) if cuts is None else _snapped(round(start * FPS), edges)
        if frame >= frame_count:
            raise InputError(
                f"{name}: shots[{index}] starts at {start:g} s, past the end of the clip at "
                f"{frame_count / FPS:.2f} s. Start it earlier, or remove it."
            )
        if entries.setdefault(frame, index) != index:
            raise InputError(
                f"{name}: shots[{entries[frame]}] and shots[{index}] overlap: both are the shot that starts at "
                f"{frame / FPS:.2f} s. Merge them, or move one."
            )
    firsts = sorted({*edges, *entries})
    if len(firsts) > MAX_SHOTS:
        raise InputError(
            f"The clip has {len(firsts):,} shots, and one job takes {MAX_SHOTS:,}. "
            "Render it in parts, or set cuts to none."
        )
    return [ShotSpan(range(a, b), entries.get(a)) for a, b in pairwise([*firsts, frame_count])]


def _snapped(frame: int, edges: Sequence[int]) -> int:
    after = bisect_left(edges, frame)
    nearest = min(edges[max(0, after - 1) : after + 1], key=lambda edge: abs(edge - frame))
    return nearest if abs(nearest - frame) <= SNAP_FRAMES else frame


def describe_span(frames: range) -> str:
    return f"{frames.start / FPS:.2f}-{frames.stop / FPS:.2f} s"


def parse_seconds(text: str) -> float | None:
    """A time that is typed as `62.5`, `62.5s` or `1:02.5`, or None."""
    match = re.fullmatch(r"\s*(?:(\d{1,4}):)?(\d{1,6}(?:\.\d*)?|\.\d+)\s*s?\s*", text)
    return 60 * int(match[1] or 0) + float(match[2]) if match else None


def parse_cuts(text: str) -> Cuts:
    word = text.strip().lower() or "auto"
    if word in ("auto", "none"):
        return cast(Cuts, word)
    times = [parse_seconds(part) for part in word.strip("[]").split(",") if part.strip()]
    if not times or None in times:
        raise InputError(
            f'cuts "{text}" is not understood. Use auto, none, or the seconds of each cut, such as 4.5, 12.'
        )
    return tuple(sorted(cast(list[float], times)))


def cuts_text(cuts: Cuts) -> str:
    return (
        cuts
        if isinstance(cuts, str)
        else ", ".join(f"{time:.6f}".rstrip("0").rstrip(".") for time in cuts)
    )


def chosen_cuts(cuts: Cuts, found: Sequence[int], frame_count: int) -> tuple[int, ...]:
    """The frames at which the clip is taken to cut."""
    if isinstance(cuts, str):
        return tuple(found) if cuts == "auto" else ()
    if late := [time for time in cuts if round(time * FPS) >= frame_count]:
        raise InputError(
            f"cuts names {late[0]:g} s, past the end of the clip at {frame_count / FPS:.2f} s. Remove it."
        )
    return tuple(sorted({round(time * FPS) for time in cuts} - {0}))


def spec_of_shot(spec: Spec, entry: ShotEntry | None, is_first: bool, style: str = "") -> Spec:
    """One shot's own spec. A `style` replaces the spec's, but not the entry's."""
    own = {key: getattr(entry, key) for key in _OVERRIDDEN if getattr(entry, key, None) is not None}
    inherited = {
        "style": style.strip() or spec.style,
        "first_frame": spec.first_frame if is_first else None,
        "shots": None,
    }
    return spec.model_copy(update=inherited | own)


def named_pictures(spec: Spec) -> Iterator[tuple[str, str]]:
    """Each field that names a picture, with the name."""
    for parent, part in spec.parts():
        for index, subject in enumerate(part.subjects or ()):
            if subject.image:
                yield f"{parent}subjects[{index}].image", subject.image
        if part.first_frame:
            yield f"{parent}first_frame", part.first_frame
