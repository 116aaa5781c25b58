"""Measuring the tracker on drawn scenes, read back from H.264 as a user's recording is."""

import math
import random
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from ..entities.detection.detections import Detection, Detections
from ..entities.proxies.tracking import track_proxies
from ..entities.scoring.scorecard import score_tracks
from ..entities.scoring.scorer import as_recorded, track_detections
from ..entities.scoring.scores import summed
from ..entities.scoring.truth import Agreement, agreement
from ..entities.tracks import long_enough
from ..gameplay.world.scene import Scene
from ..geometry import FPS
from ..progress import Progress
from ..video.blockout import open_source
from ..video.canvas import Size
from .suite import draw_case


class Timing(NamedTuple):
    frames: int
    decoding: float
    tracking: float
    matching: float
    """Linking the detections, pairing them with the proxies, and scoring."""
    position_match: float


def tracker_agreement(scene: Scene, size: Size, scratch: Path, progress: Progress) -> Agreement:
    truth = draw_case(scene, path := scratch / "case.mp4", size, progress)
    return agreement(long_enough(track_proxies(as_recorded(open_source(path)), progress)), truth)


def crowd(proxies: int, frames: int) -> Scene:
    """Of one colour, which is the tracker's most work. All stay in sight, and their paths cross."""
    uniform = random.Random(0).uniform
    seconds = frames / FPS
    entities = []
    for _ in range(proxies):
        x = uniform(-26, 26)
        z = uniform(-13, 13)
        turn = uniform(0, math.tau)
        path = [
            (t, x + 2 * math.cos(turn + t), 0, z + 2 * math.sin(turn + t))
            for t in range(math.ceil(seconds) + 2)
        ]
        entities.append({"color": "red", "path": path, "smooth": True})
    return Scene.model_validate(
        {
            "setting": "a town square",
            "subjects": [{"color": "red", "desc": "a person"}],
            "seconds": seconds,
            "camera": {"at": (0, 85, 0), "pitch": 90, "fov": 40},
            "entities": entities,
        }
    )


def time_crowd(
    proxies: int, lengths: Sequence[int], size: Size, scratch: Path, progress: Progress
) -> list[Timing]:
    """The true boxes stand in for a detector's."""
    truth = draw_case(crowd(proxies, max(lengths)), path := scratch / "crowd.mp4", size, progress)
    detections: Detections = [[] for _ in range(truth.frames)]
    for entity in truth.entities:
        for frame, left, top, right, bottom in entity.sightings:
            detections[frame].append(Detection(left, top, right - left, bottom - top))
    whole = as_recorded(open_source(path))
    rows = []
    track_proxies(whole.part(0, 2), Progress())  # imports and colour tables
    for done, length in enumerate(lengths):
        progress.update("Timing", done, len(lengths))
        blockout = whole.part(0, length)
        began = perf_counter()
        for _ in blockout.frames():
            pass
        decoded = perf_counter()
        tracks = long_enough(track_proxies(blockout, Progress()))
        tracked = perf_counter()
        detected = long_enough(track_detections(detections[:length], size))
        groups, _proxies, _seen = score_tracks(
            tracks, [track.frames < 0 for track in tracks], detected, [], length
        )
        share = summed(group.scores for group in groups)["position_match"].share or 0
        rows.append(
            Timing(length, decoded - began, tracked - decoded, perf_counter() - tracked, share)
        )
    return rows
