"""Recordings as users bring them, from the file to the frames that the model sees."""

import math
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from clips import (
    COLOURS,
    add_sound,
    bar_error,
    colour_bars,
    number_of,
    numbered,
    numbered_clip,
    write_clip,
)
from PIL import Image

from anygamerenderer import examples
from anygamerenderer.errors import InputError
from anygamerenderer.video.blockout import open_source, plan_blockout
from anygamerenderer.video.canvas import BLOCKOUT_GREY, Size
from anygamerenderer.video.file import VideoFile
from anygamerenderer.video.formats import CONTAINERS, RECORDING_SUFFIXES

SMALL = Size(64, 64)


def plan(path, **options):
    return plan_blockout(open_source(path), **{"size": SMALL, "fit": "stretch", **options})


def numbers(path, **options):
    return [number_of(frame) for frame in plan(path, **options).frames()]


def first_frame(path, **options):
    return next(plan(path, **options).frames())


def nearest(rate, frames, start=0):
    """Worked out apart from the product's own rule: round half down, but at most 1/48 s ahead."""
    instants = [
        start + Fraction(i, 24) for i in range(math.ceil((frames / Fraction(rate) - start) * 24))
    ]
    return [
        min(math.ceil(t * rate - Fraction(1, 2)), int((t + Fraction(1, 48)) * rate), frames - 1)
        for t in instants
    ]


@pytest.mark.parametrize(
    "rate", [15, 24, 25, Fraction(30000, 1001), 30, Fraction(60000, 1001), 60, 144], ids=str
)
def test_any_rate(tmp_path, rate):
    frames = int(2 * rate) + 1
    assert numbers(numbered_clip(tmp_path / "a.mp4", frames, rate)) == nearest(rate, frames)


FORMATS = {
    "h264.mp4": {},
    "h264.mov": {},
    "h264.mkv": {},
    "h264.avi": {},
    "h264.ts": {},
    "h264.flv": {},
    "mpeg4.avi": {"codec": "mpeg4"},
    "hevc.mp4": {"codec": "libx265"},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "av1.mkv": {"codec": "libsvtav1"},
    "prores.mov": {"codec": "prores_ks", "pixels": "yuv422p10le"},
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_frames_from_any_start(tmp_path, name):
    path = numbered_clip(tmp_path / name, 250, 60, options={"g": "40"}, **FORMATS[name])
    assert numbers(path) == nearest(60, 250)
    for start in (0.5, 1.25, 3.9):
        assert numbers(path, start=start) == nearest(60, 250, Fraction(str(start)))
    assert numbers(path, start=1, duration=0.5) == nearest(60, 250, 1)[:12]


def test_gif(tmp_path):
    assert numbers(
        numbered_clip(tmp_path / "a.gif", 30, 10, codec="gif", pixels="rgb8")
    ) == nearest(10, 30)


@pytest.mark.parametrize("frames", [1, 122, 123, 124, 360])
def test_a_millisecond_clock_adds_no_frame(tmp_path, frames):
    assert numbers(numbered_clip(tmp_path / "a.mkv", frames)) == list(range(frames))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_long_holds_and_a_late_first_timestamp(tmp_path, name):
    times = [10 + time for time in (0, 0.04, 2, 2.04, 2.08, 5, 5.04, 5.08)]
    shown = numbers(numbered_clip(tmp_path / name, 8, 25, times=times, options={"bf": "0"}))
    assert shown[:123] == [0] + [1] * 47 + [2, 3] + [4] * 70 + [5, 6, 7]
    assert len(shown) == 123
    assert numbers(tmp_path / name, start=3, duration=1) == [4] * 24


def tagged_bars(path, red, blue, tag, full=False, pixels="yuv420p"):
    """YUV by the textbook formula, so that neither the writing nor the reading rests on av's conversion."""
    r, g, b = np.moveaxis(colour_bars() / 255, 2, 0)
    y = red * r + (1 - red - blue) * g + blue * b
    u = (b - y) / (2 - 2 * blue)
    v = (r - y) / (2 - 2 * red)
    planes = (
        [255 * y, 128 + 255 * u, 128 + 255 * v]
        if full
        else [16 + 219 * y, 128 + 224 * u, 128 + 224 * v]
    )
    frame = av.VideoFrame.from_ndarray(
        np.stack(planes).round().astype(np.uint8), format="yuv444p"
    ).reformat(format=pixels)
    frame.colorspace = tag
    frame.color_range = 2 if full else 1

    def setup(stream):
        stream.codec_context.colorspace = frame.colorspace
        stream.codec_context.color_range = frame.color_range

    return write_clip(path, [frame], pixels=pixels, options={"qp": "0"}, setup=setup)


BT601 = (0.299, 0.114)
BT709 = (0.2126, 0.0722)


@pytest.mark.parametrize(
    ("matrix", "tag"), [(BT709, 1), (BT601, 6), (BT601, 5), (BT601, 2)], ids=str
)
@pytest.mark.parametrize(
    ("full", "pixels"),
    [(False, "yuv420p"), (True, "yuv420p"), (False, "yuv444p"), (False, "yuv420p10le")],
)
def test_colours_within_four_levels(tmp_path, matrix, tag, full, pixels):
    assert bar_error(first_frame(tagged_bars(tmp_path / "a.mp4", *matrix, tag, full, pixels))) <= 4


@pytest.mark.parametrize(
    ("name", "codec", "pixels"), [("a.mkv", "ffv1", "gray"), ("a.mov", "png", "rgb24")]
)
def test_grey_and_rgb_video(tmp_path, name, codec, pixels):
    frame = av.VideoFrame.from_ndarray(np.full((64, 64), 200, np.uint8), format="gray")
    assert (
        np.abs(
            first_frame(write_clip(tmp_path / name, [frame], codec=codec, pixels=pixels)) - 200.0
        ).max()
        <= 1
    )


@pytest.mark.parametrize(("transfer", "name"), [(16, "PQ"), (18, "HLG")])
def test_hdr_is_refused_by_name(tmp_path, transfer, name):
    path = numbered_clip(
        tmp_path / "a.mp4", 2, setup=lambda s: setattr(s.codec_context, "color_trc", transfer)
    )
    with pytest.raises(InputError, match=f"HDR.*{name}"):
        open_source(path)


def test_alpha_is_laid_over_grey(tmp_path):
    rgba = np.dstack(
        [colour_bars(), np.broadcast_to(np.where(np.arange(128) < 32, 255, 0), (64, 128))]
    )
    frame = av.VideoFrame.from_ndarray(rgba.astype(np.uint8), format="rgba")
    shown = first_frame(write_clip(tmp_path / "a.mov", [frame], codec="png", pixels="rgba"))
    assert shown[32, [8, 24]].tolist() == [COLOURS[0].tolist(), list(BLOCKOUT_GREY)]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_obeyed(tmp_path, turns):
    stored = np.ascontiguousarray(np.rot90(numbered(0x1237, 128, 72), -turns))
    path = write_clip(
        tmp_path / "a.mp4", [stored], setup=lambda stream: stream.set_display_rotation(90 * turns)
    )
    assert numbers(path) == [0x1237]
    assert plan(path, size=None).size == (1344, 768)


def test_non_square_pixels_get_their_true_shape(tmp_path):
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(16, 9)

    assert plan(numbered_clip(tmp_path / "a.mp4", 1, setup=setup), size=None).size == (1344, 768)


@pytest.mark.parametrize(
    ("source", "canvas"),
    [
        pytest.param((3840, 2160), (1344, 768), marks=pytest.mark.slow),
        ((321, 181), (1344, 768)),
        ((90, 160), (768, 1344)),
        ((215, 90), (1568, 672)),
    ],
)
def test_any_shape_is_kept_whole(tmp_path, source, canvas):
    blockout = plan(
        write_clip(tmp_path / "a.mp4", [numbered(0x9009, *source)], pixels="yuv444p"),
        size=None,
        fit="crop",
    )
    (frame,) = blockout.frames()
    assert (frame.shape, number_of(frame)) == ((canvas[1], canvas[0], 3), 0x9009)
    assert any("trained at 1344x768" in warning for warning in blockout.warnings) == (
        canvas != (1344, 768)
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_longer_audio_tracks_do_not_lengthen_the_clip(tmp_path, name):
    assert numbers(numbered_clip(tmp_path / name, 24, sounds=[np.zeros(144_000)] * 2)) == list(
        range(24)
    )


def with_cover_art(path, frames):
    with av.open(str(path), "w") as container:
        cover = container.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic
        video = container.add_stream("libx264", rate=24, width=64, height=64) if frames else None
        track = container.add_stream("aac", rate=48_000, layout="mono")
        container.mux(cover.encode(av.VideoFrame(32, 32, "yuvj420p")) + cover.encode())
        for index in range(frames):
            container.mux(video.encode(av.VideoFrame.from_ndarray(numbered(index), format="rgb24")))
        container.mux(video.encode() if video else [])
        add_sound(container, track, np.zeros(4800))
    return path


def test_cover_art_is_not_the_video(tmp_path):
    assert numbers(with_cover_art(tmp_path / "a.mp4", 5)) == list(range(5))
    with pytest.raises(InputError, match="is audio only"):
        open_source(with_cover_art(tmp_path / "b.mp4", 0))


def test_a_part_of_a_long_file_is_reached_by_seeking_and_streamed(tmp_path):
    source = open_source(numbered_clip(tmp_path / "long.mkv", 720, options={"g": "24"}))
    assert next(source.pictures(Fraction(27)))[0] >= 26
    tracemalloc.start()
    shown = [number_of(frame) for frame in plan_blockout(source, 15, 0, SMALL).frames()]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert shown == list(range(360, 720))
    assert peak < 100 * numbered(0).nbytes


@pytest.mark.parametrize("name", ["关卡 é.mp4", "concat:100%d.mp4"])
def test_any_name(tmp_path, name, monkeypatch):
    numbered_clip(tmp_path / "a.mp4", 3).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert numbers(type(tmp_path)(name)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "no such file"),
        (b"", "is empty"),
        (b"hello\n" * 99, "not a video"),
        (b"ffconcat version 1.0\nfile b.mp4\n", "not a video"),
    ],
    ids=["absent", "empty", "text", "playlist"],
)
def test_what_is_not_a_video_is_named(tmp_path, data, cause):
    numbered_clip(tmp_path / "b.mp4", 3)
    if data is not None:
        (tmp_path / "a.mp4").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.mp4: .*{cause}"):
        plan(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_truncated_file_is_not_taken_for_a_short_one(tmp_path, name):
    path = numbered_clip(tmp_path / name, 240)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name}: .*truncated"):
        plan(path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": 1}, r"past the end of the clip at 1\.00 s"),
        ({"start": 500}, r"past the end of the clip at 1\.00 s"),
        ({"start": -1}, "start is -1"),
        ({"duration": math.nan}, "duration is nan"),
    ],
)
def test_impossible_spans(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        plan(numbered_clip(tmp_path / "a.mp4", 24), **options)


def test_limits(tmp_path):
    long = numbered_clip(tmp_path / "long.mkv", 3, times=[0, 900, 1801])
    with pytest.raises(InputError, match="at most 30 minutes"):
        plan(long)
    assert plan(long, duration=1800).frame_count == 43_200
    with pytest.raises(InputError, match="8192 pixels a side"):
        plan(write_clip(tmp_path / "wide.mp4", [numbered(0, 8200, 16)]))


@pytest.mark.parametrize(("size", "most"), [(Size(1344, 768), 0), (Size(896, 512), 0.5)])
def test_frames_are_upstreams_conversion_and_lanczos(size, most):
    with av.open(str(examples.BLOCKOUT)) as container:
        upstream = Image.fromarray(next(container.decode(video=0)).to_ndarray(format="rgb24"))
    expected = np.asarray(upstream.resize(size, Image.Resampling.LANCZOS)).astype(int)
    assert np.abs(first_frame(examples.BLOCKOUT, size=size) - expected).mean() <= most


def test_a_strip_is_refused(tmp_path):
    with pytest.raises(InputError, match="more than 8 to 1"):
        plan(write_clip(tmp_path / "a.mp4", [numbered(0, 640, 16)]))


def test_a_real_15_fps_recording_keeps_its_duration(reference_data):
    blockout = plan(reference_data / "clips" / "gamefactory-lava.mp4", size=None)
    assert (blockout.frame_count, blockout.size) == (math.ceil(77 / 15 * 24), (1344, 768))


def test_a_video_opens_where_pyav_takes_no_metadata_errors(tmp_path, monkeypatch):
    numbered_clip(tmp_path / "a.mp4", 3)
    own = av.open
    monkeypatch.setattr(av, "__version__", "19.1.0")
    monkeypatch.setattr(av, "open", lambda file, mode, container_options: own(file, mode))
    assert VideoFile(tmp_path / "a.mp4").rate == 24


def test_a_tag_that_is_not_utf_8_does_not_stop_the_reading(tmp_path):
    numbered_clip(path := tmp_path / "a.mp4", 3)
    head, encoder, tail = path.read_bytes().rpartition(b"Lavf")
    assert encoder
    path.write_bytes(head + "Lävé".encode("latin-1") + tail)
    assert VideoFile(path).rate == 24


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("a.h264", {}, r"it is \.h264"),
        ("a.swf", {"codec": "flv"}, r"it is \.swf"),
        ("a.avif", {"codec": "libsvtav1"}, "is AVIF"),
        ("1.png", {"codec": "png", "pixels": "rgb24"}, r"is a picture \(PNG\)"),
        ("1.exr", {"codec": "exr", "pixels": "gbrpf32le"}, r"is a picture \(EXR\)"),
    ],
)
def test_a_format_that_is_not_read_is_named_and_not_called_damaged(tmp_path, name, options, kind):
    with pytest.raises(InputError, match=kind) as refusal:
        open_source(numbered_clip(tmp_path / name, 1, **options), name=name)
    assert "damaged" not in str(refusal.value)


def test_every_listed_ending_is_a_format_that_ffmpeg_may_open():
    assert {".mp4", ".ogv", ".webp", ".gif"} <= set(RECORDING_SUFFIXES)
    assert all(av.ContainerFormat(name).is_input for name in CONTAINERS.split(","))
