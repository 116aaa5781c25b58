"""Which proxy colour each pixel of a blockout has. The attention plan, the inspector and the tracker share it."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

HUES = {
    "red": 0,
    "orange": 26,
    "yellow": 54,
    "yellow-green": 80,
    "green": 120,
    "cyan": 184,
    "blue": 226,
    "purple": 270,
    "magenta": 304,
}
COLOURS = tuple(HUES)
MIN_SATURATION, MIN_VALUE = 100, 60  # of 255, as AnyGameRenderer's own inspector has them


def proxy_map(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """[..., 3] RGB -> [...]: 0 where a pixel is no proxy's, or else 1 + its colour's index in COLOURS."""
    red, green, blue = ((frame[..., channel] >> 2).astype(np.uint32) for channel in range(3))
    return _table().take(red << 12 | green << 6 | blue)


@cache
def _table() -> NDArray[np.uint8]:
    """The label of every colour at six bits a channel."""
    rgb = np.indices((64, 64, 64), np.float32).reshape(3, -1) * 4 + 1.5
    value, chroma = rgb.max(0), np.ptp(rgb, axis=0)
    top = rgb.argmax(0)
    after, before = (np.take_along_axis(rgb, ((top + turn) % 3)[None], 0)[0] for turn in (1, 2))
    hue = 120 * top + 60 * (after - before) / np.maximum(chroma, 1)
    distance = np.abs((hue[:, None] - np.array(list(HUES.values())) + 180) % 360 - 180)
    vivid = (255 * chroma > MIN_SATURATION * value) & (value > MIN_VALUE)
    return np.where(vivid, distance.argmin(1) + 1, 0).astype(np.uint8)
