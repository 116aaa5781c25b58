"""The plan of a take: each window with its frames, caption, seed, join and key.

It is data, made with no model and no torch. Sampling, resuming, the estimate of the time left and `--dry-run` read it.
"""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from ..attention.tuning import Tuning
from ..errors import InputError
from ..geometry import FPS, MAX_FRAMES, Geometry
from ..progress import Progress
from .request import Fingerprint, Request, digest
from .windows import DEFAULT_WINDOW, Window, plan_windows

PLAN_VERSION = 1
_FIRST_BUDGET = 0.15
"""The default error budget of release 0.1.0."""


class Join(Enum):
    """How a window follows the one before it."""

    NONE = "none"
    """It starts from noise alone."""
    OVERLAP = "overlap"
    """Its first latents are held to the last ones of the window before."""
    GUIDED = "guided"
    """They are held, and the network is also shown them as a clean guide."""


@dataclass(frozen=True)
class WindowKey:
    """What the request decides about a window's latents. The weights and the previous latents complete it.

    What goes into it, and in which order, is part of the resume format: a change would orphan saved renders.
    It has two hashes: its text, known before sampling, and `saved_as`. A new field goes into both.
    """

    run: tuple[object, ...]
    """The JSON values that it shares with the windows that are saved in the same folder."""
    length: int
    seed: int
    previous: str | None
    """The key of the window that it is joined to, as text."""
    earlier_run: tuple[object, ...] | None = None
    """The run in which release 0.1.0 may have saved this window, where that is another."""

    def __str__(self) -> str:
        """Two windows with equal text, rendered on the same weights, share one saved file."""
        return digest(self.run, self.length, self.seed, self.previous)

    def saved_as(self, folder: str, previous_checksum: str | None) -> str:
        """The key in its file's name. `folder` is the name of its run's folder, which covers the weights."""
        return digest(folder, self.length, self.seed, previous_checksum)


@dataclass(frozen=True)
class PlannedWindow:
    """One pass of the network."""

    window: Window
    """Its number and its frames."""
    caption: str
    seed: int
    """The seed of its own noise."""
    join: Join
    key: WindowKey

    def as_json(self) -> dict[str, Any]:
        window = self.window
        return {
            "window": window.number,
            "first_frame": window.first,
            "frames": window.geometry.frames,
            "shown": [window.first + window.shown.start, window.first + window.shown.stop],
            "caption": self.caption,
            "seed": self.seed,
            "join": self.join.value,
            "key": str(self.key),
        }


@dataclass(frozen=True)
class Plan:
    """A request, as the windows that render it."""

    request: Request
    length: int
    """The most frames in a window."""
    windows: tuple[PlannedWindow, ...]
    fallback: "Plan | None" = None
    """The plan to follow instead, if this one's single long pass does not fit in memory."""

    def check_redo(self) -> None:
        for number, _ in self.request.settings.redo:
            if number > len(self.windows):
                raise InputError(
                    f"redo names window {number}, and this clip has {len(self.windows)}. "
                    "Name an earlier window, or clear redo."
                )

    def summary(self) -> str:
        frames = self.windows[0].window.geometry.frames
        if len(self.windows) == 1:
            return f"One pass of {frames} frames."
        stride = self.windows[1].window.first / FPS
        return f"{len(self.windows)} windows of {frames} frames, a new one every {stride:.2f} s."

    def as_json(self) -> dict[str, Any]:
        blockout = self.request.blockout
        speed = self.request.settings.profile
        return {
            "version": PLAN_VERSION,
            "frames": blockout.frame_count,
            "width": blockout.size.width,
            "height": blockout.size.height,
            "sampled_size": list(self.request.sampled.size),
            "speed": speed.name,
            "steps_run": speed.steps,
            "adapter": self.request.settings.adapter,
            "window": self.length,
            "windows": [window.as_json() for window in self.windows],
            "fallback": self.fallback.as_json() if self.fallback else None,
        }


def plan_request(request: Request, progress: Progress) -> Plan:
    """Read the blockout and plan its take, as a render would begin by doing."""
    plan = plan_take(request, Fingerprint(request.sampled, progress).content())
    (plan.fallback or plan).check_redo()
    return plan


def plan_take(request: Request, content: str, length: int | None = None) -> Plan:
    """Plan a request whose sampled frames have the fingerprint `content`. A `length` overrides its window."""
    length = length or request.settings.window
    if length:
        return _plan_at(request, content, length)
    in_windows = _plan_at(request, content, DEFAULT_WINDOW)
    whole = Geometry.covering(request.blockout.frame_count).frames
    if DEFAULT_WINDOW < whole <= MAX_FRAMES:
        return replace(_plan_at(request, content, whole), fallback=in_windows)
    return in_windows


def _plan_at(request: Request, content: str, length: int) -> Plan:
    settings = request.settings
    sampled = request.sampled
    run, earlier_run = _run_keys(request, content)
    joined = Join.GUIDED if settings.guide else Join.OVERLAP
    planned: list[PlannedWindow] = []
    for window in plan_windows(sampled.frame_count, *sampled.size, length):
        seed = window.seed(settings.take_at(window.number))
        join = joined if planned else Join.NONE
        previous = str(planned[-1].key) if planned else None
        key = WindowKey(run, length, seed, previous, earlier_run)
        planned.append(PlannedWindow(window, request.caption, seed, join, key))
    return Plan(request, length, tuple(planned))


def _run_keys(
    request: Request, content: str
) -> tuple[tuple[object, ...], tuple[object, ...] | None]:
    """A `WindowKey`'s `run` and `earlier_run`."""
    settings = request.settings
    speed = settings.profile
    key: tuple[object, ...] = (
        content,
        request.caption,
        settings.seed,
        speed.steps,
        speed.name,
        settings.window,
        settings.guide,
    )
    if speed.adapter:
        key = (*key, speed.adapter.name)
    if speed.tuning is None:
        return key, None
    as_released = (*key, speed.tuning.as_key())
    # A request that leaves the budget alone keeps its key, though the default has changed. So one that names the old
    # default needs a new key, and one that names the new default gives up its old key.
    if speed.tuning.error_budget == Tuning.error_budget:
        return (*key, replace(speed.tuning, error_budget=_FIRST_BUDGET).as_key()), as_released
    if speed.tuning.error_budget == _FIRST_BUDGET:
        return (*as_released, "named budget"), as_released
    return as_released, None
