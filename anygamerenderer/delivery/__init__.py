"""Delivering a render: at its source's size, shape and rate, with its HUD and sound, in any format."""
