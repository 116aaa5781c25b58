"""Scenes, and the player who moves through them."""
