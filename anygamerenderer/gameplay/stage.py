"""A scene made ready: what stands where, at any time and around any place."""

import math
from dataclasses import replace

import numpy as np

from .motion import Motion
from .scene import Camera, Point, Solid, axes
from .scene_file import Scene
from .table import Floats, Table

_FOG = 0.4  # of `repeat`: nearer than the place, at any edge of the picture, where one copy gives way to the next


class Stage:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.fog = _FOG * scene.repeat if scene.repeat else math.inf
        self._blocks = Table.of(Solid(block.shape, block.at, block.size, block.yaw) for block in scene.blocks).tinted()
        self._motions = [Motion(entity) for entity in scene.entities]
        self._rig = Motion(scene.camera) if scene.camera else None

    def blocks(self, place: Point, reach: float = math.inf) -> Table:
        """Those that come within `reach` of `place`, seen from above."""
        blocks = replace(self._blocks, centre=self._blocks.centre + self.shift(self._blocks.centre, place))
        return blocks[blocks.clearance(place) < reach]

    def proxies(self, time: float) -> dict[int, Solid]:
        """The entities that are alive, by their index in the scene's list, where their paths have them."""
        alive = {}
        for index, (entity, motion) in enumerate(zip(self.scene.entities, self._motions, strict=True)):
            if entity.appear <= time + 1e-6 < (math.inf if entity.vanish is None else entity.vanish):
                x, y, z, yaw = motion.pose(time)
                alive[index] = Solid(entity.shape or self.scene.shape, (x, y, z), entity.size, yaw, entity.color)
        return alive

    def entities(self, time: float, camera: Camera) -> Table:
        """The proxies as this camera finds them, each owning its index."""
        alive = self.proxies(time)
        table, owners = Table.of(alive.values()), list(alive)
        held, view = np.array([self.scene.entities[i].held for i in owners], bool), axes(camera.yaw, camera.pitch)
        centre, turn = table.centre + self.shift(table.centre, camera.position), table.turn
        centre[held], turn[held] = camera.position + table.centre[held] @ view.T, view @ turn[held]
        return replace(table, centre=centre, turn=turn, owner=np.array(owners, np.int64))

    def camera(self, time: float) -> Camera:
        """The scene's own."""
        rig = self.scene.camera
        if rig is None or self._rig is None:
            raise ValueError("the scene has no camera")
        x, y, z, *angles = self._rig.at(time)
        yaw, pitch = angles or (rig.yaw, rig.pitch)
        if rig.follow:
            leader = next(i for i, entity in enumerate(self.scene.entities) if entity.name == rig.follow)
            *place, heading = self._motions[leader].pose(time)
            turn = heading if rig.chase else 0
            (x, y, z), yaw = (place + axes(turn) @ (x, y, z)).tolist(), yaw + turn
        return Camera((x, y, z), yaw, pitch, rig.fov)

    def shift(self, centres: Floats, place: Point) -> Floats:
        """From each centre to its copy that is nearest to `place`."""
        period = self.scene.repeat
        return np.round((place - centres) / period) * [period, 0, period] if period else np.zeros_like(centres)
