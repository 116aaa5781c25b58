"""A custom node for the tests alone. It shrinks ComfyUI's fixed-size H3 classes, so that the stock loaders load the
miniature, and runs the tests' functions inside the server. Nothing of ComfyUI's is replaced by a mock."""

import gc
import runpy
from functools import cache
from pathlib import Path

import torch
from transformers import Qwen2Tokenizer

from .host import Host

_REPOSITORY = Path(__file__).resolve().parents[3]
runpy.run_path(str(_REPOSITORY / "nodes" / "rehearsal" / "shrink.py"))["shrink_fixed_networks"]()

# ComfyUI collects garbage between prompts, and need not walk its own imports each time.
gc.freeze()
gc.enable()


@cache
def _shared_tokenizer(path, load=Qwen2Tokenizer.from_pretrained, **options):
    """Reading transformers' full-size vocabulary is most of what loading the tiny text encoder costs."""
    tokenizer = load(path, **options)
    tokenizer.get_vocab = cache(tokenizer.get_vocab)
    return tokenizer


Qwen2Tokenizer.from_pretrained = _shared_tokenizer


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
