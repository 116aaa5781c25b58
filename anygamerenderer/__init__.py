"""Render grey-box gameplay in any style with the AnyGameRenderer LoRA on MiniMax-H3."""

__version__ = "0.1.0"
