"""Checking a spec, against its blockout where there is one, before any model is loaded."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...progress import Progress
from ...prompt.caption import build_caption
from ...prompt.lint import Finding, lint_wording, report
from ...prompt.spec import Spec
from ...prompt.styles import Style, kind_of, load_styles
from ...video.blockout import Blockout
from .inspector import ColourUse, Inspection, inspect_blockout

_SURE_SHAPE = 0.9  # the share of the votes from which a shape is held against the spec's


def review_caption(
    spec: Spec,
    clip: Blockout | Inspection | None,
    style: str,
    strict: bool,
    progress: Progress,
    name: str = "spec",
    styles: Mapping[str, Style] | None = None,
) -> str:
    """Check a spec, and build its caption. What is wrong with it is a warning, or with `strict` an error."""
    if styles is None:
        styles = load_styles(warn=progress.warn) if style.strip() or spec.style else {}
    inspection = inspect_blockout(clip, progress) if isinstance(clip, Blockout) else clip
    report(review(spec, inspection, style, styles), strict, progress, name)
    return build_caption(spec, style, styles)


def review(
    spec: Spec | None, inspection: Inspection | None, style: str, styles: Mapping[str, Style]
) -> list[Finding]:
    """Every finding: about the clip, about the spec against the clip, and about the spec's wording."""
    findings = list(lint_wording(spec, style, styles)) if spec else []
    if inspection is None:
        return findings
    notices = [Finding("clip", "", notice, certain=False) for notice in inspection.notices]
    mismatches = list(_mismatches(spec, inspection)) if spec else []
    # In a clip with colours of its own or a HUD, or on a tiny canvas, the inspector may be the one that is wrong.
    if not inspection.is_certain:
        doubt = f" Or {inspection.size} is too small to tell." if inspection.shrunk else ""
        mismatches = [
            replace(finding, message=finding.message + doubt, certain=False)
            for finding in mismatches
        ]
    return [*notices, *mismatches, *findings]


def _mismatches(spec: Spec, inspection: Inspection) -> Iterator[Finding]:
    """Where the spec's colours, counts and shape are not the clip's."""
    found = {use.color: use for use in inspection.colours}
    for use in found.values():
        indices = [
            index for index, subject in enumerate(spec.subjects) if subject.color == use.color
        ]
        if indices:
            yield from _wrong_many(spec, indices, use)
        else:
            where = f"{use}, from frame {use.spans[0][0]}"
            yield Finding(
                "unbound",
                "subjects",
                f"has none for {use.color}, which is in the clip ({where}). Add one.",
            )
    for index, subject in enumerate(spec.subjects):
        if subject.color not in found:
            choices = f"Use one that it has ({', '.join(found)}), or remove" if found else "Remove"
            message = f"is {subject.color}, and the clip has no {subject.color} proxy. {choices} the subject."
            yield Finding("no-proxy", f"subjects[{index}].color", message)
    if (
        inspection.shape not in (None, spec.shape)
        and inspection.shape_share >= _SURE_SHAPE
        and not inspection.shrunk
    ):
        message = f"is {spec.shape}, and the clip's proxies look like {inspection.shape}."
        yield Finding("shape", "shape", message, certain=False)


def _wrong_many(spec: Spec, indices: list[int], use: ColourUse) -> Iterator[Finding]:
    """Check `many` for the subjects of one colour. There may be several: a weapon and the enemies, or two people."""
    if use.weapon and use.most:
        held = next((index for index in indices if kind_of(spec.subjects[index]) == "weapon"), None)
        if held is None and len(indices) > 1:
            held = next((index for index in indices if not spec.subjects[index].many), None)
        indices = [index for index in indices if index != held]
        if not indices:
            message = f"has only the weapon for {use.color}, and the clip has other {use.color} proxies too. Add one."
            yield Finding("unbound", "subjects", message)
            return
    several = [index for index in indices if spec.subjects[index].many]
    if not several and use.most > len(indices):
        message = f"is false, and the clip has up to {use.most} {use.color} proxies at once. Set it to true."
        yield Finding("many", f"subjects[{indices[-1]}].many", message)
    elif several and not use.many:
        message = (
            f"is true, and the clip never has two {use.color} proxies at once. Set it to false"
        )
        comes_back = len(use.spans) > 1
        ending = ", unless it is another one each time." if comes_back else "."
        yield Finding(
            "many", f"subjects[{several[0]}].many", message + ending, certain=not comes_back
        )
