"""Imports stay inside the fixtures, so that tests/gpu runs where only torch and pytest are installed."""

import atexit
import gc
import importlib.util
import os
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# The commands note their outputs and save windows in the user's cache. Only downloaded models may stay there.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_CACHE / "huggingface"))
os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="agr-tests-")
atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"], ignore_errors=True)
# Each worker has one core, which its servers and subprocesses share.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

# glibc gives each large tensor's memory back to the system, and the next one faults it in again.
# These make the workers, servers and subprocesses that start from here keep it for reuse.
os.environ.setdefault("MALLOC_MMAP_MAX_", "0")
os.environ.setdefault("MALLOC_ARENA_MAX", "1")
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**30))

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


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Import torch and diffusers without the garbage collector walking them over and over."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark as slow whatever needs ComfyUI, as every browser test does, before `-m` selects.

    Groups with the largest share of slow tests then go first, so that the workers end together.
    """
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    groups = {item: _group_of(item, workers) for item in items}
    slow_by_group = defaultdict(list)
    for item, group in groups.items():
        if "comfy" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
        if workers > 1 and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))
        slow_by_group[group].append(item.get_closest_marker("slow") is not None)
    items.sort(key=lambda item: -fmean(slow_by_group[groups[item]]))


def _group_of(item, workers):
    """The tests that one worker takes: a file, or all that share something slow to start.

    ComfyUI's tests are less than half of the work, so of two workers only one starts a server.
    """
    if own := item.get_closest_marker("xdist_group"):
        return own.args[0]
    if workers == 2 and "comfy" in item.fixturenames:
        return "comfy"
    if "browser_page" in item.fixturenames:
        return "browser"
    if item.path.stem in ("test_cuts", "test_shots", "test_retake"):
        return "playtest"  # whose scenes are drawn once in a process
    return f"{item.path.parent.name}.{item.path.stem}"


@pytest.fixture(scope="module", autouse=True)
def frozen_imports():
    """Keep what earlier files imported out of the collections that an engine runs between networks."""
    gc.collect()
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

    from anygamerenderer import Progress, examples, open_source, plan_blockout
    from anygamerenderer.video.canvas import Size

    root = find_comfyui()
    if root is None:
        pytest.skip("no ComfyUI with MiniMax-H3 (0.33.0 or later) was found: set COMFYUI_PATH")
    with ComfyServer(root, tmp_path_factory.mktemp("comfy")) as server:
        # The page conforms the bundled capture whenever its workflow opens. A blockout needs no SAM 2.
        short = plan_blockout(open_source(examples.BLOCKOUT), duration=0.25, size=Size(448, 256))
        short.save(server.input / examples.CAPTURE.name, Progress())
        yield server


@pytest.fixture(scope="session")
def sam2_files():
    """The real SAM 2. The tests' servers are offline, so it is downloaded here."""
    from anygamerenderer.conform.plan import DEFAULT_SAM2
    from anygamerenderer.conform.sam2 import kept_sam2
    from anygamerenderer.errors import AGRError

    try:
        return kept_sam2(DEFAULT_SAM2)
    except AGRError as error:
        pytest.skip(str(error))


@pytest.fixture
def missing_sam2(comfy):
    """The name of a SAM 2 that is nowhere, which the server uses during the test."""

    def use(host, name):
        import os

        os.environ["AGR_SAM2"] = name
        host.module("nodes.conforming")._kept.clear()

    comfy.call(use, "nobody/no-sam2")
    yield "nobody/no-sam2"
    comfy.call(use, "")


@pytest.fixture
def progress():
    from recording import RecordedProgress

    return RecordedProgress()
