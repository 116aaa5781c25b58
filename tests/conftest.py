"""Imports stay inside the fixtures, so that tests/gpu runs where only torch and pytest are installed."""

import gc
import importlib.util
import os
from pathlib import Path

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
if (
    "PYTEST_XDIST_WORKER" in os.environ
):  # each has one core, which its servers and subprocesses share
    os.environ["OMP_NUM_THREADS"] = "1"

if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=150,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("seeded")


def pytest_collection_finish():
    """An engine collects garbage whenever it changes networks, and need not walk torch and diffusers each time."""
    gc.freeze()


@pytest.fixture(scope="session")
def reference_data():
    """Public captions and clips, which are not ours to ship."""
    folder = Path(
        os.environ.get("AGR_REFERENCE_DATA") or Path(__file__).parents[2] / "shared" / "data"
    )
    if not (folder / "captions").is_dir():
        pytest.skip(f"no reference data at {folder}: set AGR_REFERENCE_DATA")
    return folder


@pytest.fixture(scope="session")
def miniature_folder(tmp_path_factory):
    from anygamerenderer.render.headless.miniature import write_miniature

    folder = tmp_path_factory.mktemp("miniature")
    write_miniature(folder)
    return folder


@pytest.fixture(scope="session")
def comfy(tmp_path_factory):
    """A real ComfyUI server, with this pack in custom_nodes and the miniature under the real file names."""
    from comfy_server import ComfyServer, find_comfyui

    root = find_comfyui()
    if root is None:
        pytest.skip("no ComfyUI with MiniMax-H3 (0.33.0 or later) was found: set COMFYUI_PATH")
    with ComfyServer(root, tmp_path_factory.mktemp("comfy")) as server:
        yield server


@pytest.fixture
def progress():
    from recording import RecordedProgress

    return RecordedProgress()
