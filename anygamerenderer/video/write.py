"""Writing MP4 that every browser plays with the right colours: H.264, yuv420p, tagged BT.709, 24 fps."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from ..errors import InputError
from ..files import appear_whole, check_output
from ..geometry import FPS
from .canvas import Frame, Size
from .sound import Sound

X264_OPTIONS = {"crf": "16", "preset": "medium"}
_AAC_RATES = (32_000, 44_100, 48_000)  # the encoder resamples any other
_BT709 = 1  # its number in FFmpeg's lists of matrices, primaries and transfers alike


class VideoWriter:
    def __init__(self, container: OutputContainer, size: Size, sound: Sound | None) -> None:
        self._container, self._sound, self._frames, self._samples = container, sound, 0, 0
        self._reformatter = VideoReformatter()
        self._video = container.add_stream("libx264", rate=FPS, options=dict(X264_OPTIONS))
        self._video.width, self._video.height = size
        self._video.pix_fmt = "yuv420p"
        codec = self._video.codec_context
        codec.thread_type = "AUTO"
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        self._audio = (
            container.add_stream("aac", rate=sound.rate if sound.rate in _AAC_RATES else 48_000, layout="stereo")
            if sound
            else None
        )
        if self._audio:
            self._audio.bit_rate = 192_000

    def add_frame(self, pixels: Frame) -> None:
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, format="rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts, frame.time_base = self._frames, Fraction(1, FPS)
        self._frames += 1
        self._container.mux(self._video.encode(frame))
        if self._sound and self._audio:
            rate = self._sound.rate
            samples = self._sound.take(self._frames * rate // FPS - self._samples)
            part = av.AudioFrame.from_ndarray(samples, format="fltp", layout="stereo")
            part.sample_rate, part.pts, part.time_base = rate, self._samples, Fraction(1, rate)
            self._samples += part.samples
            self._container.mux(self._audio.encode(part))

    def flush(self) -> None:
        self._container.mux(self._video.encode())
        if self._audio:
            self._container.mux(self._audio.encode())


def check_video_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    check_output(path, inputs)
    if path.suffix.lower() != ".mp4":
        raise InputError(f"{path}: the output is an MP4. End its name with .mp4.")


@contextmanager
def write_video(
    path: Path, size: Size, sound: Sound | None = None, metadata: Mapping[str, str] | None = None
) -> Iterator[VideoWriter]:
    """The file appears at `path` only once it is whole. `sound` is cut or padded to the frames that are added."""
    options = {"movflags": "faststart+use_metadata_tags"}
    with appear_whole(path) as scratch, av.open(str(scratch.absolute()), "w", "mp4", options) as container:
        container.metadata.update(metadata or {})
        writer = VideoWriter(container, size, sound)
        yield writer
        writer.flush()
