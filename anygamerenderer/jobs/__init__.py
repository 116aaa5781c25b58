"""Renders as jobs: job lists, and running them in this process, on a ComfyUI server or on Ray."""
