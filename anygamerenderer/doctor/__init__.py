"""`agr doctor`: what is wrong with this machine, its ComfyUI or its weights, and the remedy."""
