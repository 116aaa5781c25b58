"""Scenes, and the renderer that draws them as blockouts."""
