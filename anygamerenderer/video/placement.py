"""Where a blockout lies in the user's recording, through any crop, conforming or excerpt on the way."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError

from ..errors import InputError
from .canvas import Fit, Size
from .source import Source

Box = tuple[int, int, int, int]
"""x, y, width and height, in the upright recording's pixels."""

PLACEMENT_TAG = "anygamerenderer_placement"
"""The tag in which an excerpt that is sent to another machine carries its `Placement`."""


class Placement(BaseModel):
    """A source that wraps another has one as its `placement`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    source_size: tuple[PositiveInt, PositiveInt]
    source_aspect: PositiveFloat
    """The recording's width over its height, as a player shows it."""
    start: float = 0
    """The recording's seconds at the first frame."""
    crop: tuple[int, int, PositiveInt, PositiveInt] | None = None
    fit: Fit | None = None
    """How the crop met the canvas. None until it has."""
    hide: tuple[Box, ...] = ()
    """What Conform painted out."""

    @classmethod
    def of(cls, source: Source) -> "Placement":
        own: Placement | None = getattr(source, "placement", None)
        return own or cls(source_size=source.size, source_aspect=source.aspect)

    @classmethod
    def from_tag(cls, text: str, name: str) -> "Placement":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"{name}: its {PLACEMENT_TAG} tag is damaged. Remove it.") from error

    @property
    def shown(self) -> Box:
        return self.crop or (0, 0, *self.source_size)

    def cropped(self, box: Box, hide: tuple[Box, ...] = ()) -> "Placement":
        """The placement of a box of this picture, with more of it hidden."""
        left, top, _, _ = self.shown
        crop, *hidden = ((left + x, top + y, width, height) for x, y, width, height in (box, *hide))
        is_whole = crop == (0, 0, *self.source_size)
        changes = {"crop": None if is_whole else crop, "hide": (*self.hide, *hidden)}
        return self.model_copy(update=changes)

    def on_canvas(self, box: Box, canvas: Size) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of a box of the recording, which may lie beyond the canvas."""
        left, top, width, height = self.shown
        aspect = self.source_aspect * (width / self.source_size[0]) / (height / self.source_size[1])
        wider = 1 if self.fit == "stretch" else aspect / (canvas.width / canvas.height)
        choose = max if self.fit == "crop" else min
        across = canvas.width * choose(1, wider) / width
        down = canvas.height * choose(1, 1 / wider) / height
        x = canvas.width / 2 + (box[0] - left - width / 2) * across
        y = canvas.height / 2 + (box[1] - top - height / 2) * down
        return x, y, x + box[2] * across, y + box[3] * down
