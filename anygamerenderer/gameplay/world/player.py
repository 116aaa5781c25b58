"""A player who obeys the keys exactly: no inertia, no chance, and Minecraft's speeds and jump."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...errors import InputError
from ...geometry import FPS
from ..actions.sequence import Action, Actions
from ..renderer.solids import Point
from .obstacles import Obstacle, Surroundings
from .staging import StagedScene

# Multiples of the walking speed.
SPRINT = 1.3
SNEAK = 0.3

GRAVITY = 32.0
JUMP_HEIGHT = 1.25
STEP_HEIGHT = 0.3
_STRIDE = 0.15  # the longest move that is tried at once, so that no thin wall is stepped over
# A slide along a wall, or a jump under a ceiling, that would be shorter than this does not happen.
_LEAST_MOVE = 0.02


class PlayerState(NamedTuple):
    position: Point
    """Where the feet are."""
    yaw: float
    pitch: float
    sneaking: bool = False
    jumped: bool = False
    """Whether the player left the ground in this frame."""
    collided: bool = False
    """Whether the player tried to walk, and the scene stopped it. A slide along a wall is no collision."""


def simulate(actions: Actions, stage: StagedScene) -> Iterator[PlayerState]:
    """The player after each entry of `actions`, at 24 fps."""
    return map(_Body(stage).step, actions.resampled(FPS))


def _pace(action: Action) -> float:
    """The multiple of the walking speed that the keys ask for."""
    if action.sneak:
        return SNEAK
    return SPRINT if action.sprint else 1


class _Body:
    """The player's place and motion, which each `step` advances by a frame."""

    def __init__(self, stage: StagedScene) -> None:
        player = stage.scene.player
        self.x, self.y, self.z = player.at
        self.yaw = player.yaw
        self.pitch = 0.0
        self.height = player.size[1]
        self.speed = player.speed
        self.rising = 0.0
        self.world = Surroundings(stage, max(player.size[::2]) / 2, SPRINT * self.speed / FPS)
        self.world.follow(player.at)
        if self.y < 0 or self.world.between(self.x, self.z, self.y, self.y + self.height):
            raise InputError(
                f"the player starts inside a block or the ground, at {list(player.at)}. "
                'Set "player": {"at": [x, y, z]} in the scene to a free place.'
            )
        self.grounded = self.y - self.world.floor_and_ceiling(self.x, self.z, self.y)[0] < 1e-6

    def step(self, action: Action) -> PlayerState:
        self.world.follow((self.x, self.y, self.z))
        self.yaw = self.yaw + action.yaw
        self.pitch = min(90, max(-90, self.pitch + action.pitch))
        jumped = self._rise_or_fall(action.jump)
        ahead = action.forward - action.back
        aside = action.right - action.left
        collided = False
        if ahead or aside:
            heading = math.radians(self.yaw) + math.atan2(aside, ahead)
            distance = self.speed * _pace(action) / FPS
            collided = not self._walk(math.sin(heading), math.cos(heading), distance)
        return PlayerState(
            (self.x, self.y, self.z), self.yaw, self.pitch, action.sneak, jumped, collided
        )

    def _rise_or_fall(self, jump: bool) -> bool:
        """Move up or down for one frame, and return whether a jump began."""
        floor, ceiling = self.world.floor_and_ceiling(self.x, self.z, self.y)
        highest = ceiling - self.height
        jumped = jump and self.grounded and highest - self.y > _LEAST_MOVE
        if jumped:
            self.rising = math.sqrt(2 * GRAVITY * JUMP_HEIGHT)
        free = self.y + self.rising / FPS - GRAVITY / FPS**2 / 2
        self.y = max(floor, min(free, highest))
        self.grounded = free <= floor
        self.rising = self.rising - GRAVITY / FPS if self.y == free else 0
        return jumped

    def _walk(self, east: float, north: float, distance: float) -> bool:
        """Walk `distance` in the given direction, and return whether the player could move."""
        start = (self.x, self.y, self.z, self.grounded)
        strides = math.ceil(distance / _STRIDE)
        touched = False
        for _ in range(strides):
            dx = east * distance / strides
            dz = north * distance / strides
            for _ in range(2):  # up to a wall, then along it
                wall, done = self._advance(dx, dz)
                if wall is None:
                    break
                touched = True
                nx, nz = wall.normal(self.x, self.z, self.world.radius)
                into = dx * nx + dz * nz
                dx = (dx - into * nx) * (1 - done) + 1e-6 * nx
                dz = (dz - into * nz) * (1 - done) + 1e-6 * nz
        if touched and math.hypot(self.x - start[0], self.z - start[2]) < _LEAST_MOVE:
            self.x, self.y, self.z, self.grounded = start
            return False
        return True

    def _advance(self, dx: float, dz: float) -> tuple[Obstacle | None, float]:
        """Move as far as possible. Return what stopped the move, and the share of it that was made."""
        wall = self._blocker(self.x + dx, self.z + dz)
        free = 1.0 if wall is None else 0.0
        blocked = 1.0
        while blocked - free > 1e-3:
            middle = (free + blocked) / 2
            if nearer := self._blocker(self.x + dx * middle, self.z + dz * middle):
                wall = nearer
                blocked = middle
            else:
                free = middle
        self.x = self.x + dx * free
        self.z = self.z + dz * free
        self.y, self.grounded = self._footing(self.x, self.z)
        return wall, free

    def _footing(self, x: float, z: float) -> tuple[float, bool]:
        """The height of the feet over this place, and whether they are on the ground there.

        A player on the ground follows a low step or a slope, up or down.
        """
        if self.grounded:
            floor = self.world.floor_and_ceiling(x, z, self.y + STEP_HEIGHT)[0]
            within_a_step = floor >= self.y - STEP_HEIGHT
            if within_a_step and not self.world.between(x, z, floor, floor + self.height):
                return floor, True
        return self.y, False

    def _blocker(self, x: float, z: float) -> Obstacle | None:
        y = self._footing(x, z)[0]
        head = y + self.height
        return self.world.between(x, z, y + STEP_HEIGHT, head) or self.world.between(x, z, y, head)
