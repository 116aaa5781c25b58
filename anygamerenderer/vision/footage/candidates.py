"""Candidates for classes of entity: the colours that stand out from the scenery, grouped by hue, and their patches."""

from dataclasses import replace
from heapq import nlargest

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..proxies.proxy_map import Floats, hue_and_chroma, hue_difference
from ..regions import TOUCHING, Mask, Region, regions_of
from .scenery import SHADES, Codes

STANDS_OUT = 25
"""The contrast with the scenery that compression and the blend at an edge seldom reach."""

_MOST = 16  # groups of colours: the palette's nine, and room for what is turned down
_MOST_PATCHES = 60  # of a colour, in a frame
_HUE_RANGE = 16  # degrees by which light and shade turn a hue, to either side
_PALE = 0.15  # the saturation under which a hue is the light's, and not the object's

_HUE, _CHROMA = hue_and_chroma(SHADES)
_VALUE = SHADES.max(1)
_SATURATION = _CHROMA / (_VALUE + 24)  # damped, as the hue of a nearly black pixel is noise


def find_patches(pixels: Mask) -> list[Region]:
    """The largest connected regions in each frame of a [frame, height, width] mask, less its hairlines."""
    patches = []
    for frame, picture in enumerate(without_hairlines(pixels)):
        regions = regions_of(ndimage.label(picture, TOUCHING)[0]) if picture.any() else ()
        largest = nlargest(_MOST_PATCHES, regions, key=lambda region: region.area)
        patches += [replace(region, frame=frame) for region in largest]
    return patches


def without_hairlines(masks: Mask) -> Mask:
    """Masks, as [..., height, width], less what is one pixel thick, as the blend along an edge is."""
    pairs = masks[..., 1:] & masks[..., :-1]
    blocks = np.zeros((*masks.shape[:-2], masks.shape[-2] + 1, masks.shape[-1] + 1), bool)
    blocks[..., 1:-1, 1:-1] = pairs[..., 1:, :] & pairs[..., :-1, :]
    pairs = blocks[..., 1:] | blocks[..., :-1]
    return pairs[..., 1:, :] | pairs[..., :-1, :]


def group_colours(codes: Codes, figures: Mask, contrast: Floats) -> NDArray[np.uint8]:
    """For each of SHADES, the number from 1 of its group, or 0 for none. The most striking group is the first."""
    counts = np.bincount(codes[figures], minlength=len(SHADES))
    shades = np.flatnonzero(contrast > STANDS_OUT)
    # A blend with the scenery has less contrast than the colour that it comes from, and must not lead a group.
    weights = (counts * contrast**2)[shades]
    nearest = np.ones(len(shades))
    groups = np.zeros(len(SHADES), np.uint8)
    while weights.any() and groups.max() < _MOST:
        seed = shades[weights.argmax()]
        near = _apart(shades, _HUE[seed], _SATURATION[seed], _VALUE[seed]) < 1
        turn = np.average(hue_difference(_HUE[shades], _HUE[seed]), weights=weights * near)
        saturation = np.average(_SATURATION[shades], weights=weights * near)
        apart = _apart(shades, _HUE[seed] + turn, saturation, _VALUE[seed])
        groups[shades[apart < nearest]] = groups.max() + 1
        np.minimum(nearest, apart, out=nearest)
        weights[(apart < 1) | (shades == seed)] = 0
    return groups


def _apart(shades: NDArray[np.intp], hue: float, saturation: float, value: float) -> Floats:
    """How far shades are from a colour. Up to 1, they may be the same paint in another light."""
    if saturation < _PALE:
        # Only brightness tells white from black.
        lighter = np.abs(np.log2(_VALUE[shades] / value))
        return np.maximum(_SATURATION[shades] / (1.3 * _PALE), lighter)
    turned = np.abs(hue_difference(_HUE[shades], hue)) / max(_HUE_RANGE, 6 / saturation)
    paler = np.abs(np.log2(_SATURATION[shades].clip(0.01) / saturation))
    return np.maximum(turned, paler)
