"""Following each proxy through a blockout, with no labels.

One frame cannot always tell one proxy that a pillar cuts from two, and never tells two that touch from one. The frames
around it can.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...progress import Progress
from ...video.blockout import Blockout
from ...video.canvas import Frame, Size
from ...video.proxy_map import COLOURS
from ..boxes import Boxes, areas, as_boxes, overlaps, sides
from ..detection.detections import MAX_BOXES
from ..tracks import Linker, Track
from .backdrop import Backdrop, find_backdrop
from .blobs import find_proxies
from .pieces import pairs_to_join
from .runs import components

SETTLED = 4
"""Frames for which a proxy must have been seen before it is looked for within another's blob."""
INSIDE = 0.6
HIDDEN = 0.9
"""Shares of its expected box: within a blob, for it to be there; and within a larger proxy's, for it to be unseen."""
_TOUCH = 2  # pixels over which compression joins two proxies


class Piece(NamedTuple):
    """Connected pixels of one colour."""

    colour: str
    box: tuple[int, int, int, int]
    blob: int
    """Pieces that share it look, in this frame, like parts of one proxy."""


def track_proxies(blockout: Blockout, progress: Progress) -> list[Track]:
    """Of every length, in the blockout's pixels, and in the order in which they appear."""
    backdrop = find_backdrop(blockout, progress)
    frames = []
    for frame in blockout.frames():
        frames.append(pieces_in(frame, backdrop))
        if len(frames[-1]) > MAX_BOXES:
            raise InputError(
                f"{blockout.source.name}: frame {len(frames) - 1} has over {MAX_BOXES} patches of colour, too many to "
                "be proxies. Scores need a blockout: grey geometry, with a flat colour on each entity."
            )
        progress.update("Tracking the proxies", len(frames), blockout.frame_count)
    return track_pieces(frames, blockout.size)


def pieces_in(frame: Frame, backdrop: Backdrop) -> list[Piece]:
    parts = find_proxies(frame, backdrop, join=False).blobs
    blobs = np.arange(len(parts))
    if len(parts) > 1:
        boxes, area, colour = map(
            np.array, zip(*((p.box, p.area, COLOURS.index(p.color)) for p in parts), strict=True)
        )
        _, certain = pairs_to_join(frame, boxes, area, colour)
        blobs = components(len(parts), *certain)
    return [
        Piece(part.color, part.box, blob) for part, blob in zip(parts, blobs.tolist(), strict=True)
    ]


def track_pieces(frames: Sequence[Sequence[Piece]], size: Size) -> list[Track]:
    tracks = []
    for colour in {piece.colour for pieces in frames for piece in pieces}:
        boxes = _joined(
            [[piece for piece in pieces if piece.colour == colour] for pieces in frames], size
        )
        # Backwards first, for those that touch from the moment they appear.
        backwards, _ = _untangled(reversed(boxes), colour, size)
        _, linker = _untangled(reversed(backwards), colour, size)
        tracks += linker.tracks()
    return sorted(tracks, key=lambda track: (track.frames[0], *track.boxes[0], track.label))


def _joined(frames: Sequence[Sequence[Piece]], size: Size) -> list[Boxes]:
    """Two pieces are one proxy if they look so in at least half of the frames that show both."""
    boxes = [as_boxes([piece.box for piece in pieces]) for pieces in frames]
    if all(len({piece.blob for piece in pieces}) == len(pieces) for pieces in frames):
        return boxes
    linker = Linker(size)
    numbers = [linker.add(some, [""] * len(some)).tolist() for some in boxes]
    votes: Counter[tuple[int, int]] = Counter()
    for pieces, own in zip(frames, numbers, strict=True):
        blobs = defaultdict(list)
        for piece, number in zip(pieces, own, strict=True):
            blobs[piece.blob].append(number)
        votes.update(
            pair for members in blobs.values() for pair in combinations(sorted(members), 2)
        )
    tracks = linker.tracks()
    joins = defaultdict(list)
    for pair, count in votes.items():
        both = np.intersect1d(tracks[pair[0]].frames, tracks[pair[1]].frames, assume_unique=True)
        if 2 * count >= len(both):
            for frame in both.tolist():
                joins[frame].append([numbers[frame].index(number) for number in pair])
    for frame, pairs in joins.items():
        whole = components(len(boxes[frame]), *np.transpose(pairs))
        ordered = boxes[frame][whole.argsort()]
        starts = np.unique(np.sort(whole), return_index=True)[1]
        boxes[frame] = np.hstack(
            [
                np.minimum.reduceat(ordered[:, :2], starts),
                np.maximum.reduceat(ordered[:, 2:], starts),
            ]
        )
    return boxes


def _untangled(frames: Iterable[Boxes], colour: str, size: Size) -> tuple[list[Boxes], Linker]:
    """Where several tracks run into one blob, each gets its own part of it."""
    result = []
    linker = Linker(size)
    for boxes in frames:
        expected = linker.expected()
        live = linker.live
        rows, columns = linker.near_pairs(boxes, [colour] * len(boxes))
        lost = np.setdiff1d(
            np.flatnonzero((live["missed"] == 0) & (live["length"] >= SETTLED)), rows
        )
        if len(lost) and len(boxes):
            inside = overlaps(expected[lost], boxes) / areas(expected[lost])[:, None]
            hosts = np.where(inside.max(1) >= INSIDE, inside.argmax(1), -1)
            shared = np.unique(hosts[hosts >= 0])
            parts = [
                _parts(boxes[host], expected[np.r_[rows[columns == host], lost[hosts == host]]])
                for host in shared
            ]
            boxes = np.concatenate([np.delete(boxes, shared, 0), *parts])
        linker.add(boxes, [colour] * len(boxes))
        result.append(boxes)
    return result, linker


def _parts(blob: Boxes, expected: Boxes) -> Boxes:
    """The expected boxes keep their sizes, and slide until together they span the blob."""
    # Boxes that were not about to touch have been joined by an occluder's going: they are one proxy.
    reach = _TOUCH + np.tile(sides(expected), 2) / 8
    expected = expected[(overlaps(expected + reach * [-1, -1, 1, 1], expected) > 0).sum(1) > 1]
    if len(expected) < 2:
        return blob[None]
    whole = np.concatenate([expected[:, :2].min(0), expected[:, 2:].max(0)])
    size = sides(expected)
    room = sides(whole) - size
    place = np.divide(expected[:, :2] - whole[:2], room, out=np.zeros_like(room), where=room > 1e-6)
    size = np.where(room > 1e-6, np.minimum(size, sides(blob)), sides(blob))
    corner = blob[:2] + place * (sides(blob) - size)
    parts = np.hstack([corner, corner + size])
    order = np.argsort(-areas(parts), kind="stable")
    covered = np.tril(overlaps(parts[order], parts[order]), -1).max(1) / areas(parts[order])
    visible = parts[order[covered < HIDDEN]]
    return visible if len(visible) > 1 else blob[None]
