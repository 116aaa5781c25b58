"""Imports point one way, and none can be captured by another pack's modules or broken by a stock node's change."""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = sorted([*ROOT.glob("anygamerenderer/**/*.py"), *ROOT.glob("nodes/**/*.py")])
LIVING = [path for path in SOURCES if "_compat" not in path.parts]
LEVELS = [
    {"video", "prompt", "attention", "weights"},
    {"entities"},
    {"render", "gameplay"},
    {"examples", "jobs"},
    {"bench", "doctor"},
    {"cli", "nodes"},
]

ANYWHERE = {
    *sys.stdlib_module_names,
    "av",
    "charset_normalizer",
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
    "anygamerenderer/attention": {"psutil", "triton"},
    "anygamerenderer/bench/rehearsal": {"requests"},
    "anygamerenderer/cli": {"typer", "rich"},
    "anygamerenderer/doctor": {"psutil", "huggingface_hub"},
    "anygamerenderer/entities/detection": {"transformers", "torchvision", "huggingface_hub"},
    "anygamerenderer/jobs/cluster": {"ray"},
    "anygamerenderer/jobs/server": {"requests", "websockets"},
    "anygamerenderer/render/headless": {
        "diffusers",
        "transformers",
        "tokenizers",
        "accelerate",
        "huggingface_hub",
    },
    "anygamerenderer/weights": {"huggingface_hub", "filelock", "yaml"},
}


def level(parts):
    return max(
        (index + 1 for index, names in enumerate(LEVELS) if names & set(parts[:2])), default=0
    )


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
        allowed = [names for folder, names in ONLY_IN.items() if path.is_relative_to(ROOT / folder)]
        assert absolute <= ANYWHERE.union(*allowed), path


def test_no_package_imports_from_one_above_it():
    for path in LIVING:
        own = level(path.relative_to(ROOT).parts)
        assert not [
            parts for relative, parts in imports(path) if relative and level(parts) > own
        ], path
