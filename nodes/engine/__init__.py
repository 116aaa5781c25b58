"""The ComfyUI engine: its codecs, its blocks, and what it patches and checks on a MODEL."""
