from functools import partial

import numpy as np
import pytest
from clips import COLOURS, colour_bars
from PIL import Image

from anygamerenderer.errors import InputError
from anygamerenderer.video.canvas import (
    BLOCKOUT_GREY,
    Size,
    canvas_for,
    fit_picture,
    parse_size,
    scaled,
)


@pytest.mark.parametrize(
    ("source", "canvas"),
    [
        *[
            (size, (1344, 768))
            for size in [(1920, 1080), (3840, 2160), (854, 480), (1344, 768), (640, 352)]
        ],
        ((1080, 1920), (768, 1344)),
        ((640, 480), (1024, 768)),
        ((500, 500), (768, 768)),
        ((3440, 1440), (1568, 672)),
    ],
)
def test_canvas(source, canvas):
    assert canvas_for(source[0] / source[1]) == canvas


def test_sizes():
    assert [parse_size(text) for text in ("auto", " 224 X 128 ", "64×32")] == [
        None,
        (224, 128),
        (64, 32),
    ]
    for text, advice in [
        ("1280x720", "Try 1280x704"),
        ("0x0", "Try 32x32"),
        ("9600x32", "8192"),
        ("big", "1344x768"),
    ]:
        with pytest.raises(InputError, match=advice):
            parse_size(text)


def fitted(fit, aspect=2.0):
    return fit_picture(partial(scaled, Image.fromarray(colour_bars())), aspect, Size(64, 64), fit)


def test_crop_keeps_the_middle():
    assert (fitted("crop")[32, [8, 56]] == COLOURS[1:3]).all()


def test_pad_adds_grey_around_the_true_shape():
    assert (fitted("pad")[[15, 48]] == BLOCKOUT_GREY).all()
    assert (fitted("pad")[[16, 47], 8::16] == COLOURS).all()
    assert (fitted("pad", aspect=0.5)[:, [15, 48]] == BLOCKOUT_GREY).all()


def test_pictures_are_stretched_by_pillows_lanczos():
    assert (
        fitted("stretch")
        == np.asarray(Image.fromarray(colour_bars()).resize((64, 64), Image.LANCZOS))
    ).all()
