"""What the blockout renderer draws. Units are metres and degrees; y is up, and yaw 0 looks along +z, 90 along +x."""

import colorsys
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..prompt.spec import Color, Shape
from ..video.proxy_map import HUES

Point = tuple[float, float, float]


def proxy_rgb(color: Color) -> Point:
    return colorsys.hsv_to_rgb(HUES[color] / 360, 0.88, 0.92)


def axes(yaw: ArrayLike, pitch: ArrayLike = 0) -> NDArray[np.float64]:
    """[..., 3, 3], whose columns are right, up and forward."""
    yaw, pitch = np.broadcast_arrays(np.radians(yaw), np.radians(pitch))
    sin_y, cos_y, sin_p, cos_p = np.sin(yaw), np.cos(yaw), np.sin(pitch), np.cos(pitch)
    entries = [cos_y, sin_y * sin_p, sin_y * cos_p, 0 * yaw, cos_p, -sin_p, -sin_y, cos_y * sin_p, cos_y * cos_p]
    return np.stack(entries, -1).reshape(*yaw.shape, 3, 3)


@dataclass(frozen=True)
class Solid:
    """Grey geometry, or with a `color` a proxy. Cylinders stand upright."""

    shape: Shape
    base: Point
    """The centre of its underside."""
    size: Point
    yaw: float = 0
    color: Color | None = None


@dataclass(frozen=True)
class Camera:
    position: Point
    yaw: float = 0
    """Positive turns right."""
    pitch: float = 0
    """Positive looks down."""
    fov: float = 70
    """Horizontal."""
