"""The few small frames from which a recording is judged, however long it is."""

from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..progress import Progress, tracked
from ..video.blockout import Blockout
from ..video.canvas import Frame, Size, fit_picture
from ..video.source import steady_pictures
from .boxes import Rectangle, window_of

Frames = NDArray[np.uint8]
"""Frames as [frame, height, width, 3] RGB."""

_COUNT = 16
_LONG_SIDE = 640  # at which the smallest entity that the model can render still has a few pixels
_STEP = 3  # frames: enough for a walker to move a few pixels, too few for it to change its look
_SAME_LIGHT = 12  # levels by which the mean colour of a scene varies as things move in it
_UNUSUAL = 4  # times the usual difference from the clip's mean colour, from which a frame is odd


@dataclass(frozen=True)
class Samples:
    """Frames spread over a clip, each with one from a moment later. Flashes and fades are left out."""

    numbers: list[int]
    frames: Frames
    later: Frames

    @classmethod
    def take(cls, clip: Blockout, progress: Progress) -> "Samples":
        """Decode the clip once. No frame is enlarged."""
        count = clip.frame_count
        step = min(_STEP, count - 1)
        numbers = np.unique(np.linspace(0, count - 1 - step, _COUNT).round().astype(int)).tolist()
        scale = min(1, min(_LONG_SIDE, max(clip.source.size)) / max(clip.size))
        size = Size(*(max(2, round(side * scale)) for side in clip.size))
        wanted = {*numbers, *(number + step for number in numbers)}
        taken = sample_frames(
            replace(clip, size=size), wanted, progress, "Looking at the recording"
        )
        frames = np.stack([taken[number] for number in numbers])
        later = np.stack([taken[number + step] for number in numbers])
        kept = _typical(frames, later)
        return cls(np.array(numbers)[kept].tolist(), frames[kept], later[kept])

    @property
    def size(self) -> Size:
        return Size(self.frames.shape[2], self.frames.shape[1])

    def cropped(self, box: Rectangle) -> "Samples":
        window = slice(None), *window_of(box)
        return Samples(self.numbers, self.frames[window].copy(), self.later[window].copy())


def _typical(frames: Frames, later: Frames) -> NDArray[np.bool_]:
    """Which samples have the clip's usual light, or else a picture in a light that lasts, as a darker level has."""
    pixels = np.stack([frames[:, ::4, ::4], later[:, ::4, ::4]]).reshape(2, len(frames), -1, 3)
    light, later_light = lights = pixels.mean(2)
    apart = np.abs(lights - np.median(light, 0)).max((0, 2))
    is_usual = apart <= max(_SAME_LIGHT, _UNUSUAL * np.quantile(apart, 0.25))
    like_next = np.abs(np.diff(light, axis=0)).max(1) <= _SAME_LIGHT
    lasts = np.append(like_next, False) | np.append(False, like_next)
    is_steady = np.abs(later_light - light).max(1) <= _SAME_LIGHT / 4
    # The quantiles pass over a HUD that stays lit.
    is_blank = np.ptp(np.quantile(pixels[0], [0.05, 0.95], axis=1), axis=0).max(1) <= _SAME_LIGHT
    return np.asarray(is_usual | (lasts & is_steady & ~is_blank))


def sample_frames(
    clip: Blockout, numbers: Container[float], progress: Progress, phase: str
) -> dict[int, Frame]:
    """The frames that have these numbers. The others are decoded, but not converted."""
    count = clip.frame_count
    source = clip.source
    taken = {}
    pictures = steady_pictures(source, clip.start, count)
    for index, picture in enumerate(tracked(pictures, count, phase, progress)):
        if index in numbers:
            taken[index] = fit_picture(picture, source.aspect, clip.size, clip.fit)
    if not taken:
        next(clip.frames())  # raises the error that says why
    return taken


def difference(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """How far apart two arrays of RGB are, in the channel in which they differ most."""
    apart = np.maximum(one, other) - np.minimum(one, other)
    return np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2])
