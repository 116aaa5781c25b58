"""Linking each frame's boxes into tracks. Proxies and detections are linked alike, so they break alike."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..video.canvas import Size
from .boxes import Boxes, as_boxes, best_pairs, centres, sides

MIN_TRACK = 12
"""A track with a box in fewer frames is left out of every score."""
MAX_GAP = 8
"""Frames for which an entity may be out of sight and still be the same one."""
_NEAR, _FAR = 0.01, 0.06  # of the picture's longer side: how far beyond its own size a box may stray, and leap


@dataclass(frozen=True, eq=False)
class Track:
    label: str
    """A proxy's colour, or the phrase that a detection answered most often."""
    frames: NDArray[np.intp]
    """In order. Frames in which it is out of sight are missing, and are never filled in."""
    boxes: Boxes


class Linker:
    """Takes frames in order. The work for one depends only on the entities in sight."""

    def __init__(self, size: Size) -> None:
        self._side = max(size)
        self._sightings: list[list[tuple[int, Boxes, str]]] = []
        self._frame = 0
        # A row for each track that may still go on.
        self._numbers = np.zeros(0, np.intp)
        self._boxes, self._speeds, self._fullest = as_boxes([]), np.zeros((0, 2)), np.zeros((0, 2))

    def expected(self) -> tuple[Boxes, NDArray[np.intp], NDArray[np.intp]]:
        """For each such track: where it should be in the next frame, frames missed just before, and its length."""
        last = np.array([self._sightings[number][-1][0] for number in self._numbers], np.intp)
        lengths = np.array([len(self._sightings[number]) for number in self._numbers], np.intp)
        elapsed = self._frame - last
        return self._boxes + np.tile(self._speeds, 2) * elapsed[:, None], elapsed - 1, lengths

    def pairs(
        self, boxes: Boxes, labels: Sequence[str], leap: bool = True
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Which rows of `expected` go on as which of `boxes`."""
        expected, missed, _ = self.expected()
        known = np.array([self._sightings[number][-1][2] for number in self._numbers], str)
        weights = 0.9 ** missed[:, None] * np.where(known[:, None] == np.array(labels, str), 1, 0.8)
        rows, columns = best_pairs(weights * _closeness(expected, boxes, _NEAR * self._side))
        if not leap:
            return rows, columns
        # What is left may have leapt: a fast newcomer has no speed yet, a camera starts to turn at once, and what
        # has dwindled behind a pillar comes out on its other side, as tall as it was.
        lost, new = np.setdiff1d(np.arange(len(expected)), rows), np.setdiff1d(np.arange(len(boxes)), columns)
        alike = np.abs(np.log2(sides(expected[lost])[:, None] / sides(boxes[new]))) < 1
        dwindled = (2 * sides(expected[lost]) < self._fullest[lost])[:, None]
        possible = (alike.all(2) & (missed[lost, None] == 0)) | (dwindled & alike[..., ::-1]).any(2)
        leapt, landed = best_pairs(possible * _closeness(expected[lost], boxes[new], _FAR * self._side))
        return np.concatenate([rows, lost[leapt]]), np.concatenate([columns, new[landed]])

    def add(self, boxes: Boxes, labels: Sequence[str]) -> NDArray[np.intp]:
        """The next frame, whose every box must have an area. Gives each box's index in `tracks`."""
        _, missed, lengths = self.expected()
        rows, columns = self.pairs(boxes, labels)
        moved = (centres(boxes[columns]) - centres(self._boxes[rows])) / (missed[rows, None] + 1)
        self._speeds[rows] += np.where(lengths[rows, None] == 1, 1, 0.5) * (moved - self._speeds[rows])
        self._boxes[rows] = boxes[columns]
        self._fullest[rows] = np.maximum(sides(boxes[columns]), 0.97 * self._fullest[rows])
        for row, column in zip(rows, columns, strict=True):
            self._sightings[self._numbers[row]].append((self._frame, boxes[column], labels[column]))

        going_on = missed < MAX_GAP
        going_on[rows] = True
        new = np.setdiff1d(np.arange(len(boxes)), columns)
        numbers = np.empty(len(boxes), np.intp)
        numbers[columns], numbers[new] = self._numbers[rows], len(self._sightings) + np.arange(len(new))
        self._numbers = np.concatenate([self._numbers[going_on], numbers[new]])
        self._boxes = np.concatenate([self._boxes[going_on], boxes[new]])
        self._speeds = np.concatenate([self._speeds[going_on], np.zeros((len(new), 2))])
        self._fullest = np.concatenate([self._fullest[going_on], sides(boxes[new])])
        self._sightings += [[(self._frame, boxes[column], labels[column])] for column in new]
        self._frame += 1
        return numbers

    def tracks(self) -> list[Track]:
        """Of every length, in the order of their first frames."""
        columns = (zip(*sightings, strict=True) for sightings in self._sightings)
        return [
            Track(Counter(labels).most_common(1)[0][0], np.array(frames), as_boxes(boxes))
            for frames, boxes, labels in columns
        ]


def link(frames: Iterable[tuple[Boxes, Sequence[str]]], size: Size) -> list[Track]:
    linker = Linker(size)
    for boxes, labels in frames:
        linker.add(boxes, labels)
    return linker.tracks()


def long_enough(tracks: Iterable[Track]) -> list[Track]:
    return [track for track in tracks if len(track.frames) >= MIN_TRACK]


def by_frame(tracks: Sequence[Track], frame_count: int) -> list[list[tuple[int, int]]]:
    """For each frame, the tracks in it: each as its index in `tracks`, and the frame's index in that track."""
    present: list[list[tuple[int, int]]] = [[] for _ in range(frame_count)]
    for index, track in enumerate(tracks):
        for place, frame in enumerate(track.frames.tolist()):
            present[frame].append((index, place))
    return present


def _closeness(first: Boxes, second: Boxes, slack: float) -> NDArray[np.float64]:
    """[first, second]: 1 for the same box, and 0 for edges that are a box's own size plus `slack` away."""
    strays = []
    for axis in (0, 1):
        moved = sum(np.abs(np.subtract.outer(first[:, edge], second[:, edge])) for edge in (axis, axis + 2))
        strays.append(moved / (np.add.outer(sides(first)[:, axis], sides(second)[:, axis]) + 2 * slack))
    return (1 - np.hypot(*strays)).clip(0)
