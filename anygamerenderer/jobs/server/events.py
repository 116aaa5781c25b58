"""A job's progress, from ComfyUI's WebSocket. It is for show: nothing depends on an event's arrival."""

import html
import json
import time
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from ...progress import Progress
from .connection import TIMEOUTS, Connection

_TEXT = (3).to_bytes(4, "big")
_STALE = 30.0
"""When a lost socket is closed late, ComfyUI forgets its successor too. So one this silent is opened again."""


class Events:
    def __init__(
        self, server: Connection, job_id: str, nodes: Collection[str], progress: Progress
    ) -> None:
        """The job's id is also its client's. Only `nodes` may leave messages."""
        self._server = server
        self._id = job_id
        self._nodes = nodes
        self._progress = progress
        self._socket: ClientConnection | None = None
        self._heard = 0.0
        self._phase = ""
        self._said: set[str] = set()

    def open(self) -> None:
        with suppress(OSError, WebSocketException, ImportError):  # the last for a SOCKS proxy
            self._socket = connect(
                f"ws{self._server.url.removeprefix('http')}/ws?clientId={self._id}",
                proxy=None if self._server.is_local else True,
                open_timeout=TIMEOUTS[0],
                ping_interval=None,
                close_timeout=1,
                max_size=None,
            ).__enter__()
            self._heard = time.monotonic()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def listen(self, seconds: float) -> None:
        """Show what comes within `seconds`. It returns early when the queue changes, or the socket breaks."""
        if not self._socket or time.monotonic() - self._heard > _STALE:
            self.close()
            self.open()
        deadline = time.monotonic() + seconds
        while self._socket and (left := deadline - time.monotonic()) > 0:
            try:
                message = self._socket.recv(left)
            except TimeoutError:
                return
            except (OSError, WebSocketException):
                self.close()
                break
            self._heard = time.monotonic()
            if isinstance(message, bytes):
                self._show_text(message)
            elif (event := json.loads(message))["type"] == "status":
                return
            elif (
                event["type"] == "progress"
                and event["data"].get("prompt_id") == self._id
                and self._phase
            ):
                self._progress.update(self._phase, event["data"]["value"], event["data"]["max"])
        if not self._socket:
            time.sleep(min(seconds, 1))

    def _show_text(self, message: bytes) -> None:
        """A node's text is its phase, the time left and its messages, a line each."""
        if not message.startswith(_TEXT):
            return
        end = 8 + int.from_bytes(message[4:8], "big")
        node, text = (part.decode(errors="replace") for part in (message[8:end], message[end:]))
        self._phase = ""
        left = None
        for index, line in enumerate(html.unescape(text).splitlines()):
            if index == 0 and line.endswith("…"):
                self._phase = line.removesuffix("…")
            elif line.endswith(" left") and line.startswith("about "):
                words = line.split()
                units = {"h": 3600, "min": 60, "s": 1}
                left = sum(int(n) * units.get(u, 0) for n, u in pairwise(words) if n.isdecimal())
            else:
                self.say(node, line)
        self._progress.time_left(left)

    def say(self, node: str, text: str) -> None:
        for line in text.splitlines():
            if node in self._nodes and line.strip() and line not in self._said:
                self._said.add(line)
                show = self._progress.warn if line.startswith("Warning: ") else self._progress.note
                show(line.removeprefix("Warning: "))
