"""GameFactory's action lists: `[[25, "0 0 0 0 0 0 0 0 0.5"], [77, "1 0 0 0 0 0 0 0 0"], "15 30 50"]`."""

import json
from typing import Any

import numpy as np

from ...errors import InputError
from ...parsing import as_number
from .sequence import GAMEFACTORY_DEGREES, GAMEFACTORY_RATE, JUMP, Actions, check_length

_FIELDS = ("w", "s", "a", "d", "shift", "ctrl", "collision", "delta_pitch", "delta_yaw")


def from_action_list(items: list[Any], name: str) -> Actions:
    """The actions of a parsed list: segments, then perhaps the frames on which space is pressed."""
    segments = items
    presses = ""
    if items and isinstance(items[-1], str):
        *segments, presses = items
    if not segments:
        raise InputError(
            f'{name}: has no segments. Write, for example: [[77, "1 0 0 0 0 0 0 0 0"]]'
        )
    rows = []
    ends = [-1]
    for number, segment in enumerate(segments, 1):
        place = f"{name}: segment {number}, from frame {ends[-1] + 1}"
        if not (isinstance(segment, list) and len(segment) == 2 and isinstance(segment[1], str)):
            raise InputError(
                f'{place}: must be a last frame and nine values, such as [77, "1 0 0 0 0 0 0 0 0"].'
            )
        last = as_number(segment[0])
        if not last.is_integer() or last <= ends[-1]:
            raise InputError(
                f"{place}: cannot end at frame {segment[0]}. Give a whole number, {ends[-1] + 1} or more."
            )
        check_length(last + 1, place)
        rows.append(_row(segment[1].split(), f"{place} to {last:.0f}"))
        ends.append(int(last))
    table = np.repeat(rows, np.diff(ends), 0)
    for word in presses.replace(",", " ").split():
        frame = as_number(word)
        if not frame.is_integer() or not 0 <= frame < len(table):
            raise InputError(
                f'{name}: space is pressed on frame "{word}". The frames are 0 to {len(table) - 1}.'
            )
        table[int(frame), JUMP] = 1
    return Actions(table, GAMEFACTORY_RATE, name)


def action_list_text(actions: Actions) -> str:
    """The actions as the JSON text of an action list."""
    rows = np.delete(actions.table, JUMP, 1)
    rows[:, -2:] = (rows[:, -2:] / GAMEFACTORY_DEGREES).round(9) + 0.0
    ends = [*np.flatnonzero(np.diff(rows, axis=0).any(1)).tolist(), len(rows) - 1]
    segments = [[end, " ".join(f"{value:.12g}" for value in rows[end])] for end in ends]
    return json.dumps([*segments, " ".join(map(str, np.flatnonzero(actions.table[:, JUMP])))])


def _row(words: list[str], place: str) -> list[float]:
    if len(words) != len(_FIELDS):
        raise InputError(f"{place}: has {len(words)} values, and needs nine: {' '.join(_FIELDS)}.")
    values = [as_number(word) for word in words]
    for field, word, value in zip(_FIELDS, words, values, strict=True):
        is_turn = field.startswith("delta")
        is_valid = abs(value) <= 1e6 if is_turn else value in (0, 1)
        if not is_valid:
            wanted = "a number" if is_turn else "0 or 1"
            raise InputError(f'{place}: {field} is "{word}". Give {wanted}.')
    *keys, pitch, yaw = values
    return [*keys, 0, pitch * GAMEFACTORY_DEGREES, yaw * GAMEFACTORY_DEGREES]
