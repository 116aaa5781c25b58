from typer import Typer


def register(app: Typer) -> None:
    """Add this file's commands."""
