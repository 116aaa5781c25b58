"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any
from urllib.parse import urlsplit

from ...errors import InputError, RenderError

LOCAL = "local"
RAY_RELEASE = "2.61"
"""The release of Ray on which `_kept_private` is known to work. pyproject.toml has the same bound."""
_OBJECT_STORE = 2**30  # Ray would set aside 30% of the memory. What does not fit here waits on disk


@contextmanager
def ray_session(address: str, **resources: Any) -> Iterator[None]:
    """Connect to the Ray at `address`, or with `local` start a private one, until the block ends.

    `resources`, such as `num_gpus`, replace what a local Ray finds by itself.
    """
    if address == "auto":
        # Ray would do the same, and for `local` start one with none of our settings.
        address = os.environ.get("RAY_ADDRESS") or address
    # Without the second, a call to Ray that finds no connection starts one.
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}
    if address == LOCAL:
        # On Linux too, this is what keeps it on loopback.
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    elif address != "auto":
        _check_listening(address)
    with _environment(settings), redirect_stdout(sys.stderr):  # Ray prints its warnings
        import ray

        options = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address == LOCAL:
            options |= {"include_dashboard": False, "object_store_memory": _OBJECT_STORE}
            options |= resources
        with _kept_private() if address == LOCAL else nullcontext():
            try:
                ray.init(address, **options)
            except Exception as error:  # its own, gRPC's and the system's
                raise _not_started(address, error) from error
        try:
            yield
        finally:
            ray.shutdown()


def _not_started(address: str, error: Exception) -> RenderError:
    if address == LOCAL:
        remedy = "Try again: on a busy machine its start can time out."
    else:
        remedy = "Check that it runs, with the same versions of Python and Ray as here."
    return RenderError(f"--ray {address}: {str(error).strip().rstrip('.')}. {remedy}")


@contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    """Set variables within the block. Those that Ray sets there end with it too."""
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _kept_private() -> Iterator[None]:
    """Keep a Ray that starts within the block on loopback, and without its dashboard's process.

    With the dashboard and usage statistics off, Ray still starts that process, which asks three clouds' metadata
    services where it is running. No setting stops that, and nothing that we use needs the process.
    This replaces two of Ray's private names, so it refuses any Ray on which that may not be enough.
    """
    import ray

    if ray.__version__.split(".")[:2] != RAY_RELEASE.split("."):
        raise _not_private(ray.__version__)
    try:
        from ray._private import node, ray_constants

        start_api_server = node.Node.start_api_server
        # It is read from the environment on import, which may be long past.
        is_cluster = ray_constants.ENABLE_RAY_CLUSTER
    except (ImportError, AttributeError) as error:
        raise _not_private(ray.__version__) from error
    node.Node.start_api_server = lambda *_, **__: None
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        node.Node.start_api_server = start_api_server
        ray_constants.ENABLE_RAY_CLUSTER = is_cluster


def _not_private(version: str) -> RenderError:
    return RenderError(
        f"--ray {LOCAL}: Ray {version} was not started, because its look-ups of cloud addresses cannot be turned off "
        f'for certain. Run pip install "ray=={RAY_RELEASE}.*", or give the address of a Ray that you started.'
    )


def _check_listening(address: str) -> None:
    """Fail at once if nothing listens at `address`. Ray itself would go on trying for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host = parts.hostname
        port = parts.port or (10001 if parts.scheme == "ray" else None)
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(
            f'--ray "{address}" is not understood. Give local, auto, HOST:PORT or ray://HOST:PORT.'
        )
    try:
        socket.create_connection((host, port), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise RenderError(
            f"Ray at {address} cannot be reached ({error}). Check that its head is running."
        ) from error
