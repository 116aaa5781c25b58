"""Working out a delivery before any frame of it is made: its place on the source, its rate and its shots."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from ..entities.cuts.finder import CutFinder
from ..errors import InputError
from ..geometry import FPS
from ..progress import Progress
from ..video.blockout import Blockout
from ..video.canvas import Frame, Size
from ..video.output import Format
from ..video.retouch import shown_size
from ..video.source import Source
from ..video.writers.gif import MAX_GIF_RATE
from .compositing import Compositor, kept_areas
from .interpolation import LEAST_FOR_MOTION, Interpolation
from .master import Master
from .options import MAX_RATE, Delivery
from .record import TakeRecord
from .registration import Registration, register
from .timing import Cut, DeliveryClock, TimedShot, cuts_at

_FRAME = Fraction(1, FPS)
_SEARCHED_AREA = 672 * 384  # pixels in which cuts are looked for


@dataclass(frozen=True)
class DeliveryPlan:
    compositor: Compositor
    timing: DeliveryClock
    shots: list[TimedShot]
    knows_cuts: bool
    interpolation: Interpolation


def plan_delivery(
    master: Master, delivery: Delivery, format: Format, progress: Progress
) -> DeliveryPlan:
    source = delivery.like
    record = _record_of(master, delivery)
    seconds = record.seconds or master.frame_count / master.rate
    rate = _rate(delivery, source.rate if source else master.rate, format, progress)
    if source:
        registration = _registration(master, record, source, progress)
        end = _end_of_span(source, registration.start, seconds, record, progress)
        is_retimed = record.seconds is not None or master.rate == FPS
        timing = DeliveryClock.on_source(source, registration.start, end, rate, is_retimed)
        kept = kept_areas(delivery, source, registration, progress)
        size = delivery.size or shown_size(source)
        compositor = Compositor(size, source.aspect, registration, kept)
    else:
        timing = DeliveryClock(rate, max(1, round(seconds * rate)))
        compositor = Compositor(delivery.size or master.size, master.source.aspect, Registration())
    interpolation = delivery.interpolate if rate > master.rate else "nearest"
    if interpolation == "motion" and min(master.size) < LEAST_FOR_MOTION:
        raise InputError(
            f"{master.name}: is {master.size}, too small to follow motion in. Set interpolate to blend."
        )
    cuts = record.known_cuts
    if cuts is None and rate != master.rate:
        cuts = _found_cuts(master, source, timing, progress)
    shots = partial(timing.shots, cuts or (), master.rate, master.frame_count)
    timed = shots(partial(timing.cut_in, source)) if source else shots()
    return DeliveryPlan(compositor, timing, timed, cuts is not None, interpolation)


def _record_of(master: Master, delivery: Delivery) -> TakeRecord:
    """What is known of the take. Nothing is, of one whose length has changed since."""
    record = master.record
    if record.blockout is None and record.delivery is None and delivery.blockout:
        record = record.made_from(delivery.blockout)
    seconds = master.frame_count / master.rate
    if record.seconds is None or abs(record.seconds - seconds) <= max(_FRAME, 1 / master.rate):
        return record
    if delivery.like:
        raise InputError(
            f"{master.name}: lasts {float(seconds):.2f} s, and was rendered at {float(record.seconds):.2f} s, so its "
            "place in the source is not known. Give the whole render, at the rate that keeps its length."
        )
    return TakeRecord()


def _rate(delivery: Delivery, own: Fraction, format: Format, progress: Progress) -> Fraction:
    rate = delivery.rate or own
    if rate > MAX_RATE:
        raise InputError(f"The clip's rate of {float(rate):g} fps is not its true one. Give fps.")
    if format != "gif" or rate <= MAX_GIF_RATE:
        return rate
    if delivery.rate:
        raise InputError(
            f"fps is {float(rate):g}, and a GIF plays at most {MAX_GIF_RATE}. Lower it."
        )
    slower = rate / math.ceil(rate / MAX_GIF_RATE)
    progress.note(f"A GIF plays at most {MAX_GIF_RATE} fps, so this one has {float(slower):g}.")
    return slower


def _registration(
    master: Master, record: TakeRecord, source: Source, progress: Progress
) -> Registration:
    if record.delivery and record.delivery.reframed:
        raise InputError(
            f"{master.name}: is a delivery, and no longer has the take's canvas. Give the take that it was made of."
        )
    if record.blockout and record.canvas:
        return register(record.blockout, record.canvas, source)
    progress.note(
        f"{master.name} does not record its place in {source.name}, so it is stretched over all of that."
    )
    return Registration()


def _end_of_span(
    source: Source, start: Fraction, seconds: Fraction, record: TakeRecord, progress: Progress
) -> Fraction:
    """A blockout's last frame may outlast its recording."""
    stop = start + seconds
    end = source.end(start, stop + 2 * _FRAME)
    if end <= max(start, stop - _FRAME - source.rounding):
        raise InputError(
            f"{source.name}: ends at {float(source.end(Fraction(0), stop)):.2f} s, and the render covers "
            f"{float(start):.2f} to {float(stop):.2f} s. Give the recording that it was made from."
        )
    if record.blockout is None and end >= stop + 2 * _FRAME:
        progress.warn(
            f"{source.name}: is longer than the render, which is laid on its first {float(stop):.2f} s."
        )
    return min(end, stop)


def _found_cuts(
    master: Master, source: Source | None, timing: DeliveryClock, progress: Progress
) -> list[Cut]:
    """The source's and the render's. One at another rate has been retimed since, which may have smeared its own."""
    shrink = min(1, math.sqrt(_SEARCHED_AREA / math.prod(master.size)))
    size = Size(*(round(side * shrink) for side in master.size))
    firsts: list[int] = []
    if source:
        count = math.ceil(master.frame_count / master.rate * FPS)
        frames = Blockout(source, timing.start, count, size, "stretch").frames()
        firsts += _search(frames, count, progress)
    if source is None or master.rate == FPS:
        firsts += _search(master.pictures(size), master.frame_count, progress)
    return cuts_at(firsts, Fraction(FPS) if source else master.rate)


def _search(frames: Iterable[Frame], count: int, progress: Progress) -> tuple[int, ...]:
    finder = CutFinder()
    for done, frame in enumerate(frames, 1):
        finder.add(frame)
        progress.update("Finding the cuts", done, count)
    return finder.cuts()
