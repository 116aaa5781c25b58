"""After an illegal memory access, CUDA is unusable in that process, and every later test would fail for that."""

import os

import pytest
import torch


@pytest.fixture(autouse=True)
def usable_gpu():
    """End a process whose GPU has crashed. Under `--numprocesses`, another takes the tests that are left."""
    yield
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as fault:
        if "PYTEST_XDIST_WORKER" in os.environ:
            os._exit(1)
        pytest.exit(f"The GPU has crashed: {fault}", returncode=1)
