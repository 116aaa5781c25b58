"""Stage 3: from any recording to frames at 24 fps on the model's canvas, and from frames to a file."""
