"""Turning a real recording into a blockout: a pale grey world, flat proxies and no HUD."""
