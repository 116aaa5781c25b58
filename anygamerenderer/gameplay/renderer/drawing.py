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
from .outlines import Outlines, outlines
from .paint import at_centres, paint
from .screen import COLUMNS, ROWS, Screen
from .solids import Camera, Solid, SolidTable, axes
from .spans import crossings, spans_of, without_hidden
from .truth import Drawing
from .visibility import nearest

# The most pixels that are drawn at once. On a CPU, it is as many as stay in its cache.
_CPU_BAND = 2**18
_GPU_BAND = 2**21
# The most pixel rows in a band, summed over its solids. It bounds the memory of a crowded view.
_SOLID_ROWS = 2**16
# Where surfaces coincide, the ground gives way to grey, grey to a proxy, and each shade to the next.
_BIAS = 3e-5


def draw(solids: Iterable[Solid], camera: Camera, size: Size) -> Frame:
    return draw_table(SolidTable.of(solids), camera, size).pixels


def draw_table(
    solids: SolidTable,
    camera: Camera,
    size: Size,
    device: torch.device | str = "cpu",
    fog: float = math.inf,
) -> Drawing:
    """Draw a table of solids, and find where each is seen. Grey fades into the sky by `fog` metres."""
    screen = Screen.of(size, camera.fov, torch.device(device))
    reach = size.width / 2 / screen.focal, size.height / 2 / screen.focal
    eye = np.array(camera.position, float)
    shapes = outlines(solids, eye, axes(camera.yaw, camera.pitch), reach, screen.focal)
    solids = shapes.solids
    # Each is looked up by solid + 1, which puts the backdrop first.
    colours = screen.tensor(np.append(0, solids.colour))
    owners = screen.tensor(np.append(-1, solids.owner))
    tints = screen.tensor(np.append(0, solids.tint))
    priority = np.where(solids.colour, 10 + solids.colour, 5 + 100 * solids.tint)
    bias = screen.tensor(1 + _BIAS * np.append(-1, priority))
    right = screen.right(screen.count(size.width) * COLUMNS + COLUMNS // 2)
    step = _band_height(shapes, screen)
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


def _band_height(shapes: Outlines, screen: Screen) -> int:
    """How many rows of pixels are drawn at once."""
    width, height = screen.size
    top_edge = height / 2 / screen.focal
    heights_in_view = np.ptp(shapes.heights.clip(-top_edge, top_edge), axis=1)
    bands = 1 + int(heights_in_view.sum() * screen.focal) // _SOLID_ROWS
    most_pixels = _CPU_BAND if screen.device.type == "cpu" else _GPU_BAND
    return max(1, min(height // bands, most_pixels // width))
