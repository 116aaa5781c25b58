"""One finding of the doctor, and the report's two forms. `cli/doctor.py` lists the checks that are run."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

REPORT_VERSION = 1


@dataclass(frozen=True)
class Diagnosis:
    """One line of the report."""

    section: str
    subject: str
    text: str
    remedy: str | None = None
    """What to do about it. Only a problem has a remedy."""


def as_json(findings: Sequence[Diagnosis]) -> dict[str, Any]:
    """Make the report that `--json` prints."""
    rows = []
    for finding in findings:
        rows.append({key: text and _hide_home(text) for key, text in asdict(finding).items()})
    return {"version": REPORT_VERSION, "findings": rows, "problems": _count_problems(findings)}


def as_text(findings: Sequence[Diagnosis]) -> str:
    """Make the report in a Markdown fence, so that it keeps its shape when it is pasted."""
    lines = ["```"]
    for section, group in groupby(findings, lambda finding: finding.section):
        lines.append(section)
        for finding in group:
            if finding.remedy:
                lines.append(f"  PROBLEM {finding.subject}: {finding.text}")
                lines.append(f"    Remedy: {finding.remedy}")
            else:
                lines.append(f"  {finding.subject}: {finding.text}")
        lines.append("")
    problems = _count_problems(findings)
    noun = "problem" if problems == 1 else "problems"
    lines += [f"{problems or 'No'} {noun} found.", "```"]
    return _hide_home("\n".join(lines))


def _count_problems(findings: Sequence[Diagnosis]) -> int:
    return sum(bool(finding.remedy) for finding in findings)


def _hide_home(text: str) -> str:
    """Write `~` for the home folder, which has the user's name in it."""
    return text.replace(f"{Path.home()}{os.sep}", f"~{os.sep}")
