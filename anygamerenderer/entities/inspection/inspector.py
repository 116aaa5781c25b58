"""The inspector: what a blockout holds, read from every frame, and the spec to start from."""

import cmath
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from ...progress import Progress
from ...prompt.lint import UNFILLED
from ...prompt.spec import SPEC_VERSION, Color, Shape
from ...video.blockout import Blockout
from ...video.canvas import Frame, Size
from ..proxies.backdrop import TINTED, VIVID, Backdrop, find_backdrop, sample_size
from ..proxies.blobs import Proxies, frames_and_proxies
from ..proxies.proxy_map import COLOURS, hue_and_chroma
from .counting import MAX_BLOBS, ProxyCounter
from .shapes import shape_votes

Watch = Callable[[Proxies], None]

_STEADY = 3  # frames for which a count must hold
_SMALL_CANVAS = 256  # pixels on the short side
_SHAPE_FRAMES = 24  # that vote on the shape
_STILLS = 8


@dataclass(frozen=True)
class ColourUse:
    """How one proxy colour shows in a clip."""

    color: Color
    hue: float
    counts: NDArray[np.int16]
    """The number of its proxies in each frame, less a first-person weapon."""
    held: NDArray[np.bool_]
    """For each frame, whether a first-person weapon has this colour."""
    most: int
    """The most of its proxies that show at once."""
    capped: bool = False
    """Whether it has more proxies than were counted."""

    @property
    def many(self) -> bool:
        return self.most > 1

    @property
    def weapon(self) -> bool:
        return bool(self.held.any())

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The first and last frame of each stretch in which it shows."""
        changes = np.flatnonzero(np.diff(np.r_[False, (self.counts > 0) | self.held, False]))
        return [(first, end - 1) for first, end in changes.reshape(-1, 2).tolist()]

    def __str__(self) -> str:
        parts = []
        if self.capped:
            parts.append(f"{self.most} or more at once")
        elif self.most:
            parts.append(f"up to {self.most} at once" if self.many else "one at a time")
        if self.weapon:
            parts.append("a first-person weapon")
        return ", and ".join(parts)


@dataclass(frozen=True)
class Inspection:
    """What the inspector found in a blockout."""

    size: Size
    shrunk: bool
    """Whether the canvas is so much smaller than the recording that proxies may have merged or gone."""
    frame_count: int
    colours: list[ColourUse]
    shape: Shape | None
    shape_share: float
    """The share of the outlines' votes that went to `shape`."""
    backdrop: Backdrop
    is_blockout: bool
    """Whether all but its proxies and its backdrop is grey."""
    stills: dict[int, tuple[Frame, Proxies]]
    """Sample frames by their number: some spread evenly, and one more for a colour that those would miss."""

    @property
    def notices(self) -> list[str]:
        """How the clip differs from those that the LoRA learned from, and what could not be counted."""
        capped = " and ".join(use.color for use in self.colours if use.capped)
        if not capped:
            return self._background_notices()
        return [
            *self._background_notices(),
            f"At most {MAX_BLOBS} proxies are counted in a frame, so the counts of {capped} are too low.",
        ]

    def _background_notices(self) -> list[str]:
        parts = " and ".join(_describe_backdrop(*part) for part in self.backdrop.parts)
        if not self.is_blockout:
            left_out = f" (left out: {parts})" if parts else ""
            return [
                f"The clip is not a grey blockout, so some of the colours found may be scenery{left_out}. "
                "It can be rendered, although the LoRA learned from pale grey geometry."
            ]
        if parts:
            return [
                f"The clip has {parts}, left out as background. The LoRA learned from a pale grey one."
            ]
        return []

    def draft(self) -> dict[str, Any]:
        """A spec whose phrases are left to fill."""
        subjects: list[dict[str, Any]] = []
        for use in self.colours:
            if use.weapon:
                desc = f"{UNFILLED} the player's own weapon, seen in first person"
                held = {"motion": "held steady in the player's view", "kind": "weapon"}
                subjects.append({"color": use.color, "desc": desc, "many": False, **held})
            if use.most:
                desc = f"{UNFILLED} what {'each' if use.many else 'the'} {use.color} proxy becomes"
                subjects.append({"color": use.color, "desc": desc, "many": use.many})
        setting = f"{UNFILLED} what the grey geometry becomes"
        return {
            "version": SPEC_VERSION,
            "shape": self.shape or "box",
            "setting": setting,
            "subjects": subjects,
        }


def _describe_backdrop(colour: str, place: str) -> str:
    if place == "walls":
        return f"{colour} walls"
    article = "an" if colour == "orange" else "a"
    return f"{article} {colour} {place}"


def inspect_blockout(
    blockout: Blockout, progress: Progress, watch: Watch | None = None
) -> Inspection:
    """Read every frame of a blockout, holding only a few at a time. `watch` is given each frame's proxies."""
    # Most clips are grey throughout, and need no pass of their own to learn a backdrop.
    if watch is None and not Backdrop.learn(blockout.part(0, 1).frames()).parts:
        inspection = _read(blockout, Backdrop(), progress, None)
        if not Backdrop.learn(frame for frame, _ in inspection.stills.values()).parts:
            return inspection
    return _read(blockout, find_backdrop(blockout, progress), progress, watch)


class _BestView(NamedTuple):
    """The frame that has a colour's largest blob."""

    area: int
    number: int
    still: tuple[Frame, Proxies]


def _read(
    blockout: Blockout, backdrop: Backdrop, progress: Progress, watch: Watch | None
) -> Inspection:
    count = blockout.frame_count
    counter = ProxyCounter(count, *blockout.size)
    spread = set(np.linspace(0, count - 1, _STILLS).round().tolist())
    votes: Counter[Shape] = Counter()
    stills: dict[int, tuple[Frame, Proxies]] = {}
    best: dict[str, _BestView] = {}
    for index, (frame, proxies) in enumerate(frames_and_proxies(blockout, backdrop)):
        counter.add(proxies.blobs)
        if watch:
            watch(proxies)
        if index % math.ceil(count / _SHAPE_FRAMES) == 0:
            votes += shape_votes(frame, proxies)
        if index in spread:
            stills[index] = frame, proxies
        for blob in proxies.blobs:
            if blob.color not in best or blob.area > best[blob.color].area:
                best[blob.color] = _BestView(blob.area, index, (frame, proxies))
        progress.update("Inspecting the blockout", index + 1, count)

    uses = [_colour_use(counter, column) for column in range(len(COLOURS))]
    colours = [use for use in uses if use]
    for use in colours:
        in_a_still = (use.counts + use.held)[list(stills)].any()
        if use.color in best and not in_a_still:
            view = best[use.color]
            stills[view.number] = view.still
    shape = votes.most_common(1)[0][0] if votes else None
    share = votes[shape] / votes.total() if shape else 0.0
    shrunk = min(blockout.size) < min(_SMALL_CANVAS, min(blockout.source.size) / 2)
    is_blockout = shrunk or bool(
        np.median([_is_blockout(frame) for frame, _ in stills.values()]) >= 0.5
    )
    stills = dict(sorted(stills.items()))
    return Inspection(
        blockout.size, shrunk, count, colours, shape, share, backdrop, is_blockout, stills
    )


def _colour_use(counter: ProxyCounter, column: int) -> ColourUse | None:
    """How the colour COLOURS[column] shows, or None if it never does."""
    counts = counter.counts[:, column]
    held = counter.weapons[:, column] > 0
    if not counts.any() and not held.any():
        return None
    sure = counts - counter.doubtful[:, column]
    # Blobs that lie like the halves of one are two where an occluder hardly ever showed between such blobs.
    doubtful_frames = np.count_nonzero(counts > sure)
    if doubtful_frames > max(2 * _STEADY, 2 * counter.cut[column]) or len(counts) <= 2 * _STEADY:
        sure = counts
    frames_needed = min(_STEADY, math.ceil(len(sure) / 2))
    most = int(np.sort(sure)[-frames_needed])
    if not held.any():
        most = max(most, 1)
    hue = math.degrees(cmath.phase(counter.hues[column])) % 360
    color = cast(Color, COLOURS[column])
    return ColourUse(color, hue, counts.clip(max=most), held, most, color in counter.capped)


def _is_blockout(frame: Frame) -> bool:
    """Whether a frame looks like a grey blockout.

    Footage has muted colours whose hue changes from pixel to pixel. A semantic map has next to no grey.
    """
    picture = Image.fromarray(frame)
    small = picture.resize(sample_size(Size(*picture.size)), reducing_gap=2)
    hue, chroma = hue_and_chroma(np.asarray(small))
    changing = ndimage.minimum_filter(ndimage.morphological_gradient(hue, (3, 3)), 3) > 2
    textured = changing & (chroma > TINTED / 2) & (ndimage.maximum_filter(chroma, 5) < VIVID)
    return bool(textured.mean() < 0.2 and (chroma <= TINTED).mean() > 0.1)
