"""The doctor's report, and its form for a bug report."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

REPORT_VERSION = 1


@dataclass(frozen=True)
class Diagnosis:
    section: str
    subject: str
    text: str
    remedy: str | None = None
    """Only a problem has one."""


def as_json(findings: Sequence[Diagnosis]) -> dict[str, Any]:
    rows = [
        {key: value and _anonymous(value) for key, value in asdict(finding).items()}
        for finding in findings
    ]
    return {
        "version": REPORT_VERSION,
        "findings": rows,
        "problems": sum(bool(it.remedy) for it in findings),
    }


def as_text(findings: Sequence[Diagnosis]) -> str:
    """In a Markdown fence, so that it keeps its shape when it is pasted."""
    lines = ["```"]
    for section, group in groupby(findings, lambda finding: finding.section):
        lines.append(section)
        for finding in group:
            lines.append(
                f"  {'PROBLEM ' if finding.remedy else ''}{finding.subject}: {finding.text}"
            )
            lines += [f"    Remedy: {finding.remedy}"] if finding.remedy else []
        lines.append("")
    problems = as_json(findings)["problems"]
    return _anonymous(
        "\n".join(
            [*lines, f"{problems or 'No'} problem{'' if problems == 1 else 's'} found.", "```"]
        )
    )


def _anonymous(text: str) -> str:
    """The home folder has the user's name in it."""
    return text.replace(f"{Path.home()}{os.sep}", f"~{os.sep}")
