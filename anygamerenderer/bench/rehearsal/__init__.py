"""`agr bench render`: a render at full size on random weights, in the user's own ComfyUI."""
