"""How alike two clips are: PSNR over red, green and blue, and SSIM over brightness."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .canvas import Frame

MAX_PSNR = 100.0
"""The PSNR in decibels that identical pictures get."""

_BLOCK = 4  # SSIM's windows are 2×2 such blocks, one block apart, as FFmpeg has them
_C1 = (0.01 * 255) ** 2
_C2 = (0.03 * 255) ** 2


@dataclass
class _Sums:
    error: float = 0
    values: int = 0
    ssim: float = 0
    windows: float = 0

    def scores(self) -> tuple[float | None, float | None]:
        if not self.values:
            return None, None
        psnr = 10 * math.log10(255**2 * self.values / self.error) if self.error else MAX_PSNR
        return min(psnr, MAX_PSNR), self.ssim / self.windows if self.windows else None


class Similarity:
    """PSNR and SSIM over all the frames that are added, as if they were one picture."""

    def __init__(self) -> None:
        self._all = _Sums()
        self._masked = _Sums()

    def add(self, first: Frame, second: Frame, mask: NDArray[np.bool_] | None = None) -> None:
        difference = np.maximum(first, second) - np.minimum(first, second)
        ssim = _ssim_map(_brightness(first), _brightness(second))
        parts = [(self._all, difference, np.ones_like(ssim))]
        if mask is not None:
            parts.append((self._masked, difference[mask], _window_means(mask.astype(np.float32))))
        for sums, values, weights in parts:
            sums.error += int(np.square(values, dtype=np.uint16).sum(dtype=np.uint64))
            sums.values += values.size
            sums.ssim += float((ssim * weights).sum())
            sums.windows += float(weights.sum())

    def scores(self) -> dict[str, float | None]:
        """The scores by name. The `proxy_` ones are within the masks, and None if those were empty."""
        names = ("psnr", "ssim", "proxy_psnr", "proxy_ssim")
        return dict(zip(names, (*self._all.scores(), *self._masked.scores()), strict=True))


def _brightness(frame: Frame) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(frame).convert("L"), np.float32)


def _window_means(plane: NDArray[np.float32]) -> NDArray[np.float64]:
    rows, columns = (side // _BLOCK for side in plane.shape)
    bands = plane[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, -1).sum(1)
    block_columns = np.stack([bands[:, offset::_BLOCK] for offset in range(_BLOCK)])
    blocks = block_columns.sum(0, dtype=np.float64)
    return (blocks[1:, 1:] + blocks[1:, :-1] + blocks[:-1, 1:] + blocks[:-1, :-1]) / (4 * _BLOCK**2)


def _ssim_map(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float64]:
    one = _window_means(first)
    other = _window_means(second)
    squares = _window_means(first**2 + second**2)
    products = _window_means(first * second)
    unbiased = 4 * _BLOCK**2 / (4 * _BLOCK**2 - 1)
    variance = (squares - one**2 - other**2) * unbiased
    covariance = (products - one * other) * unbiased
    return (
        (2 * one * other + _C1)
        * (2 * covariance + _C2)
        / ((one**2 + other**2 + _C1) * (variance + _C2))
    )
