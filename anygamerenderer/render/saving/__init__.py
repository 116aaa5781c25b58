"""Finished windows outside memory: their keys, the resume folder, and their way to another engine or a delivery."""
