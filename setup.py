"""The one thing that pyproject.toml cannot say: every package that is found, and the API workflows as one more."""

from setuptools import find_packages, setup

# Naming the package keeps the repository's root off sys.path in an editable install,
# where our nodes/ would shadow ComfyUI's nodes.py.
setup(
    packages=[*find_packages(include=["anygamerenderer*"]), "anygamerenderer.workflows"],
    package_dir={
        "anygamerenderer": "anygamerenderer",
        "anygamerenderer.workflows": "workflows/api",
    },
)
