"""One transformer block on the host's own layers, in chunks of rows, with queries from only some of the rows."""

import math
from collections.abc import Callable, Iterator
from typing import NoReturn, Protocol

from torch import Tensor

from ..errors import RenderError
from ..geometry import CHUNK_ROWS
from .kernels.dense import Kernel
from .layout import RowRanges

QKV = tuple[Tensor, Tensor, Tensor]

_CPU_CHUNK_ROWS = 512
"""A CPU gains by keeping a chunk in its cache, and by not asking the system for fresh pages for each."""


class BlockLayers(Protocol):
    """The two halves of a block that treat each row alone. `x` is [rows, width], and `rows` says which those are."""

    def project(self, x: Tensor, rows: slice) -> QKV:
        """Each [1, heads, rows, dim], normalised and rotated."""

    def finish(self, x: Tensor, attended: Tensor, rows: slice) -> None:
        """Add the projection of `attended` [rows, heads × dim], and then the MLP, to `x`."""


def run_block(
    layers: BlockLayers, x: Tensor, asking: RowRanges, attend: Kernel, chunk: int | None = None
) -> None:
    """Changes the rows of `x` that are `asking`. The others only give their keys and values."""
    chunk = chunk or (_CPU_CHUNK_ROWS if x.device.type == "cpu" else CHUNK_ROWS)
    attended = attend(*_project(layers, x, asking, chunk))[0]
    done = 0
    for rows in _chunks(asking, chunk):
        count = rows.stop - rows.start
        layers.finish(x[rows], attended[:, done : done + count].transpose(0, 1).flatten(1), rows)
        done += count


def _chunks(spans: RowRanges, most: int) -> Iterator[slice]:
    """As few as possible, because a layer whose weights are streamed fetches them for each."""
    for span in spans:
        parts = math.ceil(len(span) / most)
        for part in range(parts):
            yield slice(
                span.start + len(span) * part // parts, span.start + len(span) * (part + 1) // parts
            )


def _project(layers: BlockLayers, x: Tensor, asking: RowRanges, chunk: int) -> QKV:
    everything = (range(len(x)),)
    if asking == everything and len(x) <= chunk:
        return layers.project(x, slice(0, len(x)))
    whole: list[Tensor] = []
    for rows in _chunks(everything, chunk):
        parts = layers.project(x[rows], rows)
        _, heads, _, dim = parts[0].shape
        whole = whole or [
            parts[0].new_empty(1, heads, n, dim) for n in (sum(map(len, asking)), len(x), len(x))
        ]
        whole[1][:, :, rows], whole[2][:, :, rows] = parts[1:]
        done = 0
        for span in asking:
            start = max(span.start, rows.start)
            stop = min(span.stop, rows.stop)
            if start < stop:
                into = slice(done + start - span.start, done + stop - span.start)
                whole[0][:, :, into] = parts[0][:, :, start - rows.start : stop - rows.start]
            done += len(span)
        del parts  # before the next chunk's are made
    return whole[0], whole[1], whole[2]


class _ReachedError(Exception):
    pass


def inputs_of_attention(layer: Callable[[Kernel], object]) -> QKV:
    """Run a host's attention layer as far as its kernel, so that its own projections, norms and rotation are used."""
    seen: list[QKV] = []

    def stop(q: Tensor, k: Tensor, v: Tensor) -> NoReturn:
        seen.append((q, k, v))
        raise _ReachedError

    try:
        layer(stop)
    except _ReachedError:
        return seen.pop()
    raise RenderError("The model's attention layer called no kernel that we can replace.")
