"""Mistakes in a spec's wording.

Those that take the clip to see are found by `entities/inspection/spec_review.py`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ..errors import InputError
from ..progress import Progress
from .spec import ShotEntry, Spec
from .styles import Style, misspelt_style, spelt_out_style

UNFILLED = "TODO:"
"""How each phrase of a draft begins."""

_NEGATIVE = re.compile(
    r"(?<![\w-])(?:no(?![ -]man['’]?s|\.? ?\d)|not|never|none|nothing|nobody|neither|nor|without|cannot|"
    r"(?:free|devoid) of|\w+n['’]t)(?![\w-])",
    re.IGNORECASE,
)
_PROXY_WORD = re.compile(
    r"(?<![\w-])(?:(?:gr[ae]y-?)?box(?:es)?(?! (?:truck|van|lorry|car|kite|turtle))|"
    r"(?:cube|cuboid|cylinder|sphere|ellipsoid|capsule|wire-?frame|block-?out|placeholder)s?|prox(?:y|ies))(?![\w-])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Finding:
    """One mistake in a spec."""

    code: str
    field: str
    """Where it is, such as `subjects[0].desc`. It is empty if the finding is about the clip."""
    message: str
    certain: bool = True
    """Whether it is surely a mistake. Only such a finding stops a strict run."""
    is_note: bool = False
    """Whether it only says how the spec was understood, and is no warning."""

    def __str__(self) -> str:
        return f"{self.field} {self.message}".lstrip()


def lint_wording(spec: Spec, style: str, styles: Mapping[str, Style]) -> Iterator[Finding]:
    """Find the mistakes in a spec's phrases. `style` replaces the spec's, as in the caption."""
    for parent, part in spec.parts():
        own_style = (style.strip() if part is spec else "") or part.style or ""
        for finding in _lint_part(part, own_style, styles):
            yield replace(finding, field=parent + finding.field)


def _lint_part(
    part: Spec | ShotEntry, style: str, styles: Mapping[str, Style]
) -> Iterator[Finding]:
    phrases = {"setting": part.setting or ""}
    for index, subject in enumerate(part.subjects or ()):
        phrases[f"subjects[{index}].desc"] = subject.desc
        phrases[f"subjects[{index}].motion"] = subject.motion
    for field, phrase in (phrases | {"sound": part.sound or "", "style": style}).items():
        if re.match(r"\s*TODO\b", phrase):
            yield Finding(
                "unfilled", field, "is still the draft's placeholder. Write your own phrase."
            )
            continue
        if word := _NEGATIVE.search(phrase):
            advice = "The model tends to add whatever is named, so say only what is there."
            yield Finding("negative", field, f'says "{word[0]}". {advice}')
        if field.endswith(".desc") and (word := _PROXY_WORD.search(phrase)):
            advice = "The model may keep the proxy's look, so describe only what it becomes."
            yield Finding("proxy-word", field, f'says "{word[0]}". {advice}')
    if meant := misspelt_style(style, styles):
        message = f'"{style}" is no preset, so it is used as a phrase. Did you mean "{meant}"?'
        yield Finding("style", "style", message, certain=False)
    if preset := spelt_out_style(style, styles):
        message = (
            f'"{style}" selects the preset "{preset}", which also rewords the setting and the subjects. '
            f'To keep it as a phrase, write "the style of {style}".'
        )
        yield Finding("preset", "style", message, certain=False, is_note=True)


def report(findings: Iterable[Finding], strict: bool, progress: Progress, name: str) -> None:
    """Report findings as warnings, or with `strict` the certain ones as one error. `name` is the spec's."""
    errors: list[str] = []
    for finding in findings:
        text = f"{name}: {finding}" if finding.field else str(finding)
        if strict and finding.certain:
            errors.append(text)
        elif finding.is_note:
            progress.note(text)
        else:
            progress.warn(text)
    if errors:
        raise InputError(
            "\n".join([*errors, "Mend the spec, or switch strict off to go on with warnings."])
        )
