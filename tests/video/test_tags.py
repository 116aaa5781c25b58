"""Every tag that changes the picture is obeyed, or refused by name."""

import struct

import av
import numpy as np
import pytest
from clips import COLOURS, bar_error, colour_bars, number_of, numbered, numbered_clip, write_clip
from PIL import Image, ImageCms

from anygamerenderer.errors import InputError
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.video.canvas import BLOCKOUT_GREY, Size

# From linear sRGB to each gamut's linear RGB.
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
SRGB = 13


def frames(path, size=(64, 64), **span):
    return list(plan_blockout(open_source(path), size=Size(*size), fit="stretch", **span).frames())


def tagged(**settings):
    def setup(stream):
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)

    return setup


def linear(pixels):
    values = pixels / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def encoded(light):
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def yuv_clip(path, rgb, red=0.2126, blue=0.0722, **tags):
    """Lossless 10-bit video of RGB from 0 to 1, by the textbook formula."""
    r, g, b = np.moveaxis(rgb, 2, 0)
    y = red * r + (1 - red - blue) * g + blue * b
    planes = [64 + 876 * y, 512 + 448 * (b - y) / (1 - blue), 512 + 448 * (r - y) / (1 - red)]
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        plane.update(values.round().astype("<u2").tobytes())
    setup = tagged(**{"colorspace": 1, **tags})
    return write_clip(path, [frame], pixels="yuv444p10le", options={"qp": "0"}, setup=setup)


@pytest.mark.parametrize("size", [(128, 64), (1344, 768), (61, 33)])
def test_display_p3_is_converted(tmp_path, size):
    bars = encoded(linear(colour_bars()) @ TO_P3.T)
    path = yuv_clip(tmp_path / "p3.mov", bars, color_primaries=12, color_trc=SRGB)
    assert bar_error(frames(path, size)[0][:, : size[0] // 4 * 4]) <= 4


def test_bt2020_that_is_not_hdr_is_converted(tmp_path):
    bars = encoded(linear(colour_bars()) @ TO_BT2020.T)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": SRGB}
    assert bar_error(frames(yuv_clip(tmp_path / "a.mp4", bars, 0.2627, 0.0593, **tags))[0]) <= 4


def test_linear_light_is_converted(tmp_path):
    path = yuv_clip(tmp_path / "a.mp4", linear(colour_bars()), color_trc=8)
    assert bar_error(frames(path)[0]) <= 4


def test_a_wide_gamut_with_alpha(tmp_path):
    bars = 65535 * encoded(linear(colour_bars(63, 33)) @ TO_P3.T)
    alpha = np.where(np.arange(63) < 47, 65535, 0) * np.ones((33, 1))
    bars[:, 47:] = 0
    frame = av.VideoFrame.from_ndarray(
        np.dstack([bars, alpha]).astype(np.uint16), format="rgba64le"
    )
    setup = tagged(color_primaries=12, color_trc=SRGB)
    path = write_clip(tmp_path / "a.mkv", [frame], codec="ffv1", pixels="gbrap16le", setup=setup)
    assert bar_error(frames(path)[0]) <= 4


def swapped_profile():
    """An ICC profile whose red is sRGB's green, and whose green is its red."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"gXYZ", b"rXYZ").replace(b"????", b"gXYZ")


@pytest.mark.parametrize("name", ["1.png", "a.webp", "a.apng"])
def test_an_icc_profile_is_obeyed(tmp_path, name):
    picture = Image.fromarray(colour_bars()[..., [1, 0, 2]])
    more = {"save_all": True, "append_images": [picture.rotate(90)], "duration": 50}
    options = {} if name == "1.png" else more
    picture.save(tmp_path / name, icc_profile=swapped_profile(), lossless=True, **options)
    assert bar_error(frames(tmp_path if name == "1.png" else tmp_path / name)[0]) <= 4


@pytest.mark.parametrize("height", [216, 96, 32])
def test_colours_hold_at_any_reduction(tmp_path, height):
    flat = np.full((1080, 136, 3), COLOURS[1])
    (frame,) = frames(write_clip(tmp_path / "a.mp4", [flat], options={"qp": "0"}), (32, height))
    assert np.abs(frame.astype(int) - COLOURS[1]).max() <= 4


@pytest.mark.parametrize(
    ("name", "codec"), [("a.webm", "libvpx-vp9"), ("a.webm", "libvpx"), ("a.mkv", "libvpx-vp9")]
)
def test_alpha_beside_the_picture_is_laid_over_grey(tmp_path, name, codec):
    rgba = np.zeros((64, 64, 4), np.uint8)
    rgba[:, :32] = (*COLOURS[0], 255)
    pictures = [av.VideoFrame.from_ndarray(rgba, format="rgba") for _ in range(6)]
    options = {"auto-alt-ref": "0", "g": "3"}
    path = write_clip(tmp_path / name, pictures, codec=codec, pixels="yuva420p", options=options)
    shown = frames(path) + frames(path, start=0.125)
    assert len(shown) == 9
    assert np.abs(np.array(shown, int)[:, 32, [8, 56]] - [COLOURS[0], BLOCKOUT_GREY]).max() <= 4


def interlaced_clip(path, codec, first_field="tff"):
    """A white box that moves 4 pixels between one field and the next."""
    graph = av.filter.Graph()
    buffer = graph.add_buffer(width=128, height=64, format="rgb24", time_base=1)
    graph.link_nodes(
        buffer, graph.add("setfield", first_field), graph.add("buffersink")
    ).configure()
    woven = []
    for index in range(12):
        picture = np.zeros((64, 128, 3), np.uint8)
        for field, row in enumerate((0, 1) if first_field == "tff" else (1, 0)):
            left = 8 * index + 4 * field
            picture[16 + row : 48 : 2, left : left + 24] = 255
        graph.vpush(av.VideoFrame.from_ndarray(picture, format="rgb24"))
        woven.append(graph.vpull())
    options = {"flags": "+ildct+ilme", "g": "4", "qmax": "4"}
    return write_clip(path, woven, codec=codec, options=options)


@pytest.mark.parametrize(
    ("name", "codec", "first_field"),
    [("a.mp4", "libx264", "tff"), ("a.mkv", "libx264", "bff"), ("a.ts", "mpeg2video", "tff")],
)
def test_interlaced_video_has_solid_edges_from_any_start(tmp_path, name, codec, first_field):
    path = interlaced_clip(tmp_path / name, codec, first_field)
    shown = frames(path, (128, 64))
    assert len(shown) == 12
    for index, frame in enumerate(shown):
        assert set((frame[20:44, :, 1] > 127).argmax(axis=1)) == {8 * index}
    for first in (4, 5, 11):
        assert np.array_equal(frames(path, (128, 64), start=first / 24), shown[first:])


def with_display_matrix(path, a, b, c, d):
    """Put a matrix in an MP4's track header. It shows the point (x, y) at (ax + cy, bx + dy)."""
    data = bytearray(path.read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", *(round(65536 * value) for value in (a, b, 0, c, d)))
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("matrix", "store"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda picture: picture.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda picture: picture[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_a_mirror_tag_is_obeyed(tmp_path, matrix, store):
    path = write_clip(tmp_path / "a.mp4", [np.ascontiguousarray(store(numbered(0x1237, 128, 64)))])
    assert number_of(frames(with_display_matrix(path, *matrix))[0]) == 0x1237


def with_box(path, box):
    """Add a box to an H.264 MP4's sample description."""
    data = bytearray(path.read_bytes())
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.rindex(parent) - 4
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] + len(box))
    at = data.rindex(b"avcC") - 4
    path.write_bytes(data[:at] + box + data[at:])
    return path


@pytest.mark.parametrize("left", [8, 300])
def test_the_containers_crop_is_obeyed(tmp_path, left):
    path = write_clip(tmp_path / "a.mp4", [np.pad(numbered(0x1237), ((16, 0), (left, 0), (0, 0)))])
    with_box(path, struct.pack(">I4s8i", 40, b"clap", 64, 1, 64, 1, left, 2, 16, 2))
    assert (open_source(path).size, open_source(path).aspect) == ((64, 64), 1)
    assert number_of(frames(path)[0]) == 0x1237


def spherical(path):
    def box(name, *parts):
        return struct.pack(">I4s", 8 + sum(map(len, parts)), name) + b"".join(parts)

    projection = box(b"proj", box(b"prhd", bytes(16)), box(b"equi", bytes(20)))
    return with_box(numbered_clip(path, 1), box(b"sv3d", box(b"svhd", bytes(5)), projection))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: numbered_clip(path, 1, setup=tagged(colorspace=8)), "YCgCo"),
        (lambda path: numbered_clip(path, 1, setup=tagged(color_trc=9)), "log"),
        (lambda path: numbered_clip(path, 1, setup=tagged(color_primaries=10)), "XYZ"),
        (lambda path: numbered_clip(path, 1, options={"x264-params": "frame-packing=3"}), "3D"),
        (spherical, "360°"),
        (lambda path: with_display_matrix(numbered_clip(path, 1), 1, -1, 1, 1), "rotation of 4"),
    ],
)
def test_a_tag_that_is_not_obeyed_is_refused_by_name(tmp_path, write, cause):
    with pytest.raises(InputError, match=rf"a\.mp4: .*{cause}"):
        open_source(write(tmp_path / "a.mp4"))
