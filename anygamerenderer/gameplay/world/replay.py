"""Following a recorded path instead of simulating, in a scene that makes way for it."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from ...errors import InputError
from ...geometry import FPS
from ..actions.sequence import Actions
from ..renderer.solids import Doubles, Point, Solid, SolidTable, axes
from .obstacles import obstacles_of
from .player import PlayerState
from .scene import Entity, Scene
from .staging import Motion, StagedScene

_MARGIN = 0.4  # metres of room around the player
_KERB = 0.15  # a block no higher than this is ground, and stays
_PILLAR = 2.0  # the side of the pillars that carry a path where it climbs
_PILLAR_GAP = 0.08  # the joint between two pillars, which shows motion
_PILLAR_REACH = 2  # how many pillars stand on each side of the path


def recorded_states(actions: Actions, scene: Scene) -> list[PlayerState]:
    """The player's states along the recorded path, at 24 fps.

    The path is moved and turned to start where the scene's player does, with its lowest point at
    the player's.
    """
    actions = actions.resampled(FPS)
    if actions.poses is None:
        raise InputError(
            f'{actions.name}: has no path to replay. That needs GF-Minecraft metadata with "pos".'
        )
    path = actions.poses[:, :3] - actions.poses[0, :3]
    pitch, yaw = actions.poses[:, 3:].T
    path[:, 1] -= path[:, 1].min()
    # Minecraft's x runs the other way from ours. Other recorders' may not, which the keys give away.
    forward, back, left, right = actions.table[1:, :4].T
    facing = np.radians(yaw[1:])
    east = (forward - back) * np.sin(facing) + (right - left) * np.cos(facing)
    if east @ np.sign(np.diff(path[:, 0])) <= 0:
        path[:, 0] *= -1
    turn = scene.player.yaw - yaw[0]
    path = path @ axes(turn).T + scene.player.at
    headings = (yaw + turn).tolist()
    tilts = pitch.clip(-90, 90).tolist()
    return [
        PlayerState(tuple(place), heading, tilt, action.sneak, collided=action.collision)
        for place, heading, tilt, action in zip(
            path.tolist(), headings, tilts, actions, strict=True
        )
    ]


class ClearedScene(StagedScene):
    """A staged scene without what the path would run into, and with ground under it where it climbs."""

    def __init__(self, scene: Scene, states: Sequence[PlayerState]) -> None:
        self._path = np.array([state.position for state in states])
        self._tree = KDTree(self._path[:, ::2])
        self._radius = max(scene.player.size[::2]) / 2 + _MARGIN
        self._height = scene.player.size[1]
        entities = [entity for entity in scene.entities if not self._meets(entity, scene)]
        super().__init__(scene.model_copy(update={"entities": entities}))
        self._pillars = SolidTable.of(self._ground()).tinted()
        self._in_the_way_cache: dict[bytes, bool] = {}

    def blocks(self, place: Point, reach: float = math.inf) -> SolidTable:
        blocks = super().blocks(place, reach)
        gaps = self._tree.query(blocks.centre[:, ::2])[0] - np.hypot(*blocks.half[:, ::2].T)
        gone = np.zeros(len(blocks), bool)
        for index in np.flatnonzero(gaps < 1.5 * self._radius):
            key = np.concatenate([blocks.centre[index].round(3), blocks.half[index]]).tobytes()
            if key not in self._in_the_way_cache:
                self._in_the_way_cache[key] = self._in_the_way(blocks[[index]])
            gone[index] = self._in_the_way_cache[key]
        # A crown goes with its trunk, and a roof with its walls.
        bottom = blocks.centre[:, 1] - blocks.half[:, 1]
        top = blocks.centre[:, 1] + blocks.half[:, 1]
        for index in np.flatnonzero(gone):
            radius = np.hypot(*blocks.half[index, ::2])
            over_it = blocks.clearance(blocks.centre[index]) < radius / 2
            gone |= (bottom > _KERB) & (top > top[index]) & over_it
        return SolidTable.joined(
            [blocks[~gone], self._pillars[self._pillars.clearance(place) < reach]]
        )

    def _in_the_way(self, block: SolidTable) -> bool:
        (obstacle,) = obstacles_of(block)
        reach = math.hypot(*obstacle.half[::2]) + 1.5 * self._radius
        near = self._tree.query_ball_point(obstacle.centre[::2], reach)
        for x, y, z in self._path[near].tolist():
            heights = obstacle.heights(x, z, self._radius)
            if heights and heights[1] > y + _KERB and heights[0] < y + self._height:
                return True
        return False

    def _meets(self, entity: Entity, scene: Scene) -> bool:
        times = np.arange(len(self._path)) / FPS
        gaps = Motion(entity).places(times) - self._path
        if scene.repeat:
            gaps[:, ::2] -= np.round(gaps[:, ::2] / scene.repeat) * scene.repeat
        vanish = math.inf if entity.vanish is None else entity.vanish
        alive = (times >= entity.appear) & (times < vanish)
        level = (gaps[:, 1] < self._height) & (gaps[:, 1] > -entity.size[1])
        close = np.hypot(*gaps[:, ::2].T) < self._radius + max(entity.size[::2]) / 2
        return not entity.held and bool((alive & level & close).any())

    def _ground(self) -> list[Solid]:
        """Pillars as high as the nearest place where the player stood, and never higher than the path over them."""
        height = self._path[:, 1]
        rise = np.pad(np.diff(height), 1, "edge") if len(height) > 1 else np.zeros(2)
        before = rise[:-1]
        after = rise[1:]
        level = np.abs(before) + np.abs(after) < 1e-6
        landing = before <= 0
        leaving = after > before + 0.1
        stood: Doubles = self._path[
            level | ((landing | leaving) & (after >= 0)) | (height == height.min())
        ]
        around = list(itertools.product(range(-_PILLAR_REACH, _PILLAR_REACH + 1), repeat=2))
        cells = np.unique(np.floor(stood[stood[:, 1] > _KERB][:, ::2] / _PILLAR), axis=0)
        centres = (np.unique((cells[:, None] + around).reshape(-1, 2), axis=0) + 0.5) * _PILLAR
        tops = stood[KDTree(stood[:, ::2]).query(centres)[1], 1]
        over = self._tree.query_ball_point(
            centres, _PILLAR / 2 + self._radius - _MARGIN, p=math.inf
        )
        side = _PILLAR - _PILLAR_GAP
        pillars = []
        for (x, z), top, passing in zip(centres.tolist(), tops, over, strict=True):
            tall = float(self._path[passing, 1].min(initial=top))
            if tall > _KERB:
                pillars.append(Solid("box", (x, 0, z), (side, tall, side)))
        return pillars
