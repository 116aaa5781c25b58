"""Render grey-box gameplay in any style with the AnyGameRenderer LoRA on MiniMax-H3."""

from . import _compat

__version__ = "0.1.0"

_compat.install()
