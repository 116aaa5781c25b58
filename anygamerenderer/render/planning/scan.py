"""One reading of a blockout, for all that must be known of its frames before any model runs. No torch."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ...entities.cuts.finder import CutFinder
from ...errors import InputError
from ...progress import Progress
from ...video.blockout import Blockout
from ...video.canvas import Frame, Size
from ..draft import resized
from ..proxy_cells import Cells, proxy_cells
from ..windows import Window
from .request import Request

if TYPE_CHECKING:
    from typing_extensions import Self

_READING = "Reading the blockout"


class BlockoutScan:
    """The hash of each frame, the cuts and the proxies. Every frame is decoded, so a damaged file is found early."""

    def __init__(
        self,
        blockout: Blockout,
        progress: Progress,
        find_proxies: bool = False,
        *,
        find_cuts: bool = False,
        full: Blockout | None = None,
    ) -> None:
        """`blockout` is as the network sees it. In a draft, `full` is the one that it is shrunk from."""
        self.blockout = blockout
        self._full = full or blockout
        self._hashes: list[bytes] = []
        self._full_hashes: list[bytes] = []
        self._cells: list[Cells] = []
        finder = CutFinder()
        progress.update(_READING, 0, blockout.frame_count)
        for frame in self._full.frames():
            sampled = resized(frame, blockout.size)
            self._full_hashes.append(_frame_hash(frame))
            self._hashes.append(self._full_hashes[-1] if sampled is frame else _frame_hash(sampled))
            if find_proxies:
                self._cells.append(proxy_cells(sampled))
            if find_cuts:
                finder.add(frame)
            progress.update(_READING, len(self._hashes), blockout.frame_count)
        self.cuts = finder.cuts()

    @classmethod
    def of(cls, request: Request, progress: Progress) -> "Self":
        """The scan that finds all that a request needs."""
        is_by_colour = request.retake is not None and isinstance(request.retake.only, str)
        return cls(
            request.sampled,
            progress,
            is_by_colour or request.settings.profile.tuning is not None,
            find_cuts=request.settings.cuts == "auto" and request.shot_list.rest is not None,
            full=request.blockout,
        )

    @property
    def digest(self) -> str:
        """One hash of the whole blockout at full size, which a draft shares with its full render."""
        return _content(self._full.size, self._full_hashes)

    def content(self, window: Window | None = None) -> str:
        """One hash of the size and the frames of a window, or of the whole blockout."""
        return self.content_of(window.frames if window else range(len(self._hashes)))

    def content_of(self, frames: range) -> str:
        return _content(self.blockout.size, self._hashes[frames.start : frames.stop])

    def cells(self, frames: range) -> list[Cells]:
        """The proxies of each of those frames. It is empty if they were not looked for."""
        return self._cells[frames.start : frames.stop]

    def read_again(self, frames: range, full: bool = False) -> Iterator[Frame]:
        """A second reading of some frames, which refuses one that differs from the first."""
        blockout = self._full if full else self.blockout
        hashes = (self._full_hashes if full else self._hashes)[frames.start : frames.stop]
        return self._verified(blockout.part(frames.start, len(frames)).frames(), hashes)

    def _verified(self, frames: Iterable[Frame], hashes: Sequence[bytes]) -> Iterator[Frame]:
        for frame, expected in zip(frames, hashes, strict=True):
            if _frame_hash(frame) != expected:
                raise InputError(
                    f"{self.blockout.source.name}: gave other frames on a second reading. If it did not change "
                    "during the render, it cannot be read from the middle: export it as an MP4."
                )
            yield frame


def picture_hash(frame: Frame) -> str:
    return hashlib.sha256(str(frame.shape).encode() + frame.tobytes()).hexdigest()


def _content(size: Size, hashes: Sequence[bytes]) -> str:
    return hashlib.sha256(str(size).encode() + b"".join(hashes)).hexdigest()


def _frame_hash(frame: Frame) -> bytes:
    return hashlib.sha256(frame.data).digest()
