"""How a blockout looks: the greys, the light, the haze and the grid on the ground. Greys run from 0 to 1."""

import math

import numpy as np
import torch
from torch import Tensor

from .solids import Camera, axes

SKY = 0.93
LIGHT = np.array([-0.62, 0.78, -0.12]) / math.hypot(-0.62, 0.78, -0.12)

_GROUND = 0.67
_GRID_LINE = 0.57
_GRID = 2.0
_LINE_WIDTH = 0.1
_HAZE_DISTANCE = 160.0  # metres


def lit(facing: Tensor) -> Tensor:
    """The grey of a surface. `facing` is the cosine between its normal and the light."""
    return 0.72 + 0.2 * facing


def clearness(depth: Tensor, fog: float) -> Tensor:
    """How much of a grey survives the haze. At `fog` metres none does, so nothing farther need be drawn."""
    clear = (-depth / _HAZE_DISTANCE).exp()
    return clear * (2 - 2 * depth / fog).clamp(0, 1) if math.isfinite(fog) else clear


def hazed(grey: Tensor, depth: Tensor, fog: float) -> Tensor:
    """The grey as it is seen from `depth` metres away."""
    return SKY + (grey - SKY) * clearness(depth, fog)


def ground_nearness(camera: Camera, up: Tensor) -> Tensor:
    """The ground's 1 / depth along each row, or 0 for the sky.

    The ground is the plane y = 0. It has one depth in a row, as the camera never rolls.
    """
    pitch = math.radians(camera.pitch)
    height = camera.position[1]
    descent = math.sin(pitch) - up * math.cos(pitch)
    per_metre = 1 / height if height > 0 else 0
    return (descent * per_metre).clamp_min(0)


def backdrop(camera: Camera, right: Tensor, up: Tensor, focal: float, fog: float) -> Tensor:
    """The greys, as [rows, columns], of the ground with a grid that shows motion, under an even sky.

    The ray of a pixel is (right, up, 1) in the camera's frame, and a pixel is 1 / `focal` wide
    there.
    """
    depth = 1 / ground_nearness(camera, up).clamp_min(1e-4)[:, None]
    # How fast the depth grows with `up`.
    deeper = depth * depth * math.cos(math.radians(camera.pitch)) / max(camera.position[1], 1e-3)
    line = torch.zeros(len(up), len(right), device=up.device)
    x_and_z = axes(camera.yaw, camera.pitch)[::2].tolist()
    for origin, (across, upward, ahead) in zip(camera.position[::2], x_and_z, strict=True):
        ray = right * across + (up[:, None] * upward + ahead)
        cell = (ray * (depth / _GRID)).add_(origin / _GRID % 1)
        to_line = cell.sub_(cell.round()).abs_()
        # A line spreads and fades as a pixel covers more ground, or it would shimmer.
        spread = (
            ray.mul_(deeper)
            .add_(depth * upward)
            .abs_()
            .add_(depth * abs(across))
            .div_(focal * _GRID)
        )
        spread.clamp_min_(1e-6)
        half = _LINE_WIDTH / _GRID / 2
        inner = ((to_line - half) / spread).clamp_(-0.5, 0.5)
        covered = to_line.add_(half).div_(spread).clamp_max_(0.5).sub_(inner)
        line = torch.maximum(line, covered.mul_(spread.mul_(-3).add_(1).clamp_min_(0)))
    clear = clearness(depth, fog)
    return line.mul_((_GRID_LINE - _GROUND) * clear).add_(SKY + (_GROUND - SKY) * clear)
