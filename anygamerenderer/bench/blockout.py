"""How long a busy blockout takes to draw and write, beside the ray caster on the same frames."""

import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..gameplay.film import Film
from ..gameplay.renderer import raycast
from ..gameplay.renderer.drawing import draw_table
from ..gameplay.renderer.solids import Solid, SolidTable
from ..gameplay.world.builtin.builder import SceneBuilder, subject
from ..gameplay.world.scene import Scene
from ..geometry import FPS
from ..progress import Progress
from ..video.canvas import Size

ENTITIES = 50
BLOCKS = 200
_COLOURS = ("red", "yellow", "green", "blue", "magenta")


def busy_scene(frames: int) -> Scene:
    """All of it lies ahead of a camera that moves in over the crowd, and a third of the blocks are curved."""
    layout = SceneBuilder(0)
    for index in range(ENTITIES):
        layout.wander(
            _COLOURS[index % len(_COLOURS)], layout.between(-7, 7), layout.between(16, 50), 1.5
        )
    for index in range(BLOCKS):
        z = layout.between(18, 90)
        shape = ("box", "box", "cylinder", "box", "box", "sphere")[index % 6]
        at = math.copysign(layout.between(10, 4 + 0.55 * z), index % 4 - 1.5), 0, z
        layout.block(
            shape, at, [layout.between(1.5, most) for most in (5, 10, 5)], layout.between(0, 90)
        )
    return layout.scene(
        setting="a crowded square",
        subjects=[subject(color, "a villager", "strolling") for color in _COLOURS],
        seconds=frames / FPS,
        camera={"path": [[0, 0, 4, 0, -3, 6], [frames / FPS, 0, 3, 8, 3, 4]]},
    )


def bench_blockout(frames: int, size: Size, device: str, progress: Progress) -> dict[str, Any]:
    scene = busy_scene(frames)
    film = Film.of(scene, size)
    film.use_device(device, progress)
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        film.save(Path(folder, "blockout.mp4"), progress)
        clip = time.perf_counter() - began

    ours = 0.0
    plain = 0.0
    difference = 0.0
    samples = sorted({0, frames // 2, frames - 1})
    for done, index in enumerate(samples, 1):
        solids = [
            *(Solid(b.shape, b.at, b.size, b.yaw) for b in scene.blocks),
            *film.stage.proxies(index / FPS).values(),
        ]
        began = time.perf_counter()
        drawn = draw_table(
            SolidTable.of(solids), film.views[index].camera, size, film.device
        ).pixels
        middle = time.perf_counter()
        cast = raycast.draw(solids, film.views[index].camera, size)
        ours = ours + middle - began
        plain = plain + time.perf_counter() - middle
        difference += float(np.abs(drawn.astype(int) - cast).mean())
        progress.update("Casting rays", done, len(samples))
    return {
        "device": str(film.device),
        "threads": torch.get_num_threads(),
        "size": str(size),
        "frames": frames,
        "clip_seconds": clip,
        "frame_seconds": ours / len(samples),
        "raycast_frame_seconds": plain / len(samples),
        "mean_difference": difference / len(samples),
    }


def as_table(result: dict[str, Any]) -> str:
    ours = result["frame_seconds"]
    plain = result["raycast_frame_seconds"]
    return (
        f"{ENTITIES} entities and {BLOCKS} blocks at {result['size']}, on {result['device']} "
        f"({result['threads']} threads)\n"
        f"{result['frames']} frames, drawn and written  {result['clip_seconds']:.1f} s\n"
        f"A frame, drawn                 {1000 * ours:.0f} ms\n"
        f"A frame, ray cast on the CPU   {1000 * plain:.0f} ms ({plain / ours:.1f}x), "
        f"{result['mean_difference']:.2f} levels apart on average"
    )
