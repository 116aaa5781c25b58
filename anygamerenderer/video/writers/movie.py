"""Writing a render as one file with its sound: H.264, ProRes or VP9."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from ...geometry import FPS
from ..canvas import Size, with_even_sides
from ..floats import FloatFrame, in_8_bits, in_16_bits, resized_floats
from ..sound import Sound
from ..write import H264, Codecs, write_video

PRORES = Codecs("mov", "prores_ks", "yuv422p10le", "pcm_s24le", {"profile": "hq", "vendor": "apl0"})
VP9 = Codecs(
    "webm",
    "libvpx-vp9",
    "yuv420p",
    "libopus",
    {"crf": "18", "b": "0", "cpu-used": "4", "row-mt": "1"},
)


@dataclass(frozen=True)
class MovieWriter:
    """Colour is stored at half the resolution, so an odd side gains a pixel."""

    path: Path
    rate: Fraction = Fraction(FPS)
    codecs: Codecs = H264

    @contextmanager
    def open(
        self, size: Size, sound: Sound | None, metadata: Mapping[str, str]
    ) -> Iterator[Callable[[FloatFrame], None]]:
        quantised = in_8_bits if self.codecs.pixels == "yuv420p" else in_16_bits
        with write_video(
            self.path, size.even, sound, metadata, self.rate, codecs=self.codecs, is_steady=True
        ) as video:

            def add_frame(frame: FloatFrame) -> None:
                frame = resized_floats(frame, size)
                video.add_frame(quantised(with_even_sides(frame)))

            yield add_frame
