"""Which span is nearest, everywhere. The work grows with the number of edges in a row, and not with its pixels."""

import torch
from torch import Tensor

from .screen import COLUMNS, spread
from .spans import Spans

_MOST_PAIRS = 2**21  # of a piece and a span over it, at once
_LONGEST = 128 * COLUMNS  # haze is taken as even along a piece
_SAME_DEPTH = 1e-5


def nearest(spans: Spans, rows: range, columns: int) -> Spans:
    """The parts of `spans` that are seen: in order, and covering every sample of `rows` once."""
    stride, count = columns + 1, len(spans.row)
    row, column = (torch.arange(*run, device=spans.row.device) for run in ((len(rows),), (0, columns, _LONGEST)))
    offset = (spans.row - rows.start) * stride
    # Cut each row wherever a span starts or stops. Across a piece, the same spans then compete.
    ends, order = torch.cat(
        [offset + spans.start, offset + spans.stop, (row[:, None] * stride + column).ravel()]
    ).sort()
    cuts, rank = ends.unique_consecutive(return_inverse=True)
    rank = torch.empty_like(rank).scatter_(0, order, rank)
    first, covered = rank[:count], rank[count : 2 * count] - rank[:count]
    if len(rows) > 1 and covered.sum() > _MOST_PAIRS:
        middle = rows.start + len(rows) // 2
        upper = spans.row < middle
        halves = (upper, range(rows.start, middle)), (~upper, range(middle, rows.stop))
        parts = [nearest(spans.take(chosen.nonzero()[:, 0]), half, columns) for chosen, half in halves]
        return Spans(*(torch.cat(part) for part in zip(*parts, strict=True)))

    span, piece = spread(first, covered)
    start = cuts[:-1] % stride
    winner, start, stop = _settle(spans, span, piece, start, start + cuts.diff())
    order = ((spans.row.index_select(0, winner) - rows.start) * stride + start).argsort()
    winner, start, stop = (part.index_select(0, order) for part in (winner, start, stop))
    seen = spans.take(winner)
    along = start - seen.start
    return seen._replace(
        start=start, stop=stop, nearness=seen.nearness + seen.nearing * along, shade=seen.shade + seen.shading * along
    )


def _settle(spans: Spans, span: Tensor, piece: Tensor, start: Tensor, stop: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The nearest `span` over each `piece`, with the piece's start and stop.

    Nearness is linear, so a span that is nearest at both ends is nearest between them. Where the ends differ, two
    surfaces pass through each other: the piece is cut where they cross, and each half is tried again.
    """
    settled = []
    while len(start):
        last = stop - 1
        left, right = (_nearest_at(spans, span, piece, column) for column in (start, last))
        real = left >= 0  # the piece between two rows has no span
        doubt = (left != right).nonzero()[:, 0]
        one, other, low, high = (part[doubt] for part in (left, right, start, last))
        nearness = spans.nearness_at(one, low)
        lead = nearness - spans.nearness_at(other, low)
        lag = spans.nearness_at(other, high) - spans.nearness_at(one, high)
        crossing = (lag > _SAME_DEPTH * nearness.abs()) & (high > low)
        cut = (low + ((high - low) * lead / (lead + lag)).nan_to_num(0).long() + 1).clamp(low + 1, high)[crossing]
        split = doubt[crossing]
        real[split] = False
        kept = real.nonzero()[:, 0]
        settled.append([part.index_select(0, kept) for part in (left, start, stop)])

        renumbered = torch.full_like(start, -1)
        renumbered[split] = torch.arange(len(split), device=split.device)
        piece = renumbered.index_select(0, piece)
        again = (piece >= 0).nonzero()[:, 0]
        span, piece = span[again].repeat(2), torch.cat([piece[again], piece[again] + len(split)])
        start, stop = torch.cat([start[split], cut]), torch.cat([cut, stop[split]])
    winner, start, stop = (torch.cat(part) for part in zip(*settled, strict=True))
    return winner, start, stop


def _nearest_at(spans: Spans, span: Tensor, piece: Tensor, column: Tensor) -> Tensor:
    """Floats that are not negative sort as their bits do, so one maximum gives the nearness and whose it is."""
    nearness = spans.nearness_at(span, column.index_select(0, piece)).clamp_min_(0)
    keys = (nearness.view(torch.int32).long() << 32).add_(span)
    best = torch.full_like(column, -1).scatter_reduce_(0, piece, keys, "amax")
    return torch.where(best < 0, -1, best & 0xFFFFFFFF)
