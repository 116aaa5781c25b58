"""Following each proxy through a blockout, with no labels."""

from collections.abc import Sequence

from ..progress import Progress
from ..video.blockout import Blockout
from ..video.canvas import Size
from ..video.proxy_map import COLOURS
from .backdrop import find_backdrop
from .boxes import as_boxes
from .proxies import Blob, find_proxies
from .tracks import Track


def track_proxies(blockout: Blockout, progress: Progress) -> list[Track]:
    """Of every length, in the blockout's pixels, and in the order in which they appear."""
    backdrop = find_backdrop(blockout, progress)
    frames = []
    for frame in blockout.frames():
        frames.append(find_proxies(frame, backdrop).blobs)
        progress.update("Tracking the proxies", len(frames), blockout.frame_count)
    return track_blobs(frames, blockout.size)


def track_blobs(frames: Sequence[Sequence[Blob]], size: Size) -> list[Track]:
    from .tracks import link

    tracks = []
    for colour in COLOURS:
        own = [as_boxes([b.box for b in blobs if b.color == colour]) for blobs in frames]
        if any(map(len, own)):
            tracks += link(((boxes, [colour] * len(boxes)) for boxes in own), size)
    return sorted(tracks, key=lambda track: (track.frames[0], *track.boxes[0]))
