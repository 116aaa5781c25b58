"""The samples that a picture is made from, and where an outline crosses a row of them."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ...video.canvas import Size

ROWS = 3
COLUMNS = 15
"""ROWS and COLUMNS count the samples down and across a pixel.

Both are odd, so one sample is at its centre. More columns cost nothing.
"""

Interval = tuple[Tensor, Tensor]
"""The first sample of a row that is inside, and the first after them. It is empty unless they are in that order."""


@dataclass(frozen=True)
class Screen:
    """The grid of samples of one picture, and the device that its tensors are made on."""

    size: Size
    focal: float
    """The focal length, in pixels."""
    device: torch.device

    @classmethod
    def of(cls, size: Size, fov: float, device: torch.device) -> "Screen":
        return cls(size, size.width / 2 / math.tan(math.radians(fov / 2)), device)

    @property
    def columns(self) -> int:
        return self.size.width * COLUMNS

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(
            array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=self.device
        )

    def pick(self, array: NDArray[Any], index: Tensor) -> Tensor:
        """The rows of `array` that `index` names, on the screen's device."""
        return self.tensor(array).index_select(0, index)

    def count(self, *bounds: int) -> Tensor:
        """A range of whole numbers, on the screen's device."""
        return torch.arange(*bounds, device=self.device)

    def right(self, column: Tensor) -> Tensor:
        """How far right the ray of a column of samples goes, for each metre of depth."""
        return (column + (0.5 - self.columns / 2)) / (self.focal * COLUMNS)

    def up(self, row: Tensor) -> Tensor:
        """How far up the ray of a row of samples goes, for each metre of depth."""
        return (self.size.height * ROWS / 2 - 0.5 - row) / (self.focal * ROWS)

    def within_edges(self, edges: Tensor, up: Tensor) -> Interval:
        """Where all of the [n, k, 3] forms are positive."""
        slope = edges[..., 0]
        slope = torch.where(slope == 0, 1e-20, slope)
        crossing = -(edges[..., 1] * up[:, None] + edges[..., 2]) / slope
        low = torch.where(slope > 0, crossing, -math.inf)
        high = torch.where(slope > 0, math.inf, crossing)
        return self._column(low.amax(1)), self._column(high.amin(1))

    def within_cone(self, cone: Tensor, up: Tensor) -> Interval:
        """Where the first of the [n, 3, 3] forms is at least the length of the other two, as a vector."""
        w, x, y = cone[..., 0].T
        w0, x0, y0 = (cone[..., 1] * up[:, None] + cone[..., 2]).T
        a = x * x + y * y - w * w
        b = x * x0 + y * y0 - w * w0
        # b² − ac by Lagrange's identity, which keeps its precision for a small, far solid.
        square = (w0 * x - w * x0) ** 2 + (w0 * y - w * y0) ** 2 - (x0 * y - y0 * x) ** 2
        a = torch.where(a == 0, 1e-20, a)
        far = -(b + square.clamp_min(0).sqrt().copysign(b))
        roots = far / a, ((x0 * x0 + y0 * y0 - w0 * w0) / far).nan_to_num(0)
        low = torch.minimum(*roots)
        high = torch.maximum(*roots)
        closed = a > 0  # or else the row starts or ends inside the cone
        missed = closed & ((square <= 0) | (w0 * a < w * b))
        start = torch.where(closed, low, torch.where(w > 0, high, -math.inf))
        stop = torch.where(closed, high, torch.where(w > 0, math.inf, low))
        return self._column(start), self._column(torch.where(missed, -math.inf, stop))

    def _column(self, right: Tensor) -> Tensor:
        column = right * (self.focal * COLUMNS) + (self.columns / 2 - 0.5)
        return column.clamp(0, self.columns).ceil().long()


def spread(first: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Every run of `count` numbers from `first`, end to end: which run each number is of, and the number."""
    run = torch.repeat_interleave(count)
    offset = first + count - count.cumsum(0)
    return run, torch.arange(len(run), device=run.device) + offset.index_select(0, run)
