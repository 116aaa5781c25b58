"""A scene set in motion: where its blocks, entities and camera are at any time, around any place."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..renderer.solids import Camera, Doubles, Point, Solid, SolidTable, axes
from .scene import CameraRig, Entity, Scene

# A heading is taken from this many seconds before and after, so that a corner is a quick turn.
_HEADING_SECONDS = 0.1
# The fog's distance, as a share of `repeat`. At any edge of the picture, it is nearer than the
# place where one copy of the world gives way to the next.
_FOG = 0.4


class Motion:
    """Where an entity or a scene's camera is at any time.

    Before its first row and after its last, a path holds still, unless it loops.
    """

    def __init__(self, mover: Entity | CameraRig) -> None:
        rows = np.array(mover.path or [(0, *mover.at)], float)
        self._times = rows[:, 0]
        self._values = rows[:, 1:]
        self._loop = mover.loop and len(rows) > 1
        self._closed = np.array_equal(self._values[0], self._values[-1])
        self._curve: Callable[[Any], Doubles] | None = None
        self._yaw = mover.yaw
        if mover.smooth and len(rows) > 2:
            from scipy.interpolate import CubicSpline, PchipInterpolator

            if self._loop and self._closed:
                self._curve = CubicSpline(self._times, self._values, bc_type="periodic")
            else:
                # PCHIP never overshoots, so it keeps out of the ground.
                self._curve = PchipInterpolator(self._times, self._values)
        steps = np.diff(self._values[:, :3:2], axis=0)
        moving = np.flatnonzero(steps.any(1))
        self._departures = self._times[moving]
        self._headings = np.degrees(np.arctan2(*steps[moving].T))

    def at(self, time: float) -> list[float]:
        """The x, y and z at `time`, and whatever angles the path's rows have."""
        return self._rows(time).tolist()

    def places(self, times: Doubles) -> Doubles:
        """The x, y and z at each of `times`, as [n, 3]."""
        return self._rows(times)[:, :3]

    def pose(self, time: float) -> tuple[float, float, float, float]:
        """The x, y, z and yaw at `time`. Where no yaw is given, it faces the way that it travels."""
        x, y, z, *angles = self.at(time)
        if angles:
            return x, y, z, angles[0]
        if self._yaw is not None:
            return x, y, z, self._yaw
        return x, y, z, self._heading(time)

    def _rows(self, time: Any) -> Doubles:
        time = self._path_time(time)
        if self._curve:
            return self._curve(time)
        return np.array([np.interp(time, self._times, column) for column in self._values.T]).T

    def _path_time(self, time: Any) -> Any:
        first = self._times[0]
        last = self._times[-1]
        if self._loop:
            return first + (time - first) % (last - first)
        return np.minimum(np.maximum(time, first), last)

    def _heading(self, time: float) -> float:
        if not len(self._headings):
            return 0
        time = self._path_time(time)
        earlier = time - _HEADING_SECONDS
        later = time + _HEADING_SECONDS
        if not self._closed:
            # Stay within one lap, or the leap back to the start would spin it.
            earlier = max(earlier, self._times[0])
            later = min(later, self._times[-1] - 1e-9)
        before = self.at(earlier)
        after = self.at(later)
        across = after[0] - before[0]
        along = after[2] - before[2]
        if math.hypot(across, along) > 1e-6:
            return math.degrees(math.atan2(across, along))
        # While it stands still, it faces the way that it last went.
        departed = int(np.searchsorted(self._departures, time, "right"))
        return float(self._headings[max(0, departed - 1)])


class StagedScene:
    """A scene that is ready to be drawn or played, with its blocks as a table and its paths as motions."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.fog = _FOG * scene.repeat if scene.repeat else math.inf
        self._blocks = SolidTable.of(
            Solid(block.shape, block.at, block.size, block.yaw) for block in scene.blocks
        ).tinted()
        self._motions = [Motion(entity) for entity in scene.entities]
        self._rig = Motion(scene.camera) if scene.camera else None

    def blocks(self, place: Point, reach: float = math.inf) -> SolidTable:
        """The blocks that come within `reach` of `place`, seen from above."""
        centres = self._blocks.centre
        blocks = replace(self._blocks, centre=centres + self.shift(centres, place))
        return blocks[blocks.clearance(place) < reach]

    def proxies(self, time: float) -> dict[int, Solid]:
        """The entities that are alive, by their index in the scene's list, where their paths have them."""
        alive = {}
        for index, entity in enumerate(self.scene.entities):
            vanish = math.inf if entity.vanish is None else entity.vanish
            if entity.appear <= time + 1e-6 < vanish:
                x, y, z, yaw = self._motions[index].pose(time)
                shape = entity.shape or self.scene.shape
                alive[index] = Solid(shape, (x, y, z), entity.size, yaw, entity.color)
        return alive

    def entities(self, time: float, camera: Camera) -> SolidTable:
        """The proxies as this camera finds them, each owning its index."""
        alive = self.proxies(time)
        table = SolidTable.of(alive.values())
        owners = list(alive)
        held = np.array([self.scene.entities[i].held for i in owners], bool)
        view = axes(camera.yaw, camera.pitch)
        centre = table.centre + self.shift(table.centre, camera.position)
        turn = table.turn
        centre[held] = camera.position + table.centre[held] @ view.T
        turn[held] = view @ turn[held]
        return replace(table, centre=centre, turn=turn, owner=np.array(owners, np.int64))

    def camera(self, time: float) -> Camera:
        """The scene's own camera at `time`."""
        rig = self.scene.camera
        if rig is None or self._rig is None:
            raise ValueError("the scene has no camera")
        x, y, z, *angles = self._rig.at(time)
        yaw, pitch = angles or (rig.yaw, rig.pitch)
        if rig.follow:
            leader = [entity.name for entity in self.scene.entities].index(rig.follow)
            *place, heading = self._motions[leader].pose(time)
            turn = heading if rig.chase else 0
            x, y, z = (place + axes(turn) @ (x, y, z)).tolist()
            yaw = yaw + turn
        return Camera((x, y, z), yaw, pitch, rig.fov)

    def shift(self, centres: Doubles, place: Point) -> Doubles:
        """The offset from each centre to the copy of it that is nearest to `place`."""
        period = self.scene.repeat
        if not period:
            return np.zeros_like(centres)
        return np.round((place - centres) / period) * [period, 0, period]
