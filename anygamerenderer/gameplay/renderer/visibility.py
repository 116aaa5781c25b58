"""Which span is nearest, everywhere. The work grows with the number of edges in a row, and not with its pixels."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .screen import COLUMNS, spread
from .spans import ScanlineSpans

_MOST_PAIRS = 2**21  # pairs of a piece and a span over it that are compared at once
_LONGEST_PIECE = 128 * COLUMNS  # haze is taken as even along a piece
_SAME_DEPTH = 1e-5


def nearest(spans: ScanlineSpans, rows: range, columns: int) -> ScanlineSpans:
    """The parts of `spans` that are seen: in order, and covering every sample of `rows` once."""
    stride = columns + 1
    count = len(spans.row)
    row = torch.arange(len(rows), device=spans.row.device)
    column = torch.arange(0, columns, _LONGEST_PIECE, device=spans.row.device)
    regular_cuts = (row[:, None] * stride + column).ravel()
    offset = (spans.row - rows.start) * stride
    # Cut each row wherever a span starts or stops. Across a piece, the same spans then compete.
    ends, order = torch.cat([offset + spans.start, offset + spans.stop, regular_cuts]).sort()
    cuts, rank = ends.unique_consecutive(return_inverse=True)
    rank = torch.empty_like(rank).scatter_(0, order, rank)
    first = rank[:count]
    covered = rank[count : 2 * count] - rank[:count]
    if len(rows) > 1 and covered.sum() > _MOST_PAIRS:
        middle = rows.start + len(rows) // 2
        upper = spans.row < middle
        halves = (upper, range(rows.start, middle)), (~upper, range(middle, rows.stop))
        parts = [
            nearest(spans.take(chosen.nonzero()[:, 0]), half, columns) for chosen, half in halves
        ]
        return ScanlineSpans(*(torch.cat(part) for part in zip(*parts, strict=True)))

    span, piece = spread(first, covered)
    start = cuts[:-1] % stride
    winner, start = _settle(spans, span, piece, start, start + cuts.diff())
    order = ((spans.row.index_select(0, winner) - rows.start) * stride + start).argsort()
    winner, start = _joined(winner.index_select(0, order), start.index_select(0, order))
    seen = spans.take(winner)
    stop = (start.roll(-1) - 1) % columns + 1
    along = start - seen.start
    return seen._replace(
        start=start,
        stop=stop,
        nearness=seen.nearness + seen.nearing * along,
        shade=seen.shade + seen.shading * along,
    )


def _joined(winner: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    """Join the neighbouring pieces that the same span wins."""
    kept = ((winner != winner.roll(1)) | (start % _LONGEST_PIECE == 0)).nonzero()[:, 0]
    return winner.index_select(0, kept), start.index_select(0, kept)


def _settle(
    spans: ScanlineSpans, span: Tensor, piece: Tensor, start: Tensor, stop: Tensor
) -> tuple[Tensor, Tensor]:
    """The nearest `span` over each `piece`, with the piece's start.

    Nearness is linear, so a span that is nearest at both ends is nearest between them. Where the ends differ, two
    surfaces pass through each other: the piece is cut where they cross, and each half is tried again.
    """
    settled = []
    while len(start):
        last = stop - 1
        left, right = _nearest_at_ends(spans, span, piece, start, last)
        real = left >= 0  # the piece between two rows has no span
        disputed = (left != right).nonzero()[:, 0]
        one, other, low, high = (part[disputed] for part in (left, right, start, last))
        nearness = spans.nearness_at(one, low)
        lead = nearness - spans.nearness_at(other, low)
        lag = spans.nearness_at(other, high) - spans.nearness_at(one, high)
        crossing = (lag > _SAME_DEPTH * nearness.abs()) & (high > low)
        to_crossing = ((high - low) * lead / (lead + lag)).nan_to_num(0).long()
        cut = (low + to_crossing + 1).clamp(low + 1, high)[crossing]
        split = disputed[crossing]
        real[split] = False
        kept = real.nonzero()[:, 0]
        settled.append((left.index_select(0, kept), start.index_select(0, kept)))

        renumbered = torch.full_like(start, -1)
        renumbered[split] = torch.arange(len(split), device=split.device)
        piece = renumbered.index_select(0, piece)
        again = (piece >= 0).nonzero()[:, 0]
        span = span[again].repeat(2)
        piece = torch.cat([piece[again], piece[again] + len(split)])
        start = torch.cat([start[split], cut])
        stop = torch.cat([cut, stop[split]])
    winner, start = (torch.cat(part) for part in zip(*settled, strict=True))
    return winner, start


def _nearest_at_ends(
    spans: ScanlineSpans, span: Tensor, piece: Tensor, start: Tensor, last: Tensor
) -> Iterator[Tensor]:
    """The nearest span at the first sample of each piece, and then at its last.

    Floats that are not negative sort as their bits do, so one maximum gives the nearness and whose
    it is.
    """
    nearness = spans.nearness.index_select(0, span)
    nearing = spans.nearing.index_select(0, span)
    steps = start.float().index_select(0, piece).sub_(spans.start.float().index_select(0, span))
    keys = torch.stack([span.int(), span.int()], 1)
    for along in (steps, (last - start).float().index_select(0, piece)):
        keys[:, 1] = nearness.addcmul_(nearing, along).clamp_min(0).view(torch.int32)
        best = torch.full_like(start, -1)
        best.scatter_reduce_(0, piece, keys.view(torch.int64)[:, 0], "amax")
        yield best.view(torch.int32)[::2].long()
