"""The list of commands. Each imports torch only when it runs, and only if it computes with it."""

from typing import Annotated

import typer

from .. import __version__
from . import actions, bench_batch, inspect, score
from .batch import batch
from .bench import bench
from .caption import caption
from .demo import demo
from .doctor import doctor
from .download import download
from .prepare import prepare
from .render import render

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (demo, caption, prepare, render, batch, download, doctor):
    app.command()(command)
for module in (inspect, score, actions):
    module.register(app)
bench.command()(bench_batch.batch)
app.add_typer(bench, name="bench")


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _agr(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Turn a grey-box gameplay recording into the same gameplay in any style."""
