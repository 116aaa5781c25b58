"""Adapters for callers of the doctor's checks as they were released."""

from pathlib import Path

from ..weights.headers import find_file_fault, find_network_fault


def fault_of(path: Path) -> str | None:
    fault = find_file_fault(path)
    return fault.text if fault else None


def network_fault(folder: Path) -> str | None:
    fault = find_network_fault(folder)
    return fault.text if fault else None
