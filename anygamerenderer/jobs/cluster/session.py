"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from urllib.parse import urlsplit

from ...errors import InputError, RenderError

LOCAL = "local"
_OBJECT_STORE = 2**30  # Ray would set aside 30% of the memory. What does not fit here waits on disk


@contextmanager
def ray_session(address: str, **resources: Any) -> Iterator[None]:
    """Connect to the Ray at `address`, or with `local` start a private one, until the block ends.

    `resources`, such as `num_gpus`, replace what a local Ray finds by itself.
    """
    from unittest.mock import patch

    settings = {"RAY_USAGE_STATS_ENABLED": "0"}
    if address == LOCAL:
        # On Linux too, this is what keeps it on loopback.
        settings["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    elif address != "auto":
        _check_listening(address)
    with patch.dict(os.environ, settings), redirect_stdout(sys.stderr):  # Ray prints its warnings
        import ray

        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            if address == LOCAL:
                with _kept_private():
                    ray.init(
                        LOCAL,
                        include_dashboard=False,
                        object_store_memory=_OBJECT_STORE,
                        **quiet,
                        **resources,
                    )
            else:
                ray.init(address, **quiet)
        except Exception as error:  # its own, gRPC's and the system's
            if address == LOCAL:
                remedy = "Try again: on a busy machine its start can time out."
            else:
                remedy = "Check that it runs, with the same versions of Python and Ray as here."
            raise RenderError(
                f"--ray {address}: {str(error).strip().rstrip('.')}. {remedy}"
            ) from error
        try:
            yield
        finally:
            ray.shutdown()


@contextmanager
def _kept_private() -> Iterator[None]:
    """Keep a Ray that starts within the block on loopback, and without its dashboard's process.

    With the dashboard and usage statistics off, Ray still starts that process, which asks three clouds' metadata
    services where it is running. No setting stops that, and nothing that we use needs the process.
    """
    from unittest.mock import patch

    from ray._private import node, ray_constants

    # The second is read from the environment on import, which may be long past.
    with (
        patch.object(node.Node, "start_api_server"),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        yield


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
