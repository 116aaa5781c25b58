"""Guarded sparse attention: tiles, the plan of which to keep, the guard, and the back ends."""
