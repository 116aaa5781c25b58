"""Keys, pointer and collisions, drawn over a clip of any size."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...progress import Progress
from ...video.canvas import Frame, Size
from ...video.retouch import retouch, shown_size
from ...video.source import Source
from ..renderer.solids import Doubles
from .sequence import Action, Actions

_Colour = tuple[int, int, int, int]
_UP = (60, 60, 60, 140)
_DOWN = (20, 200, 60, 205)
_ALERT = (225, 45, 35, 225)
_WHITE = (255, 255, 255, 255)
_RIM = (255, 255, 255, 130)
_INK = (20, 20, 20, 255)

# Label, then left, row from the bottom and width, all in keys.
_KEYS = {
    "forward": ("W", 1, 1, 1),
    "left": ("A", 0, 0, 1),
    "back": ("S", 1, 0, 1),
    "right": ("D", 2, 0, 1),
    "jump": ("Space", 3.3, 0, 3),
    "sneak": ("Shift", 3.3, 1, 1.5),
    "sprint": ("Ctrl", 4.8, 1, 1.5),
    "collision": ("Collision", 6.6, 0, 2.3),
}
_ARROW = [(0, 0), (0, 0.8), (0.19, 0.63), (0.33, 0.94), (0.46, 0.88), (0.33, 0.58), (0.58, 0.58)]
_MARGIN = 0.35
_GAP = 0.1
_SWEEP = 720  # degrees of turn that would take the pointer across the picture
_TRAIL = Fraction(1, 4)  # seconds of movement
_SUPERSAMPLING = 4  # shapes are drawn this much larger, and shrunk


class Overlay:
    """Draws the keys and the pointer. Give it frames in order, as the pointer remembers where it is."""

    def __init__(self, size: Size, rate: Fraction) -> None:
        self._size = size
        self._rate = rate
        self._unit = max(6.0, min(size.height / 10, size.width / 11))
        self._pointer = np.array(size) / 2
        self._keys: dict[tuple[str, bool], Image.Image] = {}
        """Each key's sprite, by its field and whether it is down."""
        for field, (label, _, _, width) in _KEYS.items():
            if field == "collision":
                self._keys[field, True] = self._key(label, width, _ALERT)
            else:
                self._keys[field, False] = self._key(label, width, _UP)
                self._keys[field, True] = self._key(label, width, _DOWN)

    def key_box(self, field: str) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of a key, in pixels."""
        _, left, row, _ = _KEYS[field]
        x = round((_MARGIN + left) * self._unit)
        y = round(self._size.height - (_MARGIN + row + 1 - _GAP) * self._unit)
        return x, y, x + self._keys[field, True].width, y + self._keys[field, True].height

    def draw(self, frame: Frame, action: Action) -> Frame:
        picture = Image.fromarray(frame)
        for field in _KEYS:
            if key := self._keys.get((field, getattr(action, field))):
                picture.paste(key, self.key_box(field)[:2], key)
        step = np.array([action.yaw, action.pitch]) * self._size.width / _SWEEP
        self._pointer = (self._pointer + step).clip(
            self._unit / 4, np.array(self._size) - self._unit * 0.8
        )
        # The trail still shows a turn when the pointer has come to rest at an edge.
        trail = -step * float(self._rate * _TRAIL) / self._unit
        trail *= min(1, 1.8 / max(np.hypot(*trail), 1e-9))  # it must fit in the sprite
        pointer = self._sprite(4, 4, partial(_draw_pointer, trail))
        x, y = (self._pointer - 2 * self._unit).round().astype(int).tolist()
        picture.paste(pointer, (x, y), pointer)
        return np.asarray(picture)

    def _key(self, label: str, width: float, fill: _Colour) -> Image.Image:
        def draw(pen: ImageDraw.ImageDraw, unit: float) -> None:
            right = (width - _GAP) * unit - 1
            bottom = (1 - _GAP) * unit - 1
            pen.rounded_rectangle(
                (0, 0, right, bottom), 0.16 * unit, fill, _RIM, max(1, round(0.025 * unit))
            )
            font = ImageFont.load_default(unit * (0.48 if len(label) == 1 else 0.38))
            pen.text(
                (right / 2, bottom / 2), label, _WHITE, font, "mm", stroke_width=round(unit / 110)
            )

        return self._sprite(width - _GAP, 1 - _GAP, draw)

    def _sprite(
        self, width: float, height: float, draw: Callable[[ImageDraw.ImageDraw, float], None]
    ) -> Image.Image:
        sprite = Image.new(
            "RGBA",
            (
                round(width * self._unit) * _SUPERSAMPLING,
                round(height * self._unit) * _SUPERSAMPLING,
            ),
        )
        draw(ImageDraw.Draw(sprite), self._unit * _SUPERSAMPLING)
        return sprite.reduce(_SUPERSAMPLING)


def _draw_pointer(trail: Doubles, pen: ImageDraw.ImageDraw, unit: float) -> None:
    """Draw the pointer and its trail, with its tip in the middle of a square of four keys."""
    if trail.any():
        pen.line([(2 * unit, 2 * unit), tuple((2 + trail) * unit)], _RIM, round(0.08 * unit))
    outline = [((2 + 0.75 * x) * unit, (2 + 0.75 * y) * unit) for x, y in _ARROW]
    pen.polygon(outline, _WHITE)
    pen.line([*outline, *outline[:2]], _INK, max(1, round(0.035 * unit)), joint="curve")


def write_overlay(
    source: Source,
    actions: Actions,
    path: Path,
    progress: Progress,
    start: float = 0,
    duration: float = 0,
) -> None:
    """Write the source to `path` with the actions drawn on it.

    Entry n belongs to frame n, unless the actions know their own rate: then they go by time.
    """
    timed = actions.timed
    actions = actions.resampled(source.rate) if timed else actions
    overlay = Overlay(shown_size(source), source.rate)
    shown = 0

    def draw(frame: Frame, time: Fraction) -> Frame:
        nonlocal shown
        entry = round(time * source.rate) if timed else shown
        action = actions[entry] if entry < len(actions) else Action()
        # A variable rate passes entries by, and their jumps and turns must still show.
        *_, jumps, pitch, yaw = actions.table[shown : entry + 1].sum(0).tolist()
        shown = max(shown, entry + 1)
        return overlay.draw(frame, action._replace(jump=jumps > 0, pitch=pitch, yaw=yaw))

    retouch(source, path, draw, progress, "Drawing the keys", start, duration)
    if abs(shown - len(actions)) > 1:
        rest = (
            "the last frames show no keys"
            if shown > len(actions)
            else "the last actions are not shown"
        )
        hint = "" if timed else " If the two run at different rates, give the actions' rate as fps."
        progress.warn(
            f"{source.name} has {shown} frames and {actions.name} has {len(actions)}, so {rest}.{hint}"
        )
