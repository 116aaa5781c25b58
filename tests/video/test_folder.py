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
