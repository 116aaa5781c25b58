"""Reading any recording as frames at 24 fps on the model's canvas, and writing frames to a file."""
