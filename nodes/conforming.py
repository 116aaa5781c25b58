"""Conformed recordings, kept so that the editor, the caption's checks and a run share one reading of a clip."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from enum import IntEnum
from typing import TypeVar

from ..anygamerenderer.conform.automatic import Proposal
from ..anygamerenderer.conform.conformer import Conformed, Conformer
from ..anygamerenderer.conform.given_masks import GivenMasks
from ..anygamerenderer.conform.plan import DEFAULT_SAM2, ConformPlan, Segment, parse_plan
from ..anygamerenderer.conform.sam2 import Sam2
from ..anygamerenderer.errors import InputError
from ..anygamerenderer.progress import Progress
from ..anygamerenderer.video.blockout import Blockout
from .sam2 import lend_to_page, lend_to_run

_MOST_CLIPS = 4

Result = TypeVar("Result")


class Turn(IntEnum):
    """Who works with a conformer. Each gives way to those after it, and then starts again."""

    UNASKED = 0
    """The page by itself. It gets no model."""
    PAGE = 1
    RUN = 2


class _GiveWayError(Exception):
    pass


class _GivingWay(Progress):
    def __init__(self, must: Callable[[], bool]) -> None:
        self._must = must

    def update(self, phase: str, done: int, total: int) -> None:
        if self._must():
            raise _GiveWayError


class KeptConformer:
    """One recording's conformer, with its automatic plans and its last results. Use it only within `work`."""

    def __init__(self, recording: Blockout) -> None:
        self.conformer = Conformer(
            recording, os.environ.get("AGR_SAM2") or DEFAULT_SAM2, self._lend
        )
        self.found = Proposal(ConformPlan())
        """The automatic plan that was last asked for. The editor shows its numbers and its doubts."""
        self._proposals: dict[Hashable, Proposal] = {}
        self._last: Conformed | None = None
        self._glimpsed: tuple[int, Conformed] | None = None
        self._lock = threading.Lock()
        self._turn = Turn.UNASKED
        self._wanted: list[Turn] = []

    def work(
        self, turn: Turn, task: Callable[[Progress], Result], progress: Progress | None = None
    ) -> Result:
        """Do a task while no other thread does one. A run gives its `progress`, by which it can be cancelled."""

        def must_give_way() -> bool:
            return max(self._wanted) > turn

        progress = progress or _GivingWay(must_give_way)
        self._wanted.append(turn)
        try:
            while True:
                with suppress(_GiveWayError):
                    if not must_give_way() and self._lock.acquire(blocking=False):
                        try:
                            self._turn = turn
                            return task(progress)
                        finally:
                            self._lock.release()
                    progress.update("Waiting for the editor", 0, 1)
                time.sleep(0.02)
        finally:
            self._wanted.remove(turn)

    def _lend(self, name: str) -> AbstractContextManager[Sam2]:
        if self._turn is Turn.UNASKED:
            raise InputError(
                "SAM 2 follows the entities through the clip when you run, or fill from the clip."
            )
        return lend_to_run(name) if self._turn is Turn.RUN else lend_to_page(name)

    def propose(
        self, progress: Progress, masked: Sequence[str], segment: Segment = "auto"
    ) -> Proposal:
        """The automatic plan. Any `masked` colours are its only classes."""
        if (key := (segment, *masked)) not in self._proposals:
            given = ConformPlan(proxies=[ConformPlan().proxy_or_new(it, "mask") for it in masked])
            self._proposals[key] = self.conformer.propose(progress, given, segment)
        self.found = self._proposals[key]
        return self.found

    def plan(self, text: str, progress: Progress, masked: Sequence[str] = ()) -> ConformPlan:
        """The plan in `text` as it holds for this span, or the automatic one if that is blank."""
        if text.strip():
            return self.conformer.fit(parse_plan(text, warn=progress.warn), progress)
        return self.propose(progress, masked).plan

    def conform(self, text: str, masks: Mapping[str, GivenMasks], progress: Progress) -> Conformed:
        """The result of the plan in `text`, with its doubts. One that is made from `masks` is not kept."""
        plan = self.plan(text, progress, [*masks])
        doubts = () if text.strip() else self.found.doubts
        if masks:
            return self.conformer.apply(plan, progress, masks, doubts)
        return self.result(plan, progress).with_doubts(doubts)

    def result(self, plan: ConformPlan, progress: Progress) -> Conformed:
        if not (self._last and self._last.plan == plan):
            self._last = self.conformer.apply(plan, progress)
        return self._last

    def shown(self, plan: ConformPlan, number: int) -> Conformed:
        """A result that holds for one frame: the whole clip's, if that is known."""
        if self._last and self._last.plan == plan:
            return self._last
        if not (self._glimpsed and (self._glimpsed[0], self._glimpsed[1].plan) == (number, plan)):
            self._glimpsed = number, self.conformer.glimpse(plan, number)
        return self._glimpsed[1]


_kept: OrderedDict[Hashable, KeptConformer] = OrderedDict()
_lock = threading.Lock()  # the page's requests and the queue run in different threads


def conformer_for(identity: Hashable, recording: Callable[[], Blockout]) -> KeptConformer:
    """The conformer of the recording with that identity. Those that have been unused the longest are dropped."""
    with _lock:
        if identity not in _kept:
            _kept[identity] = KeptConformer(recording())
        _kept.move_to_end(identity)
        while len(_kept) > _MOST_CLIPS:
            _kept.popitem(last=False)
        return _kept[identity]
