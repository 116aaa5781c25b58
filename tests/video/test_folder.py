import struct

import av
import numpy as np
import pytest
from clips import bar_error, colour_bars, number_of, numbered, write_clip
from PIL import Image

from anygamerenderer.errors import InputError
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.video.canvas import Size


def dump(folder, pattern, numbers):
    for number in numbers:
        Image.fromarray(numbered(number)).save(folder / pattern.format(number))


def frames(folder, fps=24):
    return list(plan_blockout(open_source(folder, fps), size=Size(64, 64)).frames())


@pytest.mark.parametrize("pattern", ["f{}.png", "{:04}.jpg", "take2_{}_beauty.TGA"])
def test_number_order_whatever_lies_beside_them(tmp_path, pattern):
    dump(tmp_path, pattern, range(1, 13))
    dump(tmp_path, "thumbnail{}.png", [7])
    for stray in ("notes.txt", "Thumbs.db", "._f1.png"):
        (tmp_path / stray).write_text("x")
    assert [number_of(frame) for frame in frames(tmp_path)] == list(range(1, 13))


def test_the_rate_is_the_users(tmp_path):
    dump(tmp_path, "{}.png", range(6))
    assert [number_of(frame) for frame in frames(tmp_path, 48)] == [0, 2, 4]
    with pytest.raises(InputError, match="0 fps"):
        frames(tmp_path, 0)


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((64, 64), 200 * 257, np.uint16)).save(tmp_path / "1.png")
    assert (frames(tmp_path)[0] == 200).all()


def test_sixteen_bit_colour(tmp_path):
    deep = av.VideoFrame.from_ndarray(colour_bars(64).astype(np.uint16) * 257, format="rgb48be")
    write_clip(tmp_path / "1.png", [deep], codec="png", pixels="rgb48be")
    assert bar_error(frames(tmp_path)[0]) == 0


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            lambda folder: (folder / "f3.png").unlink(),
            "number 3 is missing between f2.png and f4.png",
        ),
        (lambda folder: dump(folder, "f{}.png", [9]), "number 6 to 8 is missing"),
        (lambda folder: dump(folder, "f{:02}.png", [3]), "have the same number"),
        (lambda folder: dump(folder, "depth{}.png", range(5)), "two sequences"),
        (lambda folder: (folder / "f3.png").write_text("x"), "f3.png: is not a picture"),
        (lambda folder: Image.new("RGB", (32, 32)).save(folder / "f3.png"), "f3.png: is 32x32"),
        (lambda folder: [path.unlink() for path in folder.iterdir()], "no numbered pictures"),
    ],
)
def test_faults_are_named_on_opening(tmp_path, spoil, cause):
    dump(tmp_path, "f{}.png", range(1, 6))
    spoil(tmp_path)
    with pytest.raises(InputError, match=cause):
        open_source(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        lambda index: f"shot.{index - 6:04}.png",
        lambda index: f"f{index - 6}.png",
        lambda index: f"shot-{index - 6}.png",
        lambda index: f"shot.{index - 6:0>4}.png",
        lambda index: f"shot_{index - 30:04}.png",
        lambda index: f"shot-{index + 1}.png",
        lambda index: f"shot_-{index}.png",
        lambda index: f"{1001 + 5 * index}.png",
        lambda index: f"shot_{index:04}_1920x1080_v2.png",
    ],
    ids=lambda name: name(0),
)
def test_any_numbering(tmp_path, name):
    for index in range(24):
        Image.fromarray(numbered(index)).save(tmp_path / name(index))
    assert [number_of(frame) for frame in frames(tmp_path)] == list(range(24))


@pytest.mark.parametrize(
    ("numbers", "cause"), [([-2, -1, 1, 2], "number 0 is"), ([0, 2, 4, 8], "number 6 is")]
)
def test_a_gap_in_any_numbering_is_named(tmp_path, numbers, cause):
    dump(tmp_path, "f{}.png", numbers)
    with pytest.raises(InputError, match=cause):
        open_source(tmp_path)


def test_pictures_in_a_format_that_is_not_read_are_named(tmp_path):
    dump(tmp_path, "{}.ppm", range(2))
    with pytest.raises(InputError, match=r"its \.ppm pictures are in a format that is not read"):
        open_source(tmp_path)
    Image.fromarray(np.ones((64, 64), np.float32)).save(tmp_path / "1.tif")
    with pytest.raises(InputError, match="floating-point"):
        open_source(tmp_path)


def write_exr(path, light, pixels="gbrpf32le", depth="half"):
    frame = av.VideoFrame.from_ndarray(light.astype(np.float32), format=pixels)
    options = {"format": depth, "compression": "zip16"}
    return write_clip(path, [frame], codec="exr", pixels=pixels, options=options)


def linear(pixels):
    return ((pixels / 255 + 0.055) / 1.055) ** 2.4


@pytest.mark.parametrize("depth", ["half", "float"])
def test_an_exr_sequence_is_linear_light(tmp_path, depth):
    write_exr(tmp_path / "shot.-001.exr", linear(colour_bars(60, 60)), depth=depth)
    write_exr(tmp_path / "shot.0000.exr", 9.0 * numbered(7, 60, 60) - 1, depth=depth)
    bars, overexposed = frames(tmp_path)
    assert bar_error(bars) <= 1
    assert number_of(overexposed) == 7


def test_an_exr_with_alpha_or_in_grey(tmp_path):
    half_clear = np.dstack([linear(np.full((64, 64, 3), 100)), np.ones((64, 64))]) / 2
    write_exr(tmp_path / "1.exr", half_clear, "gbrapf32le")
    write_exr(tmp_path / "2.exr", linear(np.full((64, 64), 150)), "grayf32le")
    assert np.abs(np.array(frames(tmp_path), int) - 150).max() <= 1


ACES = struct.pack("<I8f", 32, 0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:8] + b"chromaticities\0chromaticities\0" + ACES + data[8:], "ACES"),
        (lambda data: data.replace(b"R\0\1", b"Z\0\1", 1), "named layers"),
        (lambda data: data[:5] + b"\x08" + data[6:], "a kind of EXR that FFmpeg does not read"),
        (lambda data: data[:60], "is not a picture that can be read"),
        (lambda data: data[:-40], "it is truncated"),
    ],
)
def test_an_exr_that_cannot_be_read_is_named(tmp_path, spoil, cause):
    path = write_exr(tmp_path / "1.exr", linear(colour_bars()))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        open_source(tmp_path)
