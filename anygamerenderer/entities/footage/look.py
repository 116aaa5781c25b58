"""Whether frames look like those that the LoRA learned from: a pale grey world, and flat, vivid proxies."""

import numpy as np
from scipy import ndimage

from ..proxies.backdrop import TINTED, Backdrop
from ..proxies.proxy_map import proxy_map
from .samples import Frames

PALE = 120
"""The least brightness of a pale grey world. The project's own renderer shades a wall down to 133."""

_DARK = 60  # brightness, which no light of a blockout leaves
_STRAY = 0.005  # of the picture: fringes around proxies, at the heaviest compression
_FLAT = 30  # levels of brightness over which compression spreads one flat colour


def is_clean_blockout(frames: Frames) -> bool:
    """Whether frames have nothing but pale greys and flat proxy colours, with no coloured sky or floor."""
    frames = frames[:: max(1, len(frames) // 8)]
    red, green, blue = np.moveaxis(frames, -1, 0)
    value = np.maximum(np.maximum(red, green), blue)
    grey = value - np.minimum(np.minimum(red, green), blue) <= TINTED
    if not grey.any() or np.median(value[grey][::7]) < PALE:
        return False
    labels = proxy_map(frames)
    stray = np.where(grey, value < _DARK, labels == 0)
    if ndimage.minimum_filter(stray, (1, 3, 3)).mean() > _STRAY or Backdrop.learn(frames).parts:
        return False
    inside = ndimage.minimum_filter(labels, (1, 5, 5)) == ndimage.maximum_filter(labels, (1, 5, 5))
    return all(
        np.ptp(np.quantile(value[inside & (labels == label)], [0.1, 0.9])) <= _FLAT
        for label in np.unique(labels[inside & (labels > 0)])
    )
