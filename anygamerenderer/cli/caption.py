from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import examples
from ..errors import InputError
from ..files import check_output, write_text
from ..prompt.caption import build_caption
from ..prompt.spec import parse_spec
from ..prompt.text import read_text
from .console import ConsoleProgress, emit
from .options import Style


def caption(
    spec: Annotated[Path | None, Argument(help="A spec's JSON file.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write to this file instead of stdout.")] = None,
    style: Style = "",
    template: Annotated[bool, Option("--template", help="Print a spec to start from.")] = False,
) -> None:
    """Build the model's caption from a spec."""
    if output:
        check_output(output, [spec] if spec else [])
    if template:
        text = read_text(examples.SPEC).rstrip()
    elif spec:
        text = build_caption(parse_spec(read_text(spec), str(spec), ConsoleProgress().warn), style)
    else:
        raise InputError("Give a spec file, or --template for one to start from.")
    if output:
        write_text(output, text + "\n")
    else:
        emit(text)
