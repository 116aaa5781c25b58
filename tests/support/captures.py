"""A small recording of a made-up prototype, whose every pixel is known. It is drawn with numpy alone."""

import numpy as np
from clips import write_clip

from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.video.canvas import Size
from anygamerenderer.vision.proxies.proxy_map import COLOURS, proxy_map

SIZE = Size(320, 192)
FRAMES = 24
HUD = (8, 8, 90, 10)
HERO = (160, 140)
"""A point on the hero, which the camera follows."""
_Y, _X = np.indices(SIZE[::-1])


def disc(x, y, across, down=None):
    return ((_X - x) / across) ** 2 + ((_Y - y) / (down or across)) ** 2 <= 1


def box(x, y, width, height):
    return (x <= _X) & (x + width > _X) & (y <= _Y) & (y + height > _Y)


def enemy_at(which, frame):
    return (50 + 2 * frame, 100) if which == 0 else (270 - frame, 120 + frame)


def hero():
    return disc(160, 135, 14, 24)


def enemy(which, frame):
    return disc(*enemy_at(which, frame), 10, 14)


def draw(frame, hud=True, with_hero=True):
    """A blue sky over a scrolling green floor. The hero is crimson, lit, with a window; two enemies are violet."""
    tiles = ((_X + 5 * frame) // 23 + (_Y + 3 * frame) // 17) % 2
    picture = np.where(tiles[..., None], (84, 128, 66), (60, 100, 48)).astype(float)
    picture[:64] = np.linspace((80, 130, 205), (185, 210, 235), 64)[:, None]
    light = (1 - (_X - 146) / 60).clip(0.5, 1)[..., None]
    if with_hero:
        picture = np.where(hero()[..., None], light * (200, 40, 70), picture)
        picture[box(155, 122, 9, 7)] = 84, 128, 66
    for which in (0, 1):
        picture[enemy(which, frame)] = 160, 80, 220
    if hud:
        picture[box(*HUD)] = 255
        picture[box(HUD[0] + 2, HUD[1] + 2, 86 - frame, 6)] = 230, 40, 40
    return picture.astype(np.uint8)


def write_capture(path, change=lambda picture, frame: picture, frames=FRAMES, **options):
    pictures = [change(draw(frame), frame) for frame in range(frames)]
    return write_clip(path, pictures, options={"crf": "20"}, **options)


def write_second_capture(path):
    """Another recording of the level. It begins on the same picture, and then all goes backwards."""
    return write_capture(path, lambda _, frame: draw(-frame))


def recording(path, size=SIZE, **span):
    return plan_blockout(open_source(path), size=size, fit="stretch", **span)


def painted(frame, colour):
    return proxy_map(frame) == COLOURS.index(colour) + 1


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def classes(spec):
    return {subject["color"]: subject["many"] for subject in spec["subjects"]}
