"""Rendering on a running ComfyUI, through its HTTP API. No torch."""

from ...render.settings import Settings
from ...video.canvas import Size
from ..job import Framing, Setup
from ..planning import Choices
from .renderer import render_on_server

__all__ = ["Choices", "Framing", "Settings", "Setup", "Size", "render_on_server"]
