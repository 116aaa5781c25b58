"""Guarded sparse attention for one pass. Each head of each block is only as sparse as its own error allows.

The guard computes a few query rows densely too, and they show how far each head's sparse result is off.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..kernels.dense import Kernel
from ..kernels.trial import plain_attention
from ..layout import RowRanges
from ..record import StepRecord
from ..tuning import Tuning
from .plan import Backend, TilePlan, choose_tiles, pack
from .tiles import QueryTiles, Tiling

DENSEST = 0.6
"""Above this density, sparse attention saves too little to be worth its error."""
HEADS_AT_ONCE = 14
"""Packing copies q, k and v, so it takes a quarter of the model's heads at a time."""
SHARE = 0.005
"""The share of the query rows that the guard samples."""
FEWEST_ROWS = 64
_STRIDE = 7919
"""How far the sample moves from one call to the next."""
_FORECAST = slice(None, None, 4)
"""The part of the sample on which errors are forecast."""


class GuardSample:
    """The query rows that the guard checks: proxy rows, up to half of the sample, and others from all over.

    The two are judged apart, so that an error on a small entity cannot hide in the scenery's average.
    """

    def __init__(self, queries: QueryTiles, turn: int) -> None:
        count = max(FEWEST_ROWS, math.ceil(SHARE * len(queries.slots)))
        proxy = _spread(queries.proxy, count // 2, turn)
        self.places = torch.cat([proxy, _spread(queries.plain, count - len(proxy), turn)])
        self.slots = queries.slots[self.places]
        self._on_proxy = torch.arange(len(self.places), device=proxy.device) < len(proxy)

    def errors(self, got: Tensor, truth: Tensor, rows: slice = slice(None)) -> list[float]:
        """Each head's relative L2 error: the worse of the two groups'. `got` is [heads, `rows` of the sample, dim]."""
        truth = truth[:, rows].float()
        groups = torch.stack([self._on_proxy[rows], ~self._on_proxy[rows]], dim=1).float()
        wrong = (got.float() - truth).square().sum(-1) @ groups
        whole = truth.square().sum(-1) @ groups
        return (wrong / whole.clamp_min(1e-30)).sqrt().amax(1).tolist()


def _spread(places: Tensor, count: int, turn: int) -> Tensor:
    if count >= len(places):
        return places
    evenly = torch.arange(count, device=places.device) * len(places) // count
    return places[(evenly + turn * _STRIDE) % len(places)]


def ladder(density: float) -> list[float]:
    """The densities that a head climbs through before it goes dense."""
    return [density, *ladder(2 * density)] if 2 * density <= DENSEST else [density]


@dataclass(frozen=True)
class KernelSet:
    """The three kernels that one sparse call may use."""

    exact: Kernel
    """For the guard's rows, the caption and the sound."""
    dense: Kernel
    """For a head that has gone dense."""
    sparse: Backend


class SparseAttention:
    """Sparse attention over one tiling. It remembers the density that each head of each block needs."""

    def __init__(
        self,
        tiling: Tiling,
        askers: Sequence[RowRanges],
        tuning: Tuning,
        kernels: KernelSet,
        device: torch.device,
    ) -> None:
        """`askers` lists every set of query rows that a call will have. All that lasts on `device` is made here."""
        densities = ladder(tuning.density)
        self.queries = {rows: QueryTiles(tiling, rows, densities, device) for rows in askers}
        self.rows = tiling.rows.flatten().to(device)
        self.lengths = tiling.lengths.to(device)
        self.size = tiling.size
        self.kernels = kernels
        self.budget = tuning.error_budget
        self.top = len(densities)
        self.levels: dict[int, list[int]] = {}
        """For each block, each head's index among the densities. `top` is dense. A head's never falls."""
        self.rungs = self.levels  # its released name
        self._turn = 0

    def __call__(
        self, block: int, asking: RowRanges, record: StepRecord, q: Tensor, k: Tensor, v: Tensor
    ) -> Tensor:
        queries = self.queries[asking]
        known = block in self.levels
        levels = self.levels.setdefault(block, [0] * q.shape[1])
        self._turn += 1
        out = None
        sparse = [head for head, level in enumerate(levels) if level < self.top]
        if sparse:
            sample = GuardSample(queries, self._turn)
            call = _Call(self, queries, sample, levels, record, (q, k, v))
            out = call.run(sparse, forecast=not known)
            del call  # so that deleting `out` frees it
        dense = [head for head, level in enumerate(levels) if level == self.top]
        record.pairs += len(levels) * queries.pairs
        record.exact_pairs += len(dense) * queries.pairs
        if out is None or len(dense) == len(levels):
            del out
            return self.kernels.dense(q, k, v)
        # One head at a time, which copies nothing and is always the same shape.
        for head in dense:
            one = slice(head, head + 1)
            out[:, one] = self.kernels.dense(q[:, one], k[:, one], v[:, one])
        return out


class _Call:
    """One block's sparse attention: attempts at rising densities, until the guard accepts each head."""

    def __init__(
        self,
        attention: SparseAttention,
        queries: QueryTiles,
        sample: GuardSample,
        levels: list[int],
        record: StepRecord,
        qkv: tuple[Tensor, Tensor, Tensor],
    ) -> None:
        self._attention = attention
        self._queries = queries
        self._sample = sample
        self._levels = levels
        self._record = record
        self._qkv = qkv
        q, k, v = qkv
        dense = attention.kernels.exact(q[:, :, torch.cat([sample.places, queries.exact])], k, v)
        self._truth = dense[0, :, : len(sample.places)]
        self._exact = dense[:, :, len(sample.places) :]
        self._out = q.new_empty(q.shape)

    def run(self, heads: list[int], forecast: bool) -> Tensor:
        """The result in those of `heads` that stay sparse."""
        for start in range(0, len(heads), HEADS_AT_ONCE):
            rejected = self._attempt(heads[start : start + HEADS_AT_ONCE], forecast)
            while retried := [head for head in rejected if self._is_sparse(head)]:
                rejected = self._attempt(retried, forecast=True)
        return self._out.index_copy_(2, self._queries.exact, self._exact)

    def _is_sparse(self, head: int) -> bool:
        return self._levels[head] < self._attention.top

    def _attempt(self, heads: list[int], forecast: bool) -> list[int]:
        """Run `heads` at their present densities. Returns those that the guard rejects."""
        attention = self._attention
        queries = self._queries
        q, query_means = pack(self._qkv[0], heads, queries.places, queries.lengths, tail=False)
        k, key_means = pack(self._qkv[1], heads, attention.rows, attention.lengths, tail=True)
        v, _ = pack(self._qkv[2], heads, attention.rows, attention.lengths, tail=True)
        scores = query_means @ key_means.mT / q.shape[3] ** 0.5 + attention.lengths.log()

        def plan_at(levels: list[int]) -> TilePlan:
            keep = choose_tiles(scores, queries.forced, attention.lengths, queries.budgets[levels])
            return TilePlan(keep, attention.lengths, attention.size)

        if forecast:
            self._forecast(heads, (q, k, v), plan_at)
        staying = [index for index, head in enumerate(heads) if self._is_sparse(head)]
        if not staying:
            return []
        if len(staying) < len(heads):
            heads = [heads[index] for index in staying]
            scores = scores[staying]
            q = q[:, staying]
            k = k[:, staying]
            v = v[:, staying]
        plan = plan_at([self._levels[head] for head in heads])
        got = attention.kernels.sparse(q, k, v, plan)[0]
        errors = self._sample.errors(got[:, self._sample.slots], self._truth[heads])
        pairs = ((plan.keep * attention.lengths).sum(-1) * queries.lengths).sum(-1).tolist()
        rejected = []
        for index, head in enumerate(heads):
            if self._record.judge(errors[index], attention.budget):
                torch.index_select(got[index], 0, queries.slots, out=self._out[0, head])
                self._record.exact_pairs += pairs[index] + queries.exact_pairs
            else:
                self._levels[head] += 1
                rejected.append(head)
        return rejected

    def _forecast(
        self,
        heads: list[int],
        qkv: tuple[Tensor, Tensor, Tensor],
        plan_at: Callable[[list[int]], TilePlan],
    ) -> None:
        """Skip the densities that would be rejected, found on a few rows in plain torch for a hundredth of a run."""
        q, k, v = (x[0] for x in qkv)
        slots = self._sample.slots[_FORECAST]
        budget = self._attention.budget
        for level in range(self._attention.top):
            if here := [index for index, head in enumerate(heads) if self._levels[head] == level]:
                plan = plan_at([level] * len(heads))
                got = torch.stack(
                    [plain_attention(q[i, slots], k[i], v[i], plan.bias(i, slots)) for i in here]
                )
                errors = self._sample.errors(got, self._truth[[heads[i] for i in here]], _FORECAST)
                for index, error in zip(here, errors, strict=True):
                    if not error <= budget:
                        self._record.judge(error, budget)
                        self._levels[heads[index]] += 1
