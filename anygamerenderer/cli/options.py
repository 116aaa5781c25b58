"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..video.canvas import Fit

Clip = Annotated[Path, Argument(help="A video file, or a folder of numbered pictures.")]
Output = Annotated[Path, Option("--output", "-o", help="The MP4 to write.")]
Start = Annotated[float, Option(help="Seconds to skip.")]
Duration = Annotated[float, Option(help="Seconds to take; 0 runs to the end.")]
CanvasSize = Annotated[str, Option("--size", metavar="WxH", help="Multiples of 32. auto gives 1344x768 for 16:9.")]
FitMode = Annotated[Fit, Option("--fit", help="How to meet a --size of another shape.")]
Rate = Annotated[float, Option("--fps", help="The rate of a folder of pictures.")]
Style = Annotated[
    str, Option(help="A preset (see `agr caption --list-styles`) or a phrase. It replaces the spec's style.")
]
Strict = Annotated[bool, Option("--strict", help="Stop at a mistake in the spec, instead of warning.")]
