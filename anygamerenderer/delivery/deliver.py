"""Delivering a render, a frame at a time."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from fractions import Fraction
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ..progress import Progress
from ..video import soundtrack
from ..video.floats import FloatFrame, resized_floats
from ..video.output import Format, check_render_output, format_of, writer_for
from ..video.sound import Samples, Sound
from ..video.timeline import resample
from ..video.write import METADATA_TAG
from .interpolation import Placed, retimed
from .master import Master
from .options import Delivery
from .planning import DeliveryPlan, plan_delivery
from .record import DeliveryRecord, with_delivery
from .registration import Area


def deliver(
    master: Master,
    out: Path,
    delivery: Delivery,
    progress: Progress,
    format: Format | None = None,
    tags: Mapping[str, str] | None = None,
    metadata: bool = True,
) -> DeliveryRecord:
    """Write `master` to `out`, whole or not at all, in the format that its name ends in, unless one is given.

    With `metadata`, the take's report travels with it, and in a video any other `tags` do too.
    """
    format = format or format_of(out)
    sources = (getattr(source, "file", None) for source in (master.source, delivery.like))
    check_render_output(out, [path for path in sources if isinstance(path, Path)], format)
    plan = plan_delivery(master, delivery, format, progress)
    sound = _sound(master, delivery, plan.timing.start, format)
    record = _record(master, delivery, plan)
    tags = {**(tags or {}), METADATA_TAG: with_delivery(master.report, record)} if metadata else {}
    writer = writer_for(out, format, plan.timing.rate)
    with writer.open(plan.compositor.size, sound, tags) as add_frame:
        for frame in _frames(master, delivery, plan, progress):
            add_frame(frame)
    return record


def describe_delivery(record: DeliveryRecord) -> str:
    rate = float(Fraction(*record.rate))
    text = f"{record.width}x{record.height}, {record.frames} frames at {rate:.5g} fps"
    return text if record.like is None else f"{text}, on {record.like} from {record.start:.2f} s"


def _frames(
    master: Master, delivery: Delivery, plan: DeliveryPlan, progress: Progress
) -> Iterator[FloatFrame]:
    compositor = plan.compositor
    timing = plan.timing
    with ExitStack() as stack:
        huds = None
        if (source := delivery.like) and compositor.kept:
            timed = stack.enter_context(closing(source.pictures(timing.start)))
            huds = resample(timed, timing.start, timing.frame_count, source.rounding, timing.rate)
        last = placed = None
        for frame in _retimed_frames(master, plan, progress):
            if placed is None or frame is not last:
                last = frame
                placed = compositor.placed(frame)
            yield compositor.with_hud(placed, next(huds)) if huds else placed


def _retimed_frames(master: Master, plan: DeliveryPlan, progress: Progress) -> Iterator[FloatFrame]:
    frames = _exactly(master.frames(progress), master)
    read = 0
    for shot in plan.shots:
        own = islice(frames, shot.rendered.start - read, shot.rendered.stop - read)
        read = shot.rendered.stop
        placed = (
            Placed(plan.timing.position(number / master.rate), resized_floats(frame, master.size))
            for number, frame in enumerate(own, shot.rendered.start)
        )
        yield from retimed(placed, shot.delivered, plan.interpolation)
        deque(own, maxlen=0)  # any that were not needed
    deque(frames, maxlen=0)


def _exactly(frames: Iterator[FloatFrame], master: Master) -> Iterator[FloatFrame]:
    count = 0
    for frame in frames:
        count += 1
        yield frame
    if count < master.frame_count:
        raise InputError(
            f"{master.name}: gave {count} of its {master.frame_count} frames. It is damaged: write it again."
        )


def _sound(master: Master, delivery: Delivery, start: Fraction, format: Format) -> Sound | None:
    if delivery.audio in ("generated", "none"):
        return master.sound() if delivery.audio == "generated" else None
    if format == "gif":
        raise InputError(
            f"audio is {delivery.audio}, and a GIF has no sound. Choose another format."
        )
    assert delivery.like
    recorded = delivery.like.sound(start)
    if recorded is None:
        raise InputError(f"{delivery.like.name}: has no sound. Set audio to generated or none.")
    if delivery.audio == "source":
        return recorded
    generated = master.sound()
    if generated is None:
        raise InputError(f"{master.name}: has no sound to mix. Set audio to source.")
    return Sound(soundtrack.RATE, _mixed(generated, recorded))


def _mixed(one: Sound, other: Sound) -> Iterator[Samples]:
    """Each at half its level, so that the sum cannot clip."""
    rate = soundtrack.RATE
    one = one.at_rate(rate)
    other = other.at_rate(rate)
    while True:
        yield (one.take(rate) + other.take(rate)) / 2


def _record(master: Master, delivery: Delivery, plan: DeliveryPlan) -> DeliveryRecord:
    source = delivery.like
    compositor = plan.compositor
    timing = plan.timing
    earlier = master.record.delivery
    kept = [area.pixels(source.size) for area in compositor.kept] if source else []
    return DeliveryRecord(
        width=compositor.size.width,
        height=compositor.size.height,
        rate=timing.rate.as_integer_ratio(),
        frames=timing.frame_count,
        cuts=[shot.delivered.start for shot in plan.shots[1:]] if plan.knows_cuts else None,
        reframed=bool(source or compositor.picture != Area() or (earlier and earlier.reframed)),
        like=Path(source.name).name if source else None,
        start=float(timing.start) if source else None,
        keep=[(x.start, y.start, x.stop - x.start, y.stop - y.start) for y, x in kept],
        audio=delivery.audio,
        interpolate=plan.interpolation,
    )
