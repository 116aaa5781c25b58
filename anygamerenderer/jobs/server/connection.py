"""HTTP requests to one ComfyUI, and what their failures mean."""

import re
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from ...errors import InputError, RenderError
from ...progress import Progress
from ..job import RendererLostError

T = TypeVar("T")

PATIENCE = 600.0
"""Seconds for which a server that has gone away in the middle of a job is tried again."""
PAUSE = 1.0
"""Seconds between two tries."""
TIMEOUTS = 10.0, 60.0
"""Seconds to wait for a connection, and for an answer."""
_GATEWAY_ERRORS = (502, 503, 504, 520, 521, 522, 523, 524, 530)
"""The statuses with which a proxy or a tunnel says that the server behind it is away."""
_REMEDIES = {
    401: "Give the login in the address: https://USER:PASSWORD@HOST.",
    403: "Check the login, and that the address is the one that the server goes by.",
    404: "Check that this is the address of a ComfyUI, 0.33.0 or later.",
    413: "Raise the upload limit of ComfyUI (--max-upload-size MB) or of the proxy in front of it.",
}


class ServerError(RenderError):
    """A server did not do what it was asked. `Connection.error` makes the message from the cause and the remedy."""

    def __init__(self, message: str = "", cause: str = "", remedy: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.remedy = remedy


class UnreachableError(ServerError, RendererLostError):
    """No answer came, so the request may or may not have arrived."""


class BusyError(UnreachableError):
    """The server took the connection and stayed silent, as it can while a model loads."""


class Connection:
    """The address of a ComfyUI, and requests to it. Messages call it by `name`, which has no login in it."""

    def __init__(self, url: str) -> None:
        """`url` may lack its scheme, and may hold a user and password or a path, for a proxy."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            origin = f"{parts.scheme}://{parts.hostname or ''}"
            is_address = bool(re.fullmatch(r"https?://[\w.:-]+", origin)) and parts.port != 0
        except ValueError:
            is_address = False
        if not is_address:
            shown = re.sub(r"[^/]*@", "", url)
            raise InputError(
                f'server "{shown}" is not an address. Give one such as http://127.0.0.1:8188.'
            )
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self.name = self.url.replace(parts.netloc, parts.netloc.rpartition("@")[2])
        self.is_local = bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1", parts.hostname or ""))

    def request(self, path: str, allow: tuple[int, ...] = (), **options: Any) -> requests.Response:
        """Send a GET, or a POST if there is a body. An error status raises, unless it is in `allow`."""
        method = "POST" if options.keys() & {"json", "files"} else "GET"
        try:
            with requests.Session() as session:
                session.trust_env = not self.is_local  # a proxy would reach its own loopback
                response = session.request(
                    method, self.url + path, **{"timeout": TIMEOUTS, **options}
                )
        except requests.RequestException as error:
            raise self.unreachable(error) from None  # its text can hold the password
        if response.status_code in _GATEWAY_ERRORS:
            cause = f"its proxy says {response.status_code}"
            raise self.error(cause, "Check that ComfyUI runs.", UnreachableError)
        if not response.ok and response.status_code not in allow:
            cause = f"answered {path} with {response.status_code} {response.reason}"
            raise self.error(cause, _REMEDIES.get(response.status_code, "See the server's log."))
        return response

    def json(self, path: str, allow: tuple[int, ...] = (), **options: Any) -> Any:
        try:
            return self.request(path, allow, **options).json()
        except ValueError as error:
            cause = f"is not a ComfyUI ({path} gave no JSON)"
            raise self.error(cause, "Check the address.") from error

    def error(self, cause: str, remedy: str, kind: type[ServerError] = ServerError) -> ServerError:
        """Make an error about this server. `cause` is the words that follow its name."""
        return kind(f"{self.name}: {cause}. {remedy}", cause, remedy)

    def unreachable(self, error: requests.RequestException) -> ServerError:
        """Make the `UnreachableError` for a request that got no answer."""
        if isinstance(error, requests.ReadTimeout):
            return self.error("does not answer", "Check that ComfyUI is not stuck.", BusyError)
        found = re.search(r"\[(?:Errno|WinError) -?\d+\] ([^\"')]+)|\[SSL: (\w+)\]", str(error))
        reason = (found[1] or found[2]) if found else type(error).__name__
        remedy = "Check the address, and that ComfyUI runs."
        return self.error(f"cannot be reached ({reason})", remedy, UnreachableError)

    def persist(self, attempt: Callable[[], T], progress: Progress) -> T:
        """Try until the server answers. One that is only slow is waited for without end."""
        lost_at: float | None = None
        while True:
            try:
                return attempt()
            except BusyError:
                lost_at = None
            except UnreachableError:
                if lost_at is None:
                    lost_at = time.monotonic()
                    progress.warn(f"The connection to {self.name} was lost. Trying again…")
                if time.monotonic() - lost_at >= PATIENCE:
                    raise
            time.sleep(PAUSE)
