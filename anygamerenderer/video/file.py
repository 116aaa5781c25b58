"""A video file, read by timestamp one frame at a time."""

import heapq
import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from ..errors import InputError
from ..geometry import FPS
from . import soundtrack
from .canvas import Picture, Size, check_source_size
from .colour import check_standard_range, quarter_turns, to_pixels
from .sound import Samples, Sound, laid_by_time

# Containers only. FFmpeg also opens playlists, which would let a "video" name other files and addresses.
_CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,apng,mxf,nut,yuv4mpegpipe,ivf,wav,mp3,flac,aac"
)
_REORDERING = 2  # seconds by which packets may be out of display order, or streams out of step


def _tag_options() -> dict[str, Any]:
    """The arguments of `av.open` with which a tag that is not UTF-8 does not stop the reading.

    PyAV 19 does not take this argument.
    """
    return {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}


class VideoFile:
    """A `Source` that decodes a video file, given by its path or as its bytes."""

    def __init__(self, file: Path | bytes, name: str = "") -> None:
        self.file = file
        self.name = name or str(file)
        with self.opened() as container:
            stream = self._video(container)
            codec = stream.codec_context
            check_source_size(codec.width, codec.height, self.name)
            self._tick = stream.time_base or Fraction(1, FPS)
            self.rate = Fraction(stream.guessed_rate or stream.average_rate or FPS)
            self._period = 1 / self.rate
            # A clock coarser than this counts whole frames, so it rounds nothing.
            self.rounding = self._tick if self._tick <= Fraction(1, 500) else Fraction(0)
            with closing(self._decode(container)) as frames:
                first = next(frames, None)
            if first is None:
                raise InputError(
                    f"{self.name}: has no frames. It may be truncated: record or export it again."
                )
            self._has_sound = soundtrack.main_track(container) is not None
            self.origin, frame = first
            check_standard_range(codec.color_trc, frame.colorspace, self.name)
            self.aspect = float(
                Fraction(frame.width, frame.height) * (stream.sample_aspect_ratio or 1)
            )
            self.size = Size(frame.width, frame.height)
            if quarter_turns(frame) % 2:
                self.aspect = 1 / self.aspect
                self.size = Size(frame.height, frame.width)

    @contextmanager
    def opened(self) -> Iterator[InputContainer]:
        """Open the container. While it is open, FFmpeg's errors become an `InputError`."""
        if isinstance(self.file, Path):
            if not self.file.is_file():
                raise InputError(f"{self.name}: no such file. Check the path.")
            if self.file.stat().st_size == 0:
                raise InputError(f"{self.name}: the file is empty. Record or export it again.")
        # An absolute path cannot be taken for a protocol such as concat: or http:.
        file = str(self.file.absolute()) if isinstance(self.file, Path) else io.BytesIO(self.file)
        try:
            # Given as plain `options`, the whitelist would crash PyAV 16 on an FLV.
            with av.open(
                file, "r", container_options={"format_whitelist": _CONTAINERS}, **_tag_options()
            ) as container:
                yield container
        except av.FFmpegError as error:
            raise InputError(
                f"{self.name}: is not a video, or is truncated or damaged ({error.strerror}). "
                "Give an mp4, mov, mkv, webm, avi, ts or gif that plays to its end."
            ) from error

    def end(self, start: Fraction, limit: Fraction) -> Fraction:
        """When the last frame stops showing, or `limit` if that comes first.

        It is found from the packets' timestamps, with no decoding: headers often lack a length, or
        give the audio's.
        """
        with self._positioned(start) as container:
            stream = self._video(container)
            last = self.origin
            shown_for = self._period
            file_end = Fraction(0)
            for packet in container.demux():
                time = self._packet_time(container, packet)
                if time is None or packet.is_discard:
                    continue
                length = (packet.duration or 0) * packet.time_base
                file_end = max(file_end, time + length)
                if packet.stream.index != stream.index:
                    continue
                if time - self.origin > limit + _REORDERING:
                    return limit
                if packet.is_corrupt and time - self.origin < limit:
                    raise self._truncated(time, "has an incomplete frame")
                if time >= last:
                    # A length within rounding of the nominal period is that period.
                    last = time
                    shown_for = length if length > self._period + self.rounding else self._period
            end = last + shown_for - self.origin
            declared = self._declared_end(container)
            missing = declared - max(file_end, last + shown_for)
            tolerance = max(Fraction(1, 4), 2 * self._period)
            if end < limit and missing > tolerance:
                raise self._truncated(
                    last, f"should last {float(declared - self.origin):.2f} s, but stops"
                )
            return min(end, limit)

    def pictures(self, start: Fraction) -> Generator[tuple[Fraction, Picture], None, None]:
        # One for all frames: setting up its filters costs more than scaling a frame.
        scaler = VideoReformatter()
        with self._positioned(start) as container, closing(self._decode(container)) as frames:
            for time, frame in frames:
                yield time - self.origin, partial(to_pixels, frame, scaler=scaler)

    def sound(self, start: Fraction) -> Sound | None:
        def samples() -> Iterator[Samples]:
            with self._positioned(max(Fraction(0), start - _REORDERING)) as container:
                timed = soundtrack.timed_samples(container, self.origin + start)
                yield from laid_by_time(timed, soundtrack.RATE)

        return Sound(soundtrack.RATE, samples()) if self._has_sound else None

    @contextmanager
    def _positioned(self, start: Fraction) -> Iterator[InputContainer]:
        """Open at a key frame no later than `start`. A seek can land late (in MPEG-TS), so it is checked."""
        margin = Fraction(0)
        while margin < start:
            with self.opened() as container:
                stream = self._video(container)
                target = int((self.origin + start - margin) / self._tick)
                container.seek(target, stream=stream)
                keyframes = (packet for packet in container.demux(stream) if packet.is_keyframe)
                key = next(keyframes, None)
                landed = self._packet_time(container, key) if key else None
                if landed is not None and landed <= self.origin + start:
                    container.seek(target, stream=stream)
                    yield container
                    return
            margin = 4 * margin or Fraction(1)
        with self.opened() as container:
            yield container

    def _decode(
        self, container: InputContainer
    ) -> Generator[tuple[Fraction, av.VideoFrame], None, None]:
        stream = self._video(container)
        stream.codec_context.thread_type = "AUTO"
        # AVI stamps frames in the order of decoding, so the n-th frame shown takes the n-th stamp.
        in_decode_order = container.format.name == "avi"
        stamps: list[Fraction] = []
        time = -self._period
        seen_keyframe = False
        for packet in container.demux(stream):
            seen_keyframe = seen_keyframe or packet.is_keyframe
            if not seen_keyframe:
                continue
            if in_decode_order and (stamp := self._packet_time(container, packet)) is not None:
                heapq.heappush(stamps, stamp)
            for frame in stream.decode(packet):
                if stamps:
                    time = heapq.heappop(stamps)
                elif frame.pts is None:
                    time += self._period
                else:
                    time = frame.pts * self._tick
                yield time, frame

    def _video(self, container: InputContainer) -> av.VideoStream:
        for stream in container.streams.video:
            if not stream.disposition & Disposition.attached_pic:
                if stream.codec_context is None:
                    raise InputError(
                        f"{self.name}: its video codec cannot be decoded. Export it as H.264."
                    )
                return stream
        kind = "is audio only" if container.streams.audio else "has no video stream"
        raise InputError(f"{self.name}: {kind}. Give a recording of the blockout.")

    @staticmethod
    def _packet_time(container: InputContainer, packet: av.Packet) -> Fraction | None:
        stamp = packet.dts if container.format.name == "avi" or packet.pts is None else packet.pts
        return None if stamp is None or not packet.size else stamp * packet.time_base

    def _declared_end(self, container: InputContainer) -> Fraction:
        # FFmpeg scales an AVI's duration to the bytes that are there.
        if container.format.name == "avi":
            return self._video(container).frames * self._tick
        return Fraction(container.duration or 0, av.time_base)

    def _truncated(self, time: Fraction, what: str) -> InputError:
        return InputError(
            f"{self.name}: is truncated or damaged: it {what} at {float(time - self.origin):.2f} s. "
            "Copy or export it again, or give a duration that ends before that."
        )
