"""The key of a run of windows. What goes into it is part of the resume format."""

from dataclasses import replace
from typing import NamedTuple

from ...attention.tuning import Tuning
from ..settings import Settings

_FIRST_BUDGET = 0.15
"""The default error budget of release 0.1.0."""


class RunKeys(NamedTuple):
    """A `WindowKey`'s `run` and `earlier_run`."""

    run: tuple[object, ...]
    earlier_run: tuple[object, ...] | None


def run_keys(settings: Settings, content: str, caption: str, more: tuple[object, ...]) -> RunKeys:
    """`more` is what release 0.1.0 did not have: pictures and earlier takes."""
    run, earlier_run = _released_keys(settings, content, caption)
    return RunKeys((*run, *more), None) if more else RunKeys(run, earlier_run)


def _released_keys(
    settings: Settings, content: str, caption: str
) -> tuple[tuple[object, ...], tuple[object, ...] | None]:
    speed = settings.profile
    key: tuple[object, ...] = (
        content,
        caption,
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
