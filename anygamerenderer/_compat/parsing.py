"""Adapters for callers of the readers and explainers that single formats had when they were released."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import ErrorDetails

from ..entities.detection.detections import BOXES_TEXT
from ..gameplay.actions.reading import ACTIONS_TEXT
from ..parsing import explain_fault, parse_json, read_text
from ..prompt.spec import SPEC_WORDING


def read_file(path: Path, fallback: str | None = None) -> str:
    return read_text(path, replace(ACTIONS_TEXT, code_pages=(fallback,) if fallback else ()))


def read_json(text: str, name: str) -> Any:
    return parse_json(text, name, ACTIONS_TEXT)


def read_boxes_json(path: Path) -> Any:
    return parse_json(read_text(path, BOXES_TEXT), str(path), BOXES_TEXT)


def describe_fault(fault: ErrorDetails, whole: str = "the spec") -> str:
    return " ".join(explain_fault(fault, replace(SPEC_WORDING, whole=whole)))
