"""Imports point one way, and none can be captured by another pack's modules or broken by a stock node's change."""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = sorted([*ROOT.glob("anygamerenderer/**/*.py"), *ROOT.glob("nodes/**/*.py")])
LEVELS = [
    {"video", "prompt", "attention"},
    {"render", "gameplay", "entities"},
    {"examples", "jobs"},
    {"machine"},
    {"bench"},
    {"cli", "nodes"},
]

ANYWHERE = {
    *sys.stdlib_module_names,
    "av",
    "einops",
    "numpy",
    "PIL",
    "pydantic",
    "pydantic_core",
    "safetensors",
    "scipy",
    "torch",
}
ONLY_IN = {
    "nodes": {"comfy", "comfy_api", "folder_paths", "latent_preview", "server", "aiohttp"},
    "rehearsal": {"comfy", "comfy_api", "folder_paths"},
    "bench": {"requests"},
    "cli": {"typer", "rich"},
    "attention": {"psutil", "triton"},
    "entities": {"transformers", "huggingface_hub"},
    "server": {"requests", "websockets"},
    "cluster": {"ray"},
    "machine": {"huggingface_hub", "filelock", "psutil", "yaml"},
    "headless": {"diffusers", "transformers", "tokenizers", "accelerate", "huggingface_hub", "psutil"},
}


def level(parts):
    return max((index + 1 for index, names in enumerate(LEVELS) if names & set(parts[:2])), default=0)


def imports(path):
    """Each as (is it relative, its parts from the repository's root or as written)."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((False, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = path.relative_to(ROOT).parts[: -node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ((bool(node.level), [*base, *module, alias.name]) for alias in node.names)


def test_our_own_modules_are_imported_relatively_and_extras_only_where_they_belong():
    assert len(SOURCES) > 50
    for path in SOURCES:
        absolute = {parts[0] for relative, parts in imports(path) if not relative}
        assert absolute <= ANYWHERE | ONLY_IN.get(path.parent.name, set()), path


def test_no_package_imports_from_one_above_it():
    for path in SOURCES:
        own = level(path.relative_to(ROOT).parts)
        assert not [parts for relative, parts in imports(path) if relative and level(parts) > own], path
