"""A writer for each format of a render. `video/output.py` chooses among them."""
