"""Pairing proxies with detections, frame by frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .boxes import as_boxes, best_pairs, ious
from .tracks import Track, by_frame

MATCH_IOU, POSITION_IOU = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Paired:
    """A track, and for each of its frames the track of the other side that it matches."""

    track: Track
    partners: NDArray[np.intp]
    """-1 for none."""
    ious: NDArray[np.float64]

    @property
    def matched(self) -> NDArray[np.bool_]:
        return self.partners >= 0


def match(proxies: Sequence[Track], detected: Sequence[Track], frame_count: int) -> tuple[list[Paired], list[Paired]]:
    """Boxes are paired one to one for the greatest total IoU, whatever their labels."""
    left, right = (
        [Paired(track, np.full(len(track.frames), -1), np.zeros(len(track.frames))) for track in tracks]
        for tracks in (proxies, detected)
    )
    for here, there in zip(by_frame(proxies, frame_count), by_frame(detected, frame_count), strict=True):
        overlap = ious(
            as_boxes([proxies[index].boxes[place] for index, place in here]),
            as_boxes([detected[index].boxes[place] for index, place in there]),
        ).round(9)  # so that scaling a box cannot move it across a threshold
        for row, column in zip(*best_pairs(overlap), strict=True):
            if (iou := overlap[row, column]) >= MATCH_IOU:
                (proxy, proxy_place), (seen, seen_place) = here[row], there[column]
                left[proxy].partners[proxy_place], left[proxy].ious[proxy_place] = seen, iou
                right[seen].partners[seen_place], right[seen].ious[seen_place] = proxy, iou
    return left, right
