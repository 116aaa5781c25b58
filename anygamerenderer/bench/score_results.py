"""A benchmark's table: each score's mean over the cases, with a bootstrap interval."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..entities.scoring.scorecard import Scorecard
from ..entities.scoring.scores import HIGHER_IS_BETTER, SCORES, Scores, overall, summed

BENCHMARK_VERSION = 1
RESAMPLES = 10_000
COLUMNS = (*SCORES, "overall")
FILES = ("scores.md", "scores.csv", "cases.csv", "scores.json")

Shares = dict[str, float | None]


class Estimate(NamedTuple):
    mean: float | None
    low: float | None
    high: float | None
    cases: int


def estimate(values: Iterable[float | None]) -> Estimate:
    """The middle 95% of the means of cases drawn with replacement. A case with no value is left out."""
    known = np.array([value for value in values if value is not None])
    if len(known) < 2:
        return Estimate(float(known[0]) if len(known) else None, None, None, len(known))
    random = np.random.default_rng(0)
    means = [random.choice(known, (100, len(known))).mean(1) for _ in range(RESAMPLES // 100)]
    low, high = np.percentile(means, [2.5, 97.5]).tolist()
    return Estimate(float(known.mean()), low, high, len(known))


class ScoreResults:
    def __init__(self, detector: str) -> None:
        self._detector = detector
        self._takes: dict[str, dict[str, list[Scores]]] = defaultdict(lambda: defaultdict(list))
        self._renders: list[dict[str, Any]] = []

    def add(self, run: str, case: str, render: str, card: Scorecard, exact: bool) -> None:
        """`exact` is whether the proxies' tracks were the drawn truth."""
        self._takes[run][case].append(card.scores)
        tracks = "truth" if exact else "pixels"
        self._renders.append(
            {"run": run, "case": case, "render": render, "tracks": tracks, "score": card.as_dict()}
        )

    def cases(self) -> dict[str, dict[str, Shares]]:
        """By run and case. A case's takes are pooled, since they are not independent."""

        def shares(scores: Scores) -> Shares:
            return {
                **{name: tally.share for name, tally in scores.items()},
                "overall": overall(scores),
            }

        return {
            run: {case: shares(summed(each)) for case, each in own.items()}
            for run, own in self._takes.items()
        }

    def alike(self) -> bool:
        """Whether there are two runs, and no score tells them apart."""
        first, *others = self.cases().values()
        return others == [first]

    def rows(self) -> dict[str, dict[str, Estimate]]:
        """A row for each run; for two, also the first less the second, case by case."""
        runs = self.cases()
        if len(runs) == 2:
            (one, first), (other, second) = runs.items()
            runs[f"{one} minus {other}"] = {
                case: _difference(first[case], second[case]) for case in first
            }
        return {
            run: {name: estimate(cases[case][name] for case in sorted(cases)) for name in COLUMNS}
            for run, cases in runs.items()
        }

    def files(self) -> dict[str, str]:
        rows = self.rows()
        heading = [
            "run",
            *(name + part for name in COLUMNS for part in ("", "_low", "_high", "_cases")),
        ]
        table = [
            [run, *(value for each in row.values() for value in each)] for run, row in rows.items()
        ]
        cases = [
            [run, case, *shares.values()]
            for run, own in self.cases().items()
            for case, shares in own.items()
        ]
        report = {
            "version": BENCHMARK_VERSION,
            "runs": {
                run: {name: each._asdict() for name, each in row.items()}
                for run, row in rows.items()
            },
            "renders": self._renders,
        }
        texts = (
            self._markdown(rows),
            _csv(heading, table),
            _csv(["run", "case", *COLUMNS], cases),
            json.dumps(report),
        )
        return dict(zip(FILES, texts, strict=True))

    def _markdown(self, rows: dict[str, dict[str, Estimate]]) -> str:
        count = len(next(iter(self._takes.values())))
        arrows = (
            f"`{name}` {'↑' if name in (*HIGHER_IS_BETTER, 'overall') else '↓'}" for name in COLUMNS
        )
        lines = [["Run", *arrows], ["---"] * (len(COLUMNS) + 1)]
        for run, row in rows.items():
            lines.append(
                [
                    _plain(run),
                    *(_cell(each, count, run not in self._takes) for each in row.values()),
                ]
            )
        exact = sum(render["tracks"] == "truth" for render in self._renders)
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + (
            f"\nPercent: the mean over {count} case{'s' * (count != 1)} (n, where fewer have that score), with its 95% "
            f"bootstrap interval.{' * The interval excludes 0.' * (len(rows) > 1)}\n"
            f"Detections are from {_plain(self._detector)}. Proxies are the drawn truth for {exact} of the renders, "
            f"and are tracked from pixels for {len(self._renders) - exact}.\n"
            "These definitions are this project's own, so the figures cannot be compared with the paper's.\n"
        )


def _difference(first: Shares, second: Shares) -> Shares:
    pairs = {name: (first[name], second[name]) for name in COLUMNS}
    return {
        name: None if one is None or other is None else one - other
        for name, (one, other) in pairs.items()
    }


def _cell(value: Estimate, cases: int, difference: bool) -> str:
    if value.mean is None:
        return "-"
    form = "+.1f" if difference else ".1f"
    text = f"{100 * value.mean:{form}}"
    if value.low is not None and value.high is not None:
        text += f" [{100 * value.low:{form}}, {100 * value.high:{form}}]"
        text += " *" * (difference and (value.low > 1e-9 or value.high < -1e-9))
    return text + f" n={value.cases}" * (value.cases < cases)


def _plain(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&])", r"\\\1", " ".join(text.split()))


def _csv(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows(
        [heading, *([round(v, 4) if isinstance(v, float) else v for v in row] for row in rows)]
    )
    return text.getvalue()
