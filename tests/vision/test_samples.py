"""One odd frame, or a fade, never decides what a clip is."""

import numpy as np
import pytest
from playtest import blockout_of, shot

from anygamerenderer.inspection.inspector import inspect_blockout
from anygamerenderer.progress import Progress
from anygamerenderer.vision.footage.survey import Survey
from anygamerenderer.vision.samples import Samples

TIME = np.arange(48)
ODD = {
    "a black first frame": (TIME == 0, 0),
    "a black frame in the middle": (TIME == 23, 0),
    "a cyan flash": (TIME == 23, (0, 255, 255)),
    "a faint red flash": (0.3 * (TIME == 23), (255, 0, 0)),
    "a fade in": (1 - TIME / 12, 0),
    "a fade out, to black that is held": ((TIME - 30) / 8, 0),
    "a fade from white": (1 - TIME / 20, 255),
}


def veiled(strengths, colour):
    frames = shot("tower_defence", len(TIME)).astype(np.float32)
    frames += np.clip(strengths, 0, 1)[:, None, None, None] * (np.array(colour) - frames)
    return blockout_of(frames.astype(np.uint8))


@pytest.mark.parametrize("odd", ODD)
def test_a_blockout_with_odd_frames_is_clean(odd):
    assert Survey.of(Samples.take(veiled(*ODD[odd]), Progress())).look.is_clean


@pytest.mark.parametrize("odd", ODD)
def test_the_inspector_finds_the_same_blockout_with_odd_frames(odd):
    inspection = inspect_blockout(veiled(*ODD[odd]), Progress())
    assert inspection.is_blockout
    assert [use.color for use in inspection.colours] == ["orange", "green"]


def test_a_darker_level_is_sampled():
    samples = Samples.take(veiled(0.6 * (TIME >= 34), 0), Progress())
    assert max(samples.numbers) >= 34
