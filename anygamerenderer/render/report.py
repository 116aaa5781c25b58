"""How a take was made."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .. import __version__
from ..attention.record import PassRecord, describe_fast
from ..video.write import METADATA_TAG as METADATA_TAG
from .engine import LoraUse
from .meter import Usage
from .settings import Settings

REPORT_VERSION = 1


@dataclass(frozen=True)
class Report:
    """A take's settings and records. The video's metadata holds it too, less `usage`, which is not yet known then."""

    engine: str
    kernel: str
    frames: int
    width: int
    height: int
    caption: str
    settings: Settings
    window: int
    """The greatest length that was used, whether or not `settings.window` is auto."""
    windows: int
    resumed: int
    passes: dict[int, PassRecord] = field(default_factory=dict)
    """The record of each window that this run sampled, by its number."""
    usage: Usage | None = None
    lora: list[LoraUse] = field(default_factory=list)
    earlier_fast: list[int] = field(default_factory=list)
    """The resumed windows that an earlier release's fast tier sampled, which differs from today's."""
    key: str | None = None
    """A hash of what was sampled. It and the fields after it are made in `provenance.py`."""
    blockout: dict[str, Any] | None = None
    shots: list[dict[str, Any]] = field(default_factory=list)
    latents: list[dict[str, Any]] = field(default_factory=list)
    earlier: dict[str, Any] | None = None

    def summary(self) -> str:
        sentences = [self.mixed_fast] if self.mixed_fast else []
        if self.settings.profile.tuning and self.passes:
            sentences.append(describe_fast(list(self.passes.values())))
        return " ".join([*sentences, str(self.usage)])

    @property
    def mixed_fast(self) -> str | None:
        """What the user should know if any window is in `earlier_fast`."""
        if not self.earlier_fast:
            return None
        saved = (
            f"An earlier release's fast sampled {len(self.earlier_fast)} of {self.windows} windows"
        )
        if len(self.earlier_fast) < self.windows:
            saved += ", and today's fast the rest"
        return f"{saved}. The two differ a little: turn resume off to sample all anew."

    def to_json(self) -> str:
        fields = asdict(replace(self, passes={}))
        fields["passes"] = [
            {"window": number, **record.as_json()} for number, record in self.passes.items()
        ]
        fields.update(fields.pop("usage") or {}, steps_run=self.settings.steps_run)
        fields["notes"] = [self.mixed_fast] if self.mixed_fast else []
        settings = fields.pop("settings")
        versions = {"version": REPORT_VERSION, "anygamerenderer": __version__}
        return json.dumps({**versions, **settings, **fields}, indent=2)
