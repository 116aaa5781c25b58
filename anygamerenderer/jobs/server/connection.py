"""HTTP to one ComfyUI."""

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
TIMEOUTS = 10.0, 60.0
"""To connect, and for an answer."""
_GATEWAY_ERRORS = (
    502,
    503,
    504,
    520,
    521,
    522,
    523,
    524,
    530,
)  # from a proxy or a tunnel in front of it


class UnreachableError(RendererLostError):
    """No answer came, so the request may or may not have arrived."""


class BusyError(UnreachableError):
    """The server took the connection and stayed silent, as it can while a model loads."""


class Connection:
    def __init__(self, url: str) -> None:
        """`url` may lack its scheme, and may hold a user and password or a path, for a proxy."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            known = (
                bool(re.fullmatch(r"https?://[\w.:-]+", f"{parts.scheme}://{parts.hostname or ''}"))
                and parts.port != 0
            )
        except ValueError:
            known = False
        if not known:
            shown = re.sub(r"[^/]*@", "", url)
            raise InputError(
                f'server "{shown}" is not an address. Give one such as http://127.0.0.1:8188.'
            )
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
        self.name = self.url.replace(parts.netloc, parts.netloc.rpartition("@")[2])
        self.is_local = bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1", parts.hostname or ""))

    def request(self, path: str, allow: tuple[int, ...] = (), **options: Any) -> requests.Response:
        """A POST if there is a body. Error statuses raise, but for those in `allow`."""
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
            raise UnreachableError(
                f"{self.name}: its proxy says {response.status_code}. Check that ComfyUI runs."
            )
        if not response.ok and response.status_code not in allow:
            remedy = {
                401: "Give the login in the address: https://USER:PASSWORD@HOST.",
                403: "Check the login, and that the address is the one that the server goes by.",
                404: "Check that this is the address of a ComfyUI, 0.33.0 or later.",
                413: "Raise the upload limit of ComfyUI (--max-upload-size MB) or of the proxy in front of it.",
            }.get(response.status_code, "See the server's log.")
            raise RenderError(
                f"{self.name}: answered {path} with {response.status_code} {response.reason}. {remedy}"
            )
        return response

    def json(self, path: str, allow: tuple[int, ...] = (), **options: Any) -> Any:
        try:
            return self.request(path, allow, **options).json()
        except ValueError as error:
            raise RenderError(
                f"{self.name}: is not a ComfyUI ({path} gave no JSON). Check the address."
            ) from error

    def unreachable(self, error: requests.RequestException) -> UnreachableError:
        if isinstance(error, requests.ReadTimeout):
            return BusyError(f"{self.name}: does not answer. Check that ComfyUI is not stuck.")
        said = re.search(r"\[(?:Errno|WinError) -?\d+\] ([^\"')]+)|\[SSL: (\w+)\]", str(error))
        cause = said[1] or said[2] if said else type(error).__name__
        return UnreachableError(
            f"{self.name}: cannot be reached ({cause}). Check the address, and that ComfyUI runs."
        )

    def persist(self, attempt: Callable[[], T], progress: Progress) -> T:
        """Try until the server answers. One that is only slow is waited for without end."""
        lost: float | None = None
        while True:
            try:
                return attempt()
            except BusyError:
                lost = None
            except UnreachableError:
                if lost is None:
                    lost = time.monotonic()
                    progress.warn(f"The connection to {self.name} was lost. Trying again…")
                if time.monotonic() - lost >= PATIENCE:
                    raise
            time.sleep(PAUSE)
