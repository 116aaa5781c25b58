"""A recording as a plan crops it: the frames that Conform works on, and the checks that the plan is for them."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..errors import InputError, OtherFootageError
from ..geometry import FPS
from ..video.blockout import Blockout
from ..video.canvas import Frame, Size, canvas_for, check_source_size
from ..video.identity import FootageId
from ..video.timeline import exact
from ..vision.boxes import (
    Rectangle,
    as_boxes,
    as_rectangle,
    covering,
    holds,
    moved,
    overlaps,
    window_of,
)
from ..vision.regions import Region
from .plan import PICK_LISTS, ClipStamp, ConformPlan, Pick, PlanBox

_AIM = 0.004  # of the picture's width: by how much a click may miss a small thing
_THUMBNAIL = Size(4, 4)
_OTHER_CLIP = 12
"""The mean difference in levels between thumbnails that another export of the same recording stays under."""


def working_size(aspect: float) -> Size:
    """Two thirds of the canvas. A pixel of it is a tenth of one of the model's latents, so more would add only time."""
    return Size(*(2 * side // 3 for side in canvas_for(aspect)))


class Spot(NamedTuple):
    """A pick in the footage's frames and pixels."""

    frame: int
    place: tuple[int, ...]
    """A column and a row, or a box's left, top, right and bottom."""

    @property
    def middle(self) -> tuple[int, int]:
        left, top, right, bottom = (self.place * 2)[:4]
        return (left + right) // 2, (top + bottom) // 2


class Footage:
    """The crop of a recording at 24 fps, at its own size or else at `working_size`, if that is smaller."""

    def __init__(self, recording: Blockout, crop: PlanBox | None) -> None:
        source = recording.source
        whole = source.size
        self.crop = crop or PlanBox(0, 0, *whole)
        self.aspect = (
            source.aspect * self.crop.width / self.crop.height * whole.height / whole.width
        )
        most = working_size(self.aspect)
        across = min(1, most.width / self.crop.width)
        down = min(1, most.height / self.crop.height)
        scaled = Size(round(whole.width * across), round(whole.height * down))
        self.recording = replace(recording, size=scaled, fit="stretch")
        self.frame_count = recording.frame_count
        self.size = Size(round(self.crop.width * across), round(self.crop.height * down))
        self._left = min(round(self.crop.x * across), scaled.width - self.size.width)
        self._top = min(round(self.crop.y * down), scaled.height - self.size.height)
        self.frame = lru_cache(8)(self._frame)  # picks share frames, and each costs a seek

    def frames(self, first: int = 0, count: int | None = None) -> Generator[Frame, None, None]:
        """Where the recording holds a picture for several frames, they are one and the same array."""
        whole = cropped = None
        with closing(self.recording.part(first, count or self.frame_count).frames()) as frames:
            for frame in frames:
                if cropped is None or frame is not whole:
                    whole = frame
                    cropped = self.cropped(frame)
                yield cropped

    def _frame(self, number: int) -> Frame:
        return self.cropped(self.recording.frame(number))

    def cropped(self, picture: np.ndarray) -> np.ndarray:
        """The crop of a picture or a mask that has the size of `recording`."""
        rows = slice(self._top, self._top + self.size.height)
        return np.ascontiguousarray(picture[rows, self._left : self._left + self.size.width])

    def place(self, pick: Pick) -> Spot:
        frame = min(round(pick.time * FPS), self.frame_count - 1)
        if pick.width and pick.height:
            sides = round(pick.x), round(pick.y), math.ceil(pick.width), math.ceil(pick.height)
            return Spot(frame, self.rectangle(PlanBox(*sides)))
        x = (pick.x + 0.5 - self.crop.x) * self.size.width / self.crop.width
        y = (pick.y + 0.5 - self.crop.y) * self.size.height / self.crop.height
        return Spot(frame, (min(int(x), self.size.width - 1), min(int(y), self.size.height - 1)))

    def pick_of(self, body: Region, time: float) -> Pick:
        """A box around a body."""
        sides = Size(self.crop.width, self.crop.height)
        left, top, right, bottom = moved(covering(body.box, self.size, sides), *self.crop[:2])
        return Pick(x=left, y=top, width=right - left, height=bottom - top, time=time)

    def pixels_at(self, pick: Pick) -> np.ndarray:
        """Those in a box, or around a point, as [count, 3] RGB."""
        spot = self.place(pick)
        x, y = spot.middle
        window = window_of((x, y, x + 1, y + 1), max(1, round(_AIM * self.size.width)))
        if pick.width:
            window = window_of(as_rectangle(spot.place))
        return self.frame(spot.frame)[window].reshape(-1, 3)

    def rectangle(self, region: PlanBox) -> Rectangle:
        """The pixels that a region of the recording covers. It is empty where that lies outside the crop."""
        box = moved(region.corners, -self.crop.x, -self.crop.y)
        return covering(box, Size(self.crop.width, self.crop.height), self.size)


def stamp(recording: Blockout) -> ClipStamp:
    source = recording.source
    return ClipStamp(
        name=source.name.replace("\\", "/").rstrip("/").rpartition("/")[2],
        width=source.size.width,
        height=source.size.height,
        start=round(float(recording.start), 6),
        footage=FootageId.of(source, recording.start, recording.frame_count),
    )


def fitted(plan: ConformPlan, recording: Blockout) -> ConformPlan:
    """The plan for this span of its recording, less the automatic picks that it no longer shows. It is then checked."""
    earlier = 0.0
    if plan.clip:
        earlier = float(recording.start) - _start_in(plan.clip, recording)
        earlier *= abs(earlier) > 0.5 / FPS
    seconds = recording.frame_count / FPS

    def kept(pick: Pick) -> Pick | None:
        if earlier:
            pick = pick.model_copy(update={"time": round(pick.time - earlier, 3)})
        is_shown = 0 <= round(pick.time * FPS) < seconds * FPS and plan.shows(pick)
        return pick if is_shown or not pick.candidate else None

    result = plan.with_picks(kept)
    if earlier:
        result = result.model_copy(update={"clip": stamp(recording)})
    check_plan(result, recording)
    return result


def check_plan(plan: ConformPlan, recording: Blockout) -> None:
    """Refuse a plan that was made for another clip, or that points outside this one. Every fault is named."""
    name = recording.source.name
    start = float(recording.start)
    if plan.clip and abs((begins := _start_in(plan.clip, recording)) - start) > 0.5 / FPS:
        raise _refusal(
            recording, f"a span that starts at {begins:g} s, and this starts at {start:g} s"
        )
    if faults := list(_misplaced(plan, recording)):
        raise InputError("\n".join(f"{name}: {fault}." for fault in faults))
    if plan.crop:
        check_source_size(plan.crop.width, plan.crop.height, f"{name}, as cropped")


def _refusal(recording: Blockout, other: str) -> OtherFootageError:
    return OtherFootageError(
        f"{recording.source.name}: the plan was made for {other}. Make a new plan, "
        'or remove this one\'s "clip" if its picks and boxes hold here too.'
    )


def _start_in(planned: ClipStamp, recording: Blockout) -> float:
    """The second of this recording at which a plan's span began, or `OtherFootageError` if it is another."""
    other = planned.name or "another clip"
    source = recording.source
    if (planned.width, planned.height) != source.size:
        sizes = f"of {planned.width}x{planned.height}, and this is {source.size}"
        raise _refusal(recording, f"{other}, {sizes}")
    if planned.footage:
        # A trimmed copy has the span at another time.
        for expected in dict.fromkeys((0, float(recording.start) - planned.start)):
            if (shift := planned.footage.shift_in(source, expected, search=False)) is not None:
                return planned.start + shift
        raise _refusal(recording, f"{other}, and this is other footage")
    if planned.thumbnail:
        one = np.frombuffer(bytes.fromhex(planned.thumbnail), np.uint8)
        span = replace(recording, start=exact(planned.start))
        if np.abs(_first_thumbnail(span).ravel() - one).mean() > _OTHER_CLIP:
            raise _refusal(recording, f"{other}, which begins with another picture")
    return planned.start


def _first_thumbnail(recording: Blockout) -> np.ndarray:
    first = replace(recording, size=Size(64, 64), fit="stretch").frame(0)
    return first.reshape(_THUMBNAIL.height, 16, _THUMBNAIL.width, 16, 3).mean((1, 3)).round()


def _misplaced(plan: ConformPlan, recording: Blockout) -> Iterator[str]:
    size = recording.source.size
    whole = PlanBox(0, 0, *size)
    seconds = recording.frame_count / FPS
    if plan.crop and not holds(whole.corners, plan.crop.corners):
        yield f"the crop {plan.crop} is not inside the picture, which is {size}"
    if plan.crop and min(plan.crop.width, plan.crop.height) < 16:
        yield f"the crop {plan.crop} is under 16 pixels a side"
    for region in plan.hide:
        if not overlaps(as_boxes(whole.corners), as_boxes(region.corners)).any():
            yield f"the hidden box {region} is outside the picture, which is {size}"
    named = [("the point to erase", pick) for pick in plan.erase]
    for proxy in plan.proxies:
        for name, what in PICK_LISTS.items():
            named += [(what.format(proxy.color), pick) for pick in getattr(proxy, name)]
        for pick in proxy.picks:
            if covering := next((region for region in plan.hide if region.has(pick)), None):
                yield f"the {proxy.color} pick {pick} is in the hidden box {covering}"
    for what, pick in named:
        if not whole.has(pick):
            yield f"{what} {pick} is outside the picture, which is {size}"
        elif plan.crop and not plan.crop.has(pick):
            yield f"{what} {pick} is outside the crop {plan.crop}"
        elif not 0 <= pick.time <= seconds:
            yield f"{what} {pick} is outside the clip, which lasts {seconds:.2f} s"
