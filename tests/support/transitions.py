"""Clips of two seconds that have a cut in the middle, or something there that only looks like one.

Each function takes the names of two of the suite's scenes.
"""

import numpy as np
from playtest import edit, shot

MIDDLE = 25
_TIME = np.arange(2 * MIDDLE) - MIDDLE


def _plain(name):
    return shot(name, len(_TIME), 10)


def _mixed(frames, other, shares):
    shares = np.clip(shares, 0, 1).astype(np.float32)[:, None, None, None]
    return (frames + shares * np.subtract(other, frames, dtype=np.float32)).astype(np.uint8)


def _slowed(frames):
    return frames[np.arange(len(frames)) // 5 * 5]


def hard_cut(name, other):
    return _mixed(_plain(name), _plain(other), _TIME >= 0)


def restart(name, _):
    return edit((name, MIDDLE, 105 - MIDDLE), (name, MIDDLE, 5))[0]


def one_blended_frame(name, other):
    return _mixed(_plain(name), _plain(other), 0.5 + _TIME / 2)


def three_blended_frames(name, other):
    return _mixed(_plain(name), _plain(other), 0.5 + _TIME / 4)


def fade_under_a_hud(name, other):
    frames = _mixed(hard_cut(name, other), 0, 1.2 - abs(_TIME + 3) / 10)
    frames[:, 6:12, 6:56] = 255
    return frames


def cut_at_5_fps(name, other):
    return _slowed(hard_cut(name, other))


def white_flash(name, _):
    return _mixed(_plain(name), 255, (_TIME >= 0) * (1 - _TIME / 5))


def negative_flash(name, _):
    return _mixed(_plain(name), 255 - _plain(name), np.isin(_TIME, (0, 1)))


def shake(name, _):
    frames = _plain(name)
    height, width = frames.shape[1:3]
    wide = np.pad(frames, ((0, 0), (12, 12), (12, 12), (0, 0)), "edge")
    for index in range(MIDDLE, MIDDLE + 9):
        top, left = 12 + round(7 * np.cos(2.2 * index)), 12 + round(12 * np.sin(2.6 * index))
        frames[index] = wide[index, top : top + height, left : left + width]
    return frames


def passing_tree(name, _):
    """A dark trunk as wide as the picture crosses it in half a second."""
    frames = _plain(name)
    width = frames.shape[2]
    for frame, time in zip(frames, _TIME, strict=True):
        frame[:, abs(np.arange(width) / width - 0.5 - time / 6) < 0.5] = (30, 22, 15)
    return frames


def no_cut_at_5_fps(name, _):
    return _slowed(_plain(name))


CUTS = (hard_cut, restart, one_blended_frame, three_blended_frames, fade_under_a_hud, cut_at_5_fps)
NO_CUTS = (white_flash, negative_flash, shake, passing_tree, no_cut_at_5_fps)
