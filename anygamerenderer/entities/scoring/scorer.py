"""From a blockout and its render to a scorecard."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...geometry import FPS
from ...progress import Progress
from ...prompt.spec import Subject
from ...video.blockout import Blockout, plan_blockout
from ...video.canvas import Fit, Frame, Size, canvas_for
from ...video.source import Source
from ..boxes import Boxes, areas, as_boxes, rescaled
from ..detection.detections import BoxSource, Detections
from ..detection.phrases import phrases_for
from ..proxies.proxy_map import COLOURS, proxy_map
from ..proxies.tracking import track_proxies
from ..tracks import MIN_TRACK, Track, by_frame, link, long_enough
from .alignment import Aligner, Alignment
from .scorecard import Scorecard, score_tracks
from .scores import counted_detections

UNCHANGED_LEVELS = 45
"""How far a pixel of the render may be from the blockout's, in every channel, and count as left as it was."""
_SAME_SHAPE = 0.06  # H3's canvas rounds each side to 32 pixels


def as_recorded(source: Source) -> Blockout:
    """All of a clip, in its own pixels, at 24 fps."""
    return plan_blockout(source, size=source.size, fit="stretch")


def tracking_size(source: Source, aspect: float | None = None) -> Size:
    """The size at which the model sees a recording, or its own if that is less. `aspect` gives it another shape."""
    canvas = canvas_for(aspect or source.aspect)
    if source.size.width * source.size.height > canvas.width * canvas.height:
        return canvas
    return Size(round(source.size.height * (aspect or source.aspect)), source.size.height)


def plan_for_score(
    source: Source, render: Blockout, start: float = 0, duration: float = 0, fit: Fit = "stretch"
) -> Blockout:
    """The span of a recording that became `render`. `fit` is how it met the render's shape."""
    size = tracking_size(source, None if fit == "stretch" else render.source.aspect)
    return plan_blockout(source, start, duration, size, fit)


def check_lengths(blockout: Blockout, render: Blockout) -> None:
    """Refuse clips of different lengths, or too short to score."""
    if blockout.frame_count != render.frame_count:
        raise InputError(
            f"{render.source.name}: has {render.frame_count} frames at {FPS} fps, and its blockout "
            f"{blockout.source.name} has {blockout.frame_count}. Score a render against the span that it was made "
            "from: give the blockout the same start and duration."
        )
    check_scorable(blockout)


def check_scorable(blockout: Blockout) -> None:
    if blockout.frame_count < MIN_TRACK:
        raise InputError(
            f"{blockout.source.name}: has {blockout.frame_count} frames, and scores count only tracks of {MIN_TRACK} "
            "or more. Give at least half a second."
        )


def score_render(
    blockout: Blockout,
    render: Blockout,
    subjects: Sequence[Subject],
    finder: BoxSource,
    progress: Progress,
    proxies: Sequence[Track] | None = None,
) -> Scorecard:
    """Score a render against its blockout, never holding either in memory.

    `proxies` are the blockout's tracks, where they are known already.
    """
    check_lengths(blockout, render)
    shapes = [clip.size.width / clip.size.height for clip in (blockout, render)]
    if max(shapes) / min(shapes) > 1 + _SAME_SHAPE:
        progress.warn(
            f"The render is {render.size}, another shape than the blockout's {blockout.size}, which is stretched to "
            "match. If it was cropped or padded for the render, give it the same fit here."
        )
    proxies = long_enough(track_proxies(blockout, progress) if proxies is None else proxies)
    _warn_of_colours(proxies, subjects, progress)
    detections = finder.detect(render, phrases_for(subjects, progress.warn), progress)
    unrendered, alignment = compare_pixels(
        blockout, replace(render, size=blockout.size), proxies, progress
    )
    scaled = [
        replace(track, boxes=rescaled(track.boxes, blockout.size, render.size)) for track in proxies
    ]
    detected = counted_detections(
        track_detections(detections, render.size), scaled, render.frame_count
    )
    entities = score_tracks(scaled, unrendered, detected, subjects, render.frame_count)
    return Scorecard(render.frame_count, render.size, finder.name, detections, alignment, *entities)


def track_detections(detections: Detections, size: Size) -> list[Track]:
    """Link detections into tracks. Only the part of a box that is in the picture counts, as it does for a proxy."""
    frames = []
    for found in detections:
        boxes = as_boxes([detection.box for detection in found]).clip(0, np.tile(size, 2))
        inside = np.flatnonzero(areas(boxes) > 0)
        frames.append((boxes[inside], [found[index].label for index in inside]))
    return link(frames, size)


def compare_pixels(
    blockout: Blockout, render: Blockout, proxies: Sequence[Track], progress: Progress
) -> tuple[list[NDArray[np.bool_]], Alignment]:
    """In which of its frames each proxy is unrendered, and the clips' alignment. Both clips have one size."""
    unrendered = [np.zeros(len(track.frames), bool) for track in proxies]
    aligner = Aligner(blockout.frame_count)
    frames = zip(
        blockout.frames(), render.frames(), by_frame(proxies, blockout.frame_count), strict=True
    )
    for done, (before, after, present) in enumerate(frames, 1):
        aligner.add(before, after)
        for index, place in present:
            track = proxies[index]
            unrendered[index][place] = is_unrendered(before, after, track.boxes[place], track.label)
        progress.update("Comparing the clips", done, blockout.frame_count)
    return unrendered, aligner.result()


def is_unrendered(blockout: Frame, render: Frame, box: Boxes, colour: str) -> bool:
    """Whether the render left half of a proxy's pixels as they were.

    Its pixels are those of its colour in its box: the ground around a cylinder may well stay grey.
    """
    left, top, right, bottom = np.rint(box).astype(int).clip(0).tolist()
    before = blockout[top:bottom, left:right]
    after = render[top:bottom, left:right]
    labels = proxy_map(before)
    own = labels == COLOURS.index(colour) + 1
    if not own.any():  # a far proxy's few pixels may blur to the next hue
        own = labels > 0
    unchanged = (np.abs(after[own].astype(np.int16) - before[own]) <= UNCHANGED_LEVELS).all(1)
    return bool(own.any() and 2 * unchanged.sum() >= len(unchanged))


def _warn_of_colours(
    proxies: Sequence[Track], subjects: Sequence[Subject], progress: Progress
) -> None:
    tracked = {track.label for track in proxies}
    named = {subject.color for subject in subjects}
    unbound = [colour for colour in COLOURS if colour in tracked - named]
    if not tracked:
        progress.warn(
            f"No proxy is in the blockout for {MIN_TRACK} frames, so only hallucinated has cases. Is it the blockout, "
            "and not the render? Its proxies must be flat, vivid colours."
        )
    elif unbound:
        progress.warn(
            f"No subject is {' or '.join(unbound)}, so those proxies count, with no phrase to find them by."
        )
