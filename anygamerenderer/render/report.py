"""How a take was made."""

import json
from dataclasses import asdict, dataclass

from .. import __version__
from .settings import Settings

REPORT_VERSION = 1
METADATA_TAG = "anygamerenderer"


@dataclass(frozen=True)
class Report:
    """It is also in the video's metadata."""

    engine: str
    kernel: str
    frames: int
    width: int
    height: int
    caption: str
    settings: Settings
    window: int
    """The length that was used, whether or not `settings.window` is auto."""
    windows: int
    resumed: int

    def to_json(self) -> str:
        fields = asdict(self)
        return json.dumps(
            {"version": REPORT_VERSION, "anygamerenderer": __version__, **fields.pop("settings"), **fields}, indent=2
        )
