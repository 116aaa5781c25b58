"""GF-Minecraft's metadata, which is also the form in which a simulation is saved."""

import json
from typing import Any

import numpy as np

from ...errors import InputError
from ...parsing import as_number, check_characters
from .sequence import (
    GAMEFACTORY_DEGREES,
    GAMEFACTORY_RATE,
    Action,
    Actions,
    Conditions,
    check_length,
)

METADATA_VERSION = 1
"""The version of the keys that we add: `version`, `fps` and `scs_held`."""

MetadataEntry = dict[str, Any]

_CODES = {
    "ws": ("none", "forward", "back"),
    "ad": ("none", "left", "right"),
    "scs": ("none", "jump", "sneak", "sprint"),
}


def entries(metadata: Any, name: str) -> list[MetadataEntry]:
    """The metadata's entries in frame order, whatever their order in the file."""
    found = metadata.get("actions") if isinstance(metadata, dict) else None
    if not isinstance(found, dict) or not found:
        raise InputError(
            f'{name}: is not GF-Minecraft metadata, which has "actions": {{"0": {{...}}, "1": ...}}.'
        )
    check_length(len(found), name)
    for frame in range(len(found)):
        key = str(frame)
        if key not in found:
            raise InputError(f'{name}: frame {frame} is missing. Number them from "0" on.')
        if not isinstance(found[key], dict):
            raise InputError(f"{name}: frame {frame} must be an object in braces.")
    return [found[str(frame)] for frame in range(len(found))]


def _is_number(value: Any) -> bool:
    return abs(as_number(value)) <= 1e9


def _unquoted(value: Any) -> float:
    """A number that may be in quotes. An integer stays one, so that it is written back as it was."""
    return float(value) if isinstance(value, str) else value


def _fault(entry: MetadataEntry, field: str, place: str, remedy: str) -> InputError:
    found = json.dumps(entry[field], ensure_ascii=False)[:60] if field in entry else "missing"
    return InputError(f"{place}: {field} is {found}. Give {remedy}.")


def code(entry: MetadataEntry, field: str, place: str) -> str:
    """The key that `ws`, `ad` or `scs` stands for."""
    value = as_number(entry.get(field))
    meanings = _CODES[field.removesuffix("_held")]
    if value not in range(len(meanings)):
        choices = ", ".join(f"{index} for {word}" for index, word in enumerate(meanings))
        raise _fault(entry, field, place, choices)
    return meanings[int(value)]


def number(entry: MetadataEntry, field: str, place: str) -> float:
    """The entry's `field`, which must be a number."""
    if not _is_number(entry.get(field)):
        raise _fault(entry, field, place, "a number")
    return _unquoted(entry[field])


def _text(metadata: dict[str, Any], key: str, name: str) -> str:
    text = metadata.get(key)
    if not isinstance(text, str):
        return ""
    check_characters(text, f"{name}: {key}")
    return text.strip()


def position(entry: MetadataEntry, place: str) -> list[float]:
    """The entry's `pos`, which must be three numbers."""
    value = entry.get("pos")
    if not (isinstance(value, list) and len(value) == 3 and all(map(_is_number, value))):
        raise _fault(entry, "pos", place, "three numbers: x, y and z")
    return [*map(_unquoted, value)]


def from_metadata(metadata: Any, name: str) -> Actions:
    """The actions of parsed metadata, with its path and its conditions where it has them."""
    found = entries(metadata, name)
    metadata = {key.strip().lower(): value for key, value in metadata.items()}
    version = as_number(metadata.get("version", METADATA_VERSION))
    if version != METADATA_VERSION and "fps" in metadata:
        raise _fault(
            metadata, "version", name, f"version {METADATA_VERSION}, or update AnyGameRenderer"
        )
    table = np.zeros((len(found), len(Action._fields)))
    poses = np.zeros((len(found), 5)) if any("pos" in entry for entry in found) else None
    for frame, entry in enumerate(found):
        place = f"{name}: frame {frame}"
        if frame:  # entry 0 is no action
            table[frame] = _action(entry, place)
        if poses is not None:
            poses[frame, :3] = position(entry, place)
            if frame:  # the angles add up from the turns, unless the entry gives them
                poses[frame, 3:] = poses[frame - 1, 3:] + table[frame, -2:]
            for column, field in ((3, "pitch"), (4, "yaw")):
                if field in entry:
                    poses[frame, column] = number(entry, field, place)
    keys = ("biome", "initial_weather", "start_time")
    conditions = Conditions(*(_text(metadata, key, name) for key in keys))
    actions = Actions(table, GAMEFACTORY_RATE, name, poses=poses, conditions=conditions)
    return actions.at_rate(number(metadata, "fps", name)) if "fps" in metadata else actions


def _action(entry: MetadataEntry, place: str) -> Action:
    keys = {code(entry, field, place) for field in _CODES}
    if "scs_held" in entry:
        keys.add(code(entry, "scs_held", place))
    collision = entry.get("collision")
    if collision and as_number(collision) and str(collision).strip().lower() not in ("false", "no"):
        keys.add("collision")
    pitch = number(entry, "pitch_delta", place) * GAMEFACTORY_DEGREES
    yaw = number(entry, "yaw_delta", place) * GAMEFACTORY_DEGREES
    return Action._make([*(key in keys for key in Action._fields[:-2]), pitch, yaw])


def to_metadata(actions: Actions) -> dict[str, Any]:
    """The actions as metadata, ready to be written as JSON.

    Opposite keys cancel. `scs` has room for one key, so one that is held through a jump goes in
    `scs_held`.
    """
    found = {}
    for frame, action in enumerate(actions):
        held = 0
        if action.sneak:
            held = 2
        elif action.sprint:
            held = 3
        entry: MetadataEntry = {
            "ws": (action.forward - action.back) % 3,
            "ad": (action.left - action.right) % 3,
            "scs": 1 if action.jump else held,
            **({"scs_held": held} if action.jump and held else {}),
            "pitch_delta": action.pitch / GAMEFACTORY_DEGREES,
            "yaw_delta": action.yaw / GAMEFACTORY_DEGREES,
            "collision": int(action.collision),
        }
        if actions.poses is not None:
            *entry["pos"], entry["pitch"], entry["yaw"] = actions.poses[frame].tolist()
        found[str(frame)] = entry
    return {
        "version": METADATA_VERSION,
        "fps": float(actions.rate),
        "biome": actions.conditions.biome,
        "initial_weather": actions.conditions.weather,
        "start_time": actions.conditions.time,
        "actions": found,
    }
