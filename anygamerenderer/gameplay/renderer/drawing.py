"""Draws solids as the LoRA expects a blockout: shaded pale grey geometry, flat proxies, true occlusion.

It is a scanline renderer in torch, so it needs no display and runs on any device: solids become outlines, those
cross the rows, what may be seen of them becomes spans, and the nearest spans are painted.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch

from ...video.canvas import Frame, Size
from .look import backdrop, ground_nearness
from .outlines import outlines
from .paint import at_centres, paint
from .screen import COLUMNS, ROWS, Screen
from .solids import Camera, Solid, SolidTable, axes
from .spans import crossings, spans_of, without_hidden
from .truth import Drawing
from .visibility import nearest

_CPU_BAND = 2**18
_GPU_BAND = 2**21  # pixels drawn at once: on a CPU, as many as stay in its cache
_SOLID_ROWS = (
    2**16
)  # pixel rows, summed over the solids of a band: it bounds the memory of a crowded view
_BIAS = 3e-5  # where surfaces coincide, the ground gives way to grey, grey to a proxy, and each shade to the next


def draw(solids: Iterable[Solid], camera: Camera, size: Size) -> Frame:
    return draw_table(SolidTable.of(solids), camera, size).pixels


def draw_table(
    solids: SolidTable,
    camera: Camera,
    size: Size,
    device: torch.device | str = "cpu",
    fog: float = math.inf,
) -> Drawing:
    """Grey geometry fades into the sky by `fog` metres."""
    screen = Screen.of(size, camera.fov, torch.device(device))
    reach = size.width / 2 / screen.focal, size.height / 2 / screen.focal
    shapes = outlines(
        solids,
        np.array(camera.position, float),
        axes(camera.yaw, camera.pitch),
        reach,
        screen.focal,
    )
    solids = shapes.solids
    # Each is looked up by solid + 1, which puts the backdrop first.
    colours, owners, tints, bias = (
        screen.tensor(np.concatenate([[first], rest]))
        for first, rest in (
            (0, solids.colour),
            (-1, solids.owner),
            (0, solids.tint),
            (
                1 - _BIAS,
                1 + _BIAS * np.where(solids.colour, 10 + solids.colour, 5 + 100 * solids.tint),
            ),
        )
    )
    right = screen.right(screen.count(size.width) * COLUMNS + COLUMNS // 2)
    bands = (
        1
        + int(np.ptp(shapes.heights.clip(-reach[1], reach[1]), axis=1).sum() * screen.focal)
        // _SOLID_ROWS
    )
    step = max(
        1,
        min(
            size.height // bands,
            (_CPU_BAND if screen.device.type == "cpu" else _GPU_BAND) // size.width,
        ),
    )
    pixels = []
    visible = []
    covered = [screen.count(0).view(0, 4)]
    for top in range(0, size.height, step):
        rows = range(top * ROWS, min(top + step, size.height) * ROWS)
        up = screen.up(screen.count(rows.start, rows.stop))
        crossed = list(crossings(shapes, screen, rows))
        covered += [
            at_centres(found, owners.index_select(0, found.solid + 1)) for _, found in crossed
        ]
        crossed = without_hidden(crossed, shapes, screen, rows)
        spans = spans_of(crossed, screen, rows, ground_nearness(camera, up), shapes.light)
        favour = bias.index_select(0, spans.solid + 1)
        spans = spans._replace(nearness=spans.nearness * favour, nearing=spans.nearing * favour)
        seen = nearest(spans, rows, screen.columns)
        seen = seen._replace(shade=seen.shade + tints.index_select(0, seen.solid + 1))
        behind = backdrop(camera, right, up[ROWS // 2 :: ROWS], screen.focal, fog)
        pixels.append(paint(seen, colours.index_select(0, seen.solid + 1), behind, top, fog))
        visible.append(at_centres(seen, owners.index_select(0, seen.solid + 1)))
    return Drawing(*(torch.cat(parts).cpu().numpy() for parts in (pixels, visible, covered)))
