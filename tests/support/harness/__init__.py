"""A custom node for the tests alone. It shrinks ComfyUI's fixed-size H3 classes, so that the stock loaders load the
miniature, and runs the tests' functions inside the server. Nothing of ComfyUI's is replaced by a mock."""

import gc
import runpy
from pathlib import Path

import torch

from .host import Host

_REPOSITORY = Path(__file__).resolve().parents[3]
runpy.run_path(str(_REPOSITORY / "nodes" / "rehearsal" / "shrink.py"))["shrink_fixed_networks"]()
gc.freeze()  # ComfyUI collects garbage between prompts, and need not walk its own imports each time


class TestCall:
    RETURN_TYPES = ()
    FUNCTION = "call"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"stem": ("STRING",), "function": ("STRING",)}}

    def call(self, stem, function):
        torch.save(
            runpy.run_path(f"{stem}.py")[function](Host(), *torch.load(f"{stem}.in")), f"{stem}.out"
        )
        return ()


NODE_CLASS_MAPPINGS = {"TestCall": TestCall}
