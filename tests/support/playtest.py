"""Clips with cuts, edited from the suite's scenes, and a writer that keeps what a render gives."""

from contextlib import contextmanager
from functools import cache

import numpy as np
from PIL import Image

from anygamerenderer.bench.suite import suite_scenes
from anygamerenderer.gameplay.film import Film
from anygamerenderer.video.blockout import plan_blockout
from anygamerenderer.video.canvas import Size
from anygamerenderer.video.source import PictureSequence

SIZE = Size(224, 128)
RED = (235, 30, 30)
BLUE = (30, 60, 235)


@cache
def scene(name):
    frames = np.stack([drawing.pixels for drawing in Film.of(suite_scenes([name])[name], SIZE)])
    frames.flags.writeable = False
    return frames


def shot(name, count, first=0):
    """Any number of frames of a scene, which plays to and fro."""
    frames = scene(name)
    turn = len(frames) - 1
    return frames[turn - abs(np.arange(first, first + count) % (2 * turn) - turn)]


def edit(*shots):
    """Each shot is `shot`'s arguments. Returns the frames and the cuts."""
    parts = [shot(*each) for each in shots]
    return np.concatenate(parts), tuple(np.cumsum([len(part) for part in parts])[:-1].tolist())


def _drawn(count, horizon, proxies, sky=(205, 205, 205)):
    frames = np.full((count, 128, 224, 3), 170, np.uint8)
    frames[:, :horizon] = sky
    frames[:, : horizon + 10, horizon : horizon + 30] = 145
    for index, frame in enumerate(frames):
        for colour, left, top in proxies:
            frame[top : top + 20, left + index // 3 : left + index // 3 + 14] = colour
    return frames


def three_shots(**last):
    """A courier and a hound; three soldiers; the hound alone."""
    return np.concatenate(
        [
            _drawn(24, 30, [(RED, 20, 60), (BLUE, 150, 70)]),
            _drawn(36, 80, [(RED, 50, 100), (RED, 120, 96), (RED, 180, 100)]),
            _drawn(24, 55, [*last.pop("proxies", [(BLUE, 100, 75)])], **last),
        ]
    )


def stamped(frames):
    """With a corner that is a little lighter in every frame, so that the echo engine keeps them all apart."""
    frames = frames.copy()
    frames[:, :16, :16] = (130 + 5 * (np.arange(len(frames)) % 20))[:, None, None, None]
    return frames


def blockout_of(frames, size=SIZE):
    source = PictureSequence("clip", len(frames), 24, lambda index: Image.fromarray(frames[index]))
    return plan_blockout(source, size=size)


def pooled(frames):
    """At a sixteenth of the size, as the echo engine keeps them."""
    frames = np.asarray(frames)
    count, height, width, _ = frames.shape
    return frames.reshape(count, height // 16, 16, width // 16, 16, 3).mean((2, 4), np.float32)


class Kept:
    """A writer that keeps the frames, from 0 to 255, and the sound."""

    @contextmanager
    def open(self, size, sound, metadata):
        frames = []
        yield lambda frame: frames.append(np.rint(frame * 255).astype(np.uint8))
        self.frames = np.stack(frames)
        self.sound = sound and sound.take(len(frames) * sound.rate // 24)

    @property
    def loudness(self):
        """The tone's amplitude in each frame."""
        edges = np.arange(len(self.frames)) * 32_000 // 24
        return np.sqrt(2 * np.add.reduceat(self.sound[0] ** 2, edges) / (32_000 / 24))
