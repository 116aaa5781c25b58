"""The colours of a recording's scenery, and how far every other colour stands out from them."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..boxes import box_of, is_sprawling
from ..proxies.proxy_map import Floats
from ..regions import TOUCHING, Mask
from ..samples import Frames

Codes = NDArray[np.uint16]
"""For each pixel, the index in SHADES of its colour."""

SHADES: Floats = np.indices((32, 32, 32), np.float32).reshape(3, -1).T * 8 + 3.5
"""Every colour at five bits a channel, as rows of RGB."""

_MATERIALS = 64  # at most: the commonest. Rarer colours cannot cover much of a picture
_SAME_MATERIAL = 16  # levels: compression and a fine texture move a colour this far
_FACING = (0.7, 1.4)  # how much darker and lighter one surface gets as it turns
_SHADOW = (0.3, 1.25)  # the same, from deep shadow to a little more light than was seen
_CELLS = 40  # along the picture's longer side
_COVER = 0.25  # of a cell, so that a texture of up to four colours still reads as a surface


def encode(frames: Frames) -> Codes:
    red, green, blue = ((frames[..., channel] >> 3).astype(np.uint16) for channel in range(3))
    return np.asarray(red << 10 | green << 5 | blue, np.uint16)


def find_contrast(codes: Codes) -> Floats:
    """How far each of SHADES is, lit or in shadow, from every material that sprawls as ground, walls and sky do."""
    stride = max(1, max(codes.shape[1:]) // (6 * _CELLS))
    codes = codes[:, ::stride, ::stride]
    counts = np.bincount(codes.ravel(), minlength=len(SHADES))
    # Each shade goes to the nearest material, which is named by the index of its commonest shade.
    owners = np.full(len(SHADES), -1)
    least = np.full(len(SHADES), _SAME_MATERIAL, np.float32)
    for _ in range(_MATERIALS):
        seed = (counts * (owners < 0)).argmax()
        apart = _distance(SHADES[seed], _FACING)
        owners[apart < least] = seed
        least = np.minimum(least, apart)
    scenery = [it for it in set(owners[counts > 0]) - {-1} if _sprawls((owners == it)[codes])]
    distances = np.reshape([_distance(SHADES[it], _SHADOW) for it in scenery], (-1, len(SHADES)))
    # Less light shrinks every difference, so one in the dark counts for more.
    return distances.min(0, initial=255) * np.sqrt(200 / SHADES.max(1).clip(50, 200))


def _distance(material: Floats, light: tuple[float, float]) -> Floats:
    """The levels between each of SHADES and a material, under the light in this range that suits it best."""
    gain = (SHADES @ material / (material @ material)).clip(*light)
    return np.linalg.norm(SHADES - gain[:, None] * material, axis=1)


def _sprawls(pixels: Mask) -> bool:
    """Whether a material sprawls in a third of the frames that show it. An entity does so only in a close-up."""
    side = max(1, round(max(pixels.shape[1:]) / _CELLS))
    rows, columns = (range(0, length, side) for length in pixels.shape[1:])
    counts = np.add.reduceat(np.add.reduceat(pixels, rows, 1, np.uint8), columns, 2, np.uint8)
    shown = [cells for cells in counts >= _COVER * side**2 if cells.any()]
    boxes = [map(box_of, ndimage.find_objects(ndimage.label(it, TOUCHING)[0])) for it in shown]
    sprawls = [any(is_sprawling(box, *shown[0].shape[::-1]) for box in own) for own in boxes]
    return 3 * sum(sprawls) >= max(1, len(shown))
