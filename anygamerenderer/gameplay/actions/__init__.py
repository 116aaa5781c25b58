"""Keys and mouse: the sequence of actions, its three text formats, and its overlay on a clip."""
