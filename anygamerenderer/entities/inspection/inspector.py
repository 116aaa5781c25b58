"""The inspector: what a blockout holds, read from every frame, and the spec to start from."""

import cmath
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from ...progress import Progress
from ...prompt.lint import UNFILLED
from ...prompt.spec import SPEC_VERSION, Color, Shape
from ...video.blockout import Blockout
from ...video.canvas import Frame, Size
from ...video.proxy_map import COLOURS, hue_and_chroma
from ..proxies.backdrop import TINTED, VIVID, Backdrop, find_backdrop, sample_size
from ..proxies.blobs import Proxies, frames_and_proxies
from .counting import ProxyCounter
from .shapes import shape_votes

Watch = Callable[[Proxies], None]

_STEADY = 3  # frames for which a count must hold
_SMALL_CANVAS = 256  # pixels on the short side
_SHAPE_FRAMES = 24
_STILLS = 8


@dataclass(frozen=True)
class ColourUse:
    color: Color
    hue: float
    counts: NDArray[np.int16]
    """In each frame, less a first-person weapon."""
    held: NDArray[np.bool_]
    """In each frame, whether a first-person weapon has this colour."""
    most: int
    """At once."""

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
        number = (
            [f"up to {self.most} at once" if self.many else "one at a time"] if self.most else []
        )
        return ", and ".join(number + ["a first-person weapon"] * self.weapon)


@dataclass(frozen=True)
class Inspection:
    size: Size
    shrunk: bool
    """Whether the canvas is so much smaller than the recording that proxies may have merged or gone."""
    frame_count: int
    colours: list[ColourUse]
    shape: Shape | None
    shape_share: float
    """Of the outlines that showed a shape, those that showed this one."""
    backdrop: Backdrop
    is_blockout: bool
    """Whether all but its proxies and its backdrop is grey."""
    stills: dict[int, tuple[Frame, Proxies]]
    """By frame: some spread evenly, and one more for a colour that those would miss."""

    @property
    def notices(self) -> list[str]:
        """How the clip differs from those that the LoRA learned from."""
        parts = " and ".join(
            f"{'' if place == 'walls' else 'a '}{colour} {place}"
            for colour, place in self.backdrop.parts
        )
        parts = parts.replace("a orange", "an orange")
        if not self.is_blockout:
            return [
                "The clip is not a grey blockout, so some of the colours found may be scenery"
                + (f" (left out: {parts}). " if parts else ". ")
                + "It can be rendered, although the LoRA learned from pale grey geometry."
            ]
        return (
            [
                f"The clip has {parts}, left out as background. The LoRA learned from a pale grey one."
            ]
            if parts
            else []
        )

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


def inspect_blockout(
    blockout: Blockout, progress: Progress, watch: Watch | None = None
) -> Inspection:
    """It holds a few frames at a time, however long the clip is. `watch` is given each frame's proxies."""
    # Most clips are grey throughout, and need no pass of their own to learn a backdrop.
    if watch is None and not Backdrop.learn(blockout.part(0, 1).frames()).parts:
        inspection = _read(blockout, Backdrop(), progress, None)
        if not Backdrop.learn(frame for frame, _ in inspection.stills.values()).parts:
            return inspection
    return _read(blockout, find_backdrop(blockout, progress), progress, watch)


def _read(
    blockout: Blockout, backdrop: Backdrop, progress: Progress, watch: Watch | None
) -> Inspection:
    count = blockout.frame_count
    census = ProxyCounter(count, *blockout.size)
    spread = set(np.linspace(0, count - 1, _STILLS).round().tolist())
    votes: Counter[Shape] = Counter()
    stills: dict[int, tuple[Frame, Proxies]] = {}
    best: dict[str, tuple[int, int, Frame, Proxies]] = {}
    for index, (frame, proxies) in enumerate(frames_and_proxies(blockout, backdrop)):
        census.add(proxies.blobs)
        if watch:
            watch(proxies)
        if index % math.ceil(count / _SHAPE_FRAMES) == 0:
            votes += shape_votes(frame, proxies)
        if index in spread:
            stills[index] = frame, proxies
        for blob in proxies.blobs:
            if blob.color not in best or blob.area > best[blob.color][0]:
                best[blob.color] = blob.area, index, frame, proxies
        progress.update("Inspecting the blockout", index + 1, count)

    colours = [use for column in range(len(COLOURS)) if (use := _use(census, column))]
    for use in colours:
        if use.color in best and not (use.counts + use.held)[list(stills)].any():
            stills[best[use.color][1]] = best[use.color][2:]
    shape, share = next(
        ((shape, n / votes.total()) for shape, n in votes.most_common(1)), (None, 0.0)
    )
    shrunk = min(blockout.size) < min(_SMALL_CANVAS, min(blockout.source.size) / 2)
    is_blockout = shrunk or bool(
        np.median([_is_blockout(frame) for frame, _ in stills.values()]) >= 0.5
    )
    stills = dict(sorted(stills.items()))
    return Inspection(
        blockout.size, shrunk, count, colours, shape, share, backdrop, is_blockout, stills
    )


def _use(census: ProxyCounter, column: int) -> ColourUse | None:
    counts = census.counts[:, column]
    held = census.weapons[:, column] > 0
    if not counts.any() and not held.any():
        return None
    sure = counts - census.doubtful[:, column]
    # Blobs that lie like the halves of one are two where an occluder hardly ever showed between such blobs.
    if (
        np.count_nonzero(counts > sure) > max(2 * _STEADY, 2 * census.cut[column])
        or len(counts) <= 2 * _STEADY
    ):
        sure = counts
    steady = int(np.sort(sure)[-min(_STEADY, math.ceil(len(sure) / 2))])
    most = max(steady, int(counts.any() and not held.any()))
    hue = math.degrees(cmath.phase(census.hues[column])) % 360
    return ColourUse(cast(Color, COLOURS[column]), hue, counts.clip(max=most), held, most)


def _is_blockout(frame: Frame) -> bool:
    """Footage has muted colours whose hue changes from pixel to pixel. A semantic map has next to no grey."""
    small = Image.fromarray(frame).resize(sample_size(Size(*frame.shape[1::-1])), reducing_gap=2)
    hue, chroma = hue_and_chroma(np.asarray(small))
    changing = ndimage.minimum_filter(ndimage.morphological_gradient(hue, (3, 3)), 3) > 2
    textured = changing & (chroma > TINTED / 2) & (ndimage.maximum_filter(chroma, 5) < VIVID)
    return bool(textured.mean() < 0.2 and (chroma <= TINTED).mean() > 0.1)
