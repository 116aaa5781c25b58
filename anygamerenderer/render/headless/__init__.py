"""The engine for machines without ComfyUI: diffusers' MiniMax-H3 components."""
