"""Where rays meet the unit solids, which span −1 to 1 on each axis.

`origin` is [3] and `rays` is [3, ...]. Each function returns the distance along the ray (infinite for a miss) and
the surface's outward normal there, not normalised.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..prompt.spec import Shape

_MISS = float("inf")
_WIRE_WIDTH = 0.05  # metres


def _slabs(origin: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """On each axis, where the ray enters and leaves the span −1 to 1."""
    inverse = 1 / torch.where(rays == 0, 1e-12, rays)
    middle = -origin * inverse
    return middle - inverse.abs(), middle + inverse.abs()


def _round(origin: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """Where the ray enters and leaves the unit circle or sphere of these axes."""
    a = (rays * rays).sum(0).clamp_min(1e-12)
    middle = -(origin * rays).sum(0) / a
    gap = 1 - ((origin + middle * rays) ** 2).sum(0)
    half = (gap.clamp_min(0) / a).sqrt()
    return torch.where(gap >= 0, middle - half, _MISS), middle + half


def _seen(enter: Tensor, leave: Tensor) -> Tensor:
    return torch.where((enter <= leave) & (enter > 0), enter, _MISS)


def box(origin: Tensor, rays: Tensor, half_size: Tensor) -> tuple[Tensor, Tensor]:
    enters, leaves = _slabs(origin, rays)
    enter = enters.amax(0)
    return _seen(enter, leaves.amin(0)), (enters == enter) * -rays.sign()


def wire(origin: Tensor, rays: Tensor, half_size: Tensor) -> tuple[Tensor, Tensor]:
    """The twelve edges of a box: the near ones, and through its faces the far ones."""
    enter, normal = box(origin, rays, half_size)
    leave = torch.where(enter.isfinite(), _slabs(origin, rays)[1].amin(0), _MISS)

    def on_edge(distance: Tensor) -> Tensor:
        return ((1 - (origin + distance * rays).abs()) * half_size < _WIRE_WIDTH).sum(0) >= 2

    return torch.where(on_edge(enter), enter, torch.where(on_edge(leave), leave, _MISS)), normal


def cylinder(origin: Tensor, rays: Tensor, half_size: Tensor) -> tuple[Tensor, Tensor]:
    enter_side, leave_side = _round(origin[::2], rays[::2])
    enter_cap, leave_cap = _slabs(origin[1], rays[1])
    enter = torch.maximum(enter_side, enter_cap)
    point, on_cap = origin + enter * rays, enter_cap > enter_side
    normal = torch.stack([point[0] * ~on_cap, -rays[1].sign() * on_cap, point[2] * ~on_cap])
    return _seen(enter, torch.minimum(leave_side, leave_cap)), normal


def sphere(origin: Tensor, rays: Tensor, half_size: Tensor) -> tuple[Tensor, Tensor]:
    enter, leave = _round(origin, rays)
    return _seen(enter, leave), origin + enter * rays


INTERSECT: dict[Shape, Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "box": box,
    "wire": wire,
    "cylinder": cylinder,
    "sphere": sphere,
}
