"""Making bodies from masks, and storing them. A body is one entity's region, with its seams and holes filled."""

import pickle
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from ..errors import RenderError
from ..vision.boxes import as_boxes, box_of, enclosing, overlaps, window_of
from ..vision.regions import TOUCHING, Mask, Region, regions_of

_FRAGMENT = 0.25  # of a neighbour's area: anything smaller, across a seam, is a part of it
_FEWEST_PIXELS = 5
_SEAM = 0.06  # of a body's side: half the width of an outline or a gap in its paint


def padded(mask: Mask, margin: int) -> Mask:
    """A mask with an empty margin. On small masks, `np.pad` would take longer than all the other work."""
    result = np.zeros((mask.shape[0] + 2 * margin, mask.shape[1] + 2 * margin), bool)
    result[margin:-margin, margin:-margin] = mask
    return result


def grown(mask: Mask, reach: int) -> Mask:
    """A mask dilated by a square. Shifts that double are much quicker than scipy's filter."""
    for _ in range(2):
        mask = mask.T.copy()  # whole rows shift quickest
        done = 0
        while done < reach:
            step = min(done + 1, reach - done)
            before = mask.copy()
            mask[step:] |= before[:-step]
            mask[:-step] |= before[step:]
            done += step
    return mask


def bodies_in(mask: Mask, group: int, left: int = 0, top: int = 0) -> Iterator[Region]:
    """The separate things in a mask with its corner at `left` and `top`, with seams closed and holes filled."""
    labels, count = ndimage.label(mask, TOUCHING)
    areas = np.bincount(labels[mask], minlength=count + 1)
    boxes = [box_of(window) for window in ndimage.find_objects(labels)]
    taken = areas < _FEWEST_PIXELS
    for label in np.argsort(-areas[1:], kind="stable") + 1:
        if taken[label]:
            continue
        seam = max(1, round(_SEAM * np.sqrt(areas[label])))
        parts = [label]
        is_small = ~taken & (areas < _FRAGMENT * areas[label])
        if is_small.any():
            near = labels[window_of(boxes[label - 1], 2 * seam + 1)]
            beside = near[grown(near == label, 2 * seam)]
            parts += np.unique(beside[is_small[beside]]).tolist()
        taken[parts] = True
        rows, columns = window_of(enclosing(boxes[part - 1] for part in parts))
        own = np.any([labels[rows, columns] == part for part in parts], axis=0)
        body = Region(left + columns.start, top + rows.start, _made_whole(own, seam))
        if len(parts) > 1:  # a fragment that no closed seam connects would be a speck
            pieces = regions_of(ndimage.label(body.mask, TOUCHING)[0], body.left, body.top)
            body = max(pieces, key=lambda piece: piece.area)
        yield replace(body, group=group)


def joined(bodies: Sequence[Region]) -> list[Region]:
    """One class's bodies, with those joined that overlap."""
    boxes = as_boxes([body.box for body in bodies])
    pairs = np.argwhere(np.triu(overlaps(boxes, boxes), 1) > 0).tolist()
    sets = DisjointSet(range(len(bodies)))
    for one, other in pairs:
        if bodies[one].shared(bodies[other]):
            sets.merge(one, other)
    return [_union([bodies[index] for index in sorted(each)]) for each in sets.subsets()]


def _union(parts: Sequence[Region]) -> Region:
    if len(parts) == 1:
        return parts[0]
    box = enclosing(part.box for part in parts)
    whole = _made_whole(np.any([part.mask_in(box) for part in parts], axis=0), 1)
    return replace(max(parts, key=lambda it: it.likeness), left=box[0], top=box[1], mask=whole)


def _made_whole(mask: Mask, seam: int) -> Mask:
    margin = seam + 1
    outside = ndimage.label(grown(~grown(padded(mask, margin), seam), seam))[0] == 1
    return ~outside[margin:-margin, margin:-margin]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RenderError(
            f"Conform's masks could not be written to the temporary folder ({error.strerror}). "
            "Make room there, or set TMPDIR to another folder."
        ) from error


def _discard(file: IO[bytes]) -> None:
    # Closing tries again to write what a full disk refused.
    with suppress(OSError):
        file.close()


class BodyFile:
    """Each frame's bodies, in a temporary file that goes with this object. Several threads may read it."""

    def __init__(self) -> None:
        with _writing():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self._places: dict[int, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __setitem__(self, frame: int, bodies: Sequence[Region]) -> None:
        data = zlib.compress(pickle.dumps(bodies), 1)
        with self._lock, _writing():
            self._places[frame] = self._file.seek(0, 2), len(data)
            self._file.write(data)
            self._file.flush()

    def __getitem__(self, frame: int) -> list[Region]:
        if frame not in self._places:
            return []
        start, length = self._places[frame]
        with self._lock:
            self._file.seek(start)
            data = self._file.read(length)
        return pickle.loads(zlib.decompress(data))
