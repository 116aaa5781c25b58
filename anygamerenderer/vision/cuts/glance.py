"""A frame as a thumbnail, and how far two thumbnails are from showing the same thing."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from ...video.canvas import Frame
from ..proxies.proxy_map import Floats

Thumbnail = NDArray[np.int16]

_BLOCK = 8  # pixels of the thumbnail, on a side of the squares that are compared
_BLOCKS = 96  # in a thumbnail, roughly
_REACH = 2  # pixels of the thumbnail, by which a block may move on its own
_PAN = 12  # the same, for the whole picture
_ALIKE = 0.6  # the correlation from which a block is found again
_OTHER_COLOURS = 0.2  # the distance between two palettes that doubles a change's strength
_OFF_BLEND = 0.35  # how far a blend may be from a pure mix, as a share of its ends' distance


class Change(NamedTuple):
    """What differs between two pictures. A block counts by its contrast, so a vivid proxy outweighs a faint wall."""

    share: float
    """The share of their detail that is in only one of them."""
    gained: float
    """The share of the second one's detail that is new."""
    strength: float
    """The odds of `share`, raised if the colours change too, as they hardly do when a camera moves."""


def thumbnail(frame: Frame) -> Thumbnail:
    """The frame at a size of whole blocks."""
    height, width = frame.shape[:2]
    down = max(2, round(math.sqrt(_BLOCKS * height / width)))
    across = max(2, round(_BLOCKS / down))
    step = max(1, width // (3 * _BLOCK * across))
    picture = Image.fromarray(frame[::step])
    picture = picture.resize((width // step, picture.height), Image.Resampling.NEAREST)
    size = _BLOCK * across, _BLOCK * down
    return np.asarray(picture.resize(size, Image.Resampling.BILINEAR)).astype(np.int16)


class Glance:
    """What is compared of one thumbnail."""

    def __init__(self, pixels: Thumbnail) -> None:
        self.pixels = pixels
        height, width, _ = pixels.shape
        edge = _PAN + _REACH
        padded = np.zeros((height + 2 * edge, width + 2 * edge, 6), np.float32)
        self._gradients = padded[edge:-edge, edge:-edge]
        self._gradients[1:-1, :, :3] = pixels[2:] - pixels[:-2]
        self._gradients[:, 1:-1, 3:] = pixels[:, 2:] - pixels[:, :-2]
        self._windows = sliding_window_view(padded, (_BLOCK, _BLOCK, 6))[:, :, 0]
        corners = edge + np.mgrid[:height:_BLOCK, :width:_BLOCK].reshape(2, -1)
        blocks = self._windows[tuple(corners)].reshape(corners.shape[1], -1)
        norms = np.sqrt(np.einsum("bv,bv->b", blocks, blocks))
        # Under one level a pixel is noise or shading.
        is_detailed = norms > 2 * _BLOCK
        self._corners, self._blocks = corners[:, is_detailed], blocks[is_detailed]
        self.detail: Floats = norms[is_detailed]
        """The contrast of each block that has any."""
        # Neither motion nor brightness changes each channel's levels in order, as a unit vector.
        levels = np.sort(pixels[::2, ::2].reshape(-1, 3).T, kind="stable").ravel()
        centred = levels - levels.mean()
        self._palette = centred / max(1.0, np.linalg.norm(centred))

    def change_to(self, other: "Glance") -> Change:
        """Detail counts as found again if it is nearby, or there after a pan, at any brightness."""
        # The floor keeps a speck in an empty picture from being all of its detail.
        total = self.detail.sum() + other.detail.sum() + 4 * _BLOCKS
        lost, gained = np.arange(len(self.detail)), np.arange(len(other.detail))
        share = 1.0
        # Each search takes only the blocks that the one before it left, and a trifle is not worth a pan.
        for reach, may_pan in ((0, False), (_REACH, False), (_REACH, True)):
            if share > 0.05:
                pan = self._pan_to(other) if may_pan else np.zeros(2, np.intp)
                lost = self._missing(lost, other, pan, reach)
                gained = other._missing(gained, self, -pan, reach)
                share = float((self.detail[lost].sum() + other.detail[gained].sum()) / total)
        colours = math.sqrt(max(0, 1 - self._palette @ other._palette))
        strength = share / (1.1 - share) * (1 + colours / _OTHER_COLOURS)
        new = other.detail[gained].sum() / (total - self.detail.sum())
        return Change(share, float(new), strength)

    def _missing(self, blocks: NDArray, other: "Glance", pan: NDArray, reach: int) -> NDArray:
        """Those of these blocks that `other` has none like, within `reach` of where `pan` takes them."""
        shifts = np.indices((2 * reach + 1,) * 2).reshape(2, 1, -1) - reach + pan[:, None, None]
        theirs = other._windows[tuple(self._corners[:, blocks, None] + shifts)]
        theirs = theirs.reshape(*theirs.shape[:2], self._blocks.shape[1])
        products = (theirs @ self._blocks[blocks, :, None])[..., 0]
        norms = np.sqrt(np.einsum("bsv,bsv->bs", theirs, theirs)) * self.detail[blocks, None]
        return np.asarray(blocks[(products <= _ALIKE * norms).all(1)])

    def _pan_to(self, other: "Glance") -> NDArray:
        """The shift, down and across, that best lays this picture on `other`."""
        shape = [scipy.fft.next_fast_len(side + _PAN, True) for side in self.pixels.shape[:2]]
        to_grey = np.eye(2, dtype=np.float32).repeat(3, 0)
        greys = np.moveaxis(np.array([each._gradients @ to_grey for each in (self, other)]), 3, 1)
        ours, theirs = scipy.fft.rfft2(greys, shape)
        likeness = scipy.fft.irfft2((theirs * ours.conj()).sum(0), shape)
        near = np.roll(likeness, _PAN, (0, 1))[: 2 * _PAN + 1, : 2 * _PAN + 1]
        return np.array(np.unravel_index(near.argmax(), near.shape)) - _PAN


def is_blend(before: Thumbnail, middle: Thumbnail, after: Thumbnail) -> bool:
    """Whether the middle picture is a roughly even mix of two that differ by over ten levels."""
    way, part = ((each - before).ravel().astype(np.float32) for each in (after, middle))
    distance = way @ way
    if distance < 10**2 * way.size:
        return False
    mix = part @ way / distance
    return bool(abs(mix - 0.5) < 0.25 and part @ part / distance - mix**2 < _OFF_BLEND**2)
