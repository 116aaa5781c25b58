"""What a thing looks like, as a histogram of its colours, and where in a picture those colours are."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..vision.proxies.proxy_map import Floats

Bins = NDArray[np.uint16]
"""For each pixel, its colour's bin: one of 16 levels of each channel."""


def bins_of(rgb: NDArray[np.uint8]) -> Bins:
    red = (rgb[..., 0] >> 4).astype(np.uint16)
    return np.asarray(red << 8 | rgb[..., 1] & 240 | rgb[..., 2] >> 4, np.uint16)


def histogram(bins: Bins) -> Floats:
    """The share of pixels in each bin. It is blurred, so that a little more or less light changes little."""
    counts = np.bincount(bins.ravel(), minlength=16**3).astype(np.float32).reshape(16, 16, 16)
    blurred = ndimage.gaussian_filter(counts, 0.6, radius=1).ravel()
    return blurred / max(blurred.sum(), 1)


def likeness(one: Floats, other: Floats) -> float:
    """How alike two histograms are, from 0 to 1: their Bhattacharyya coefficient."""
    return float(np.sqrt(one * other).sum())


def resemblance(own: Floats, scene: Floats, bins: Bins, shape: tuple[int, int]) -> Floats:
    """For each place in [..., height, width] `bins`, how much more of a thing's colours it has than its surroundings.

    `own` is the thing's histogram, and `shape` that of its box. A colour counts less as the `scene` has more of it.
    """
    weights = (own / (own + 4 * scene + 1e-7) * np.minimum(1, 200 * own))[bins]
    inner = ndimage.uniform_filter(weights, shape, mode="constant", axes=(-2, -1))
    outer = ndimage.uniform_filter(weights, [2 * side + 1 for side in shape], axes=(-2, -1))
    return np.asarray(inner - outer)
