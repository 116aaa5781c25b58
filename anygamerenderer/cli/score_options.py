"""Options that the commands which score share."""

from typing import Annotated

from typer import Option

from ..video.canvas import Fit

Detector = Annotated[
    str, Option(metavar="HUB_ID|FOLDER", envvar="AGR_DETECTOR", help="The OWLv2 or OWL-ViT that finds the subjects.")
]
Threshold = Annotated[
    float | None, Option(help="The detector's least confidence: by default 0.2 for OWLv2, and 0.1 for OWL-ViT.")
]
ScoredStart = Annotated[float, Option(help="Seconds of the blockout that the render skipped.")]
ScoredDuration = Annotated[float, Option(help="Seconds of the blockout that were rendered; 0 runs to the end.")]
ScoredFit = Annotated[Fit, Option(help="How the blockout met a render of another shape.")]
SuiteSize = Annotated[str, Option(metavar="WxH", help="The size to draw at, in multiples of 32.")]
Cases = Annotated[list[str] | None, Option(metavar="NAME", help="Only this case of the suite. It can be repeated.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
