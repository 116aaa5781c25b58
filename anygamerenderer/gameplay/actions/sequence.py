"""Keys and mouse, frame by frame. Entry n is what the player did on the way to frame n."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...geometry import FPS
from ...video.timeline import exact

MAX_ACTION_FRAMES = 1_000_000
GAMEFACTORY_RATE = Fraction(16)
GAMEFACTORY_DEGREES = 15
"""The unit of GameFactory's pitch and yaw deltas."""


class Action(NamedTuple):
    """The keys that are down in one frame, and how far the mouse turns the view."""

    forward: bool = False
    back: bool = False
    left: bool = False
    right: bool = False
    sneak: bool = False
    sprint: bool = False
    collision: bool = False
    """A result of the keys, and no key itself. The overlay shows it; the simulation finds its own."""
    jump: bool = False
    pitch: float = 0
    """The degrees of pitch in this frame. Positive looks down."""
    yaw: float = 0
    """The degrees of yaw in this frame. Positive turns right."""


KEYS = Action._fields[:-2]
JUMP = KEYS.index("jump")
COLLISION = KEYS.index("collision")


@dataclass(frozen=True)
class Conditions:
    """What GF-Minecraft's metadata says of the world."""

    biome: str = ""
    weather: str = ""
    time: str = ""
    prompt: str = ""


@dataclass(frozen=True, eq=False)
class Actions:
    """A sequence of `Action`s at a steady rate."""

    table: NDArray[np.float64]
    """The actions as [frames, 10], with a column for each field of `Action`."""
    rate: Fraction
    name: str = "actions"
    timed: bool = False
    """Whether the rate is known, and not assumed. An overlay then goes by time, not by frame number."""
    poses: NDArray[np.float64] | None = None
    """The recorded x, y, z, pitch and yaw, as [frames, 5] in the recording's own axes."""
    conditions: Conditions = field(default_factory=Conditions)

    @classmethod
    def idle(cls, frames: int) -> "Actions":
        return cls(np.zeros((frames, len(Action._fields))), Fraction(FPS), timed=True)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, frame: int) -> Action:
        *keys, pitch, yaw = self.table[frame].tolist()
        return Action._make([*map(bool, keys), pitch, yaw])

    def __iter__(self) -> Iterator[Action]:
        return map(self.__getitem__, range(len(self)))

    @property
    def seconds(self) -> Fraction:
        return len(self) / self.rate

    def at_rate(self, fps: float) -> "Actions":
        """The same entries, declared to run at `fps`."""
        if not 1 <= fps <= 1000:
            raise InputError(
                f"{self.name}: a rate of {fps:g} fps is not possible. Give one from 1 to 1000."
            )
        return replace(self, rate=exact(fps), timed=True)

    def part(self, first: int, count: int) -> "Actions":
        span = slice(first, first + count)
        poses = None if self.poses is None else self.poses[span]
        return replace(self, table=self.table[span], poses=poses)

    def resampled(self, rate: Fraction | int) -> "Actions":
        """The actions at another rate, lasting as long as before.

        The turns add up to the same angles, and the shortest press still gets a frame.
        """
        if rate == self.rate:
            return self
        scale = float(rate / self.rate)
        count = math.ceil(self.seconds * rate)
        check_length(count, f"{self.name} at {float(rate):g} fps")
        instants = np.arange(count) / scale  # in source frames
        instants[-1] = len(self) - 1
        table = np.zeros((count, len(Action._fields)))
        for column in (-2, -1):
            total = np.interp(instants, np.arange(len(self)), self.table[:, column].cumsum())
            table[:, column] = np.diff(total, prepend=0)
        for column in range(len(KEYS)):
            changes = np.diff(self.table[:, column], prepend=0, append=0)
            presses = np.flatnonzero(changes).reshape(-1, 2)
            for start, stop in presses:
                first = min(count - 1, math.floor((start - 1) * scale + 0.5) + 1) if start else 0
                last = count if stop == len(self) else math.floor((stop - 1) * scale + 0.5)
                if column == JUMP and stop - start == 1:
                    last = first
                table[first : max(first, last) + 1, column] = 1
        poses = None if self.poses is None else _poses_at(self.poses, instants)
        return replace(self, table=table, rate=Fraction(rate), timed=True, poses=poses)


_TELEPORT = 5  # a move of more metres than this in a frame has no places in between


def _poses_at(poses: NDArray[np.float64], instants: NDArray[np.float64]) -> NDArray[np.float64]:
    poses = np.column_stack([poses[:, :4], np.unwrap(poses[:, 4], period=360)])
    before = np.minimum(instants.astype(int), len(poses) - 1)
    step = poses[np.minimum(before + 1, len(poses) - 1)] - poses[before]
    share = (instants - before)[:, None]
    teleported = np.linalg.norm(step[:, :3], axis=1)[:, None] > _TELEPORT
    return poses[before] + step * np.where(teleported, share.round(), share)


def check_length(frames: float, place: str) -> None:
    """Refuse more than `MAX_ACTION_FRAMES` of actions. `place` begins the message."""
    if frames > MAX_ACTION_FRAMES:
        raise InputError(
            f"{place}: goes past the limit of {MAX_ACTION_FRAMES:,} frames of actions. Split it."
        )
