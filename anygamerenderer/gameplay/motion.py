"""Where an entity or a scene's camera is at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .scene_file import CameraRig, Entity
from .table import Floats

_GLANCE = 0.1  # seconds before and after, over which a heading is taken, so that a corner is a quick turn


class Motion:
    """Before its first row and after its last, a path holds still, unless it loops."""

    def __init__(self, mover: Entity | CameraRig) -> None:
        rows = np.array(mover.path or [(0, *mover.at)], float)
        self._times, self._values, self._loop = rows[:, 0], rows[:, 1:], mover.loop and len(rows) > 1
        self._curve: Callable[[Any], Floats] | None = None
        self._yaw = mover.yaw
        if mover.smooth and len(rows) > 2:
            from scipy.interpolate import CubicSpline, PchipInterpolator

            closed = self._loop and np.array_equal(self._values[0], self._values[-1])
            times, values = self._times, self._values  # PCHIP never overshoots, so it keeps out of the ground
            self._curve = CubicSpline(times, values, bc_type="periodic") if closed else PchipInterpolator(times, values)
        steps = np.diff(self._values[:, :3:2], axis=0)
        moving = np.flatnonzero(steps.any(1))
        self._departures, self._headings = self._times[moving], np.degrees(np.arctan2(*steps[moving].T))

    def at(self, time: float) -> list[float]:
        """x, y, z, and whatever else the path's rows have."""
        return self._rows(time).tolist()

    def places(self, times: Floats) -> Floats:
        return self._rows(times)[:, :3]

    def pose(self, time: float) -> tuple[float, float, float, float]:
        """x, y, z and yaw."""
        x, y, z, *angles = self.at(time)
        return x, y, z, angles[0] if angles else self._heading(time) if self._yaw is None else self._yaw

    def _rows(self, time: Any) -> Floats:
        time = self._within(time)
        if self._curve:
            return self._curve(time)
        return np.array([np.interp(time, self._times, column) for column in self._values.T]).T

    def _within(self, time: Any) -> Any:
        first, last = self._times[0], self._times[-1]
        return first + (time - first) % (last - first) if self._loop else np.minimum(np.maximum(time, first), last)

    def _heading(self, time: float) -> float:
        if not len(self._headings):
            return 0
        time = self._within(time)
        earlier, later = time - _GLANCE, time + _GLANCE
        if not np.array_equal(self._values[0], self._values[-1]):  # or the leap back to the start would spin it
            earlier, later = max(earlier, self._times[0]), min(later, self._times[-1] - 1e-9)
        before, after = self.at(earlier), self.at(later)
        across, along = after[0] - before[0], after[2] - before[2]
        if math.hypot(across, along) > 1e-6:
            return math.degrees(math.atan2(across, along))
        return float(self._headings[max(0, int(np.searchsorted(self._departures, time, "right")) - 1)])
