"""Fetching one file from the hub, so that a stopped run loses nothing.

huggingface_hub supplies the address, the login, the session and the errors. Its own download discards a partial file
when it stops, and these files are up to 66 GB, so the bytes are asked for here, by range.
"""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from filelock import FileLock, Timeout
from huggingface_hub import get_session, hf_hub_url, hf_raise_for_status
from huggingface_hub.utils import build_hf_headers

from ..errors import RenderError
from ..files import file_digest
from ..progress import Progress
from .hub import explaining_hub, status_of

_RANGE = 2**32  # the hub's network does not send over 50 GB in one answer
_PAUSES = (0, 1, 2, 4, 8, 15)
"""The seconds before each further try. The list starts afresh whenever new bytes have come."""
_TIMEOUT = 30.0
_AGAIN = "What has arrived is kept: run the same command again."


class BeingFetchedError(RenderError):
    """Another process is fetching the same file."""


@dataclass(frozen=True)
class HubFile:
    """A file on the hub, at one commit, and the path that it is to have here."""

    repository: str
    commit: str
    name: str
    size: int
    sha256: str | None
    """The digest of its content. The hub gives none for small files."""
    target: Path

    @property
    def partial(self) -> Path:
        """Where the bytes gather. It is named after the content, so that two releases of a file are never joined."""
        return self.target.with_name(
            f".{self.target.name}.{(self.sha256 or self.commit)[:12]}.partial"
        )

    @property
    def received(self) -> int:
        """The number of bytes that have arrived so far."""
        return min(self.size, self.partial.stat().st_size) if self.partial.is_file() else 0

    def check_access(self) -> None:
        """Ask the hub for the file without fetching it, so that a refusal does not come after hours."""
        with explaining_hub(self.repository, ""):
            response = get_session().head(
                self._url, headers=build_hf_headers(), timeout=_TIMEOUT, follow_redirects=False
            )
            hf_raise_for_status(response)

    @property
    def _url(self) -> str:
        return hf_hub_url(self.repository, self.name, revision=self.commit)

    @property
    def _title(self) -> str:
        """Its name in messages. In the hub's cache, `target` is named by a hash."""
        return PurePosixPath(self.name).name

    def fetch(self, progress: Progress) -> None:
        """Fetch what is lacking, check the whole, and only then give it its name."""
        lock = self.target.with_name(f".{self.target.name}.lock")
        try:
            self.target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(lock, timeout=0), ExitStack() as cleanup:
                if os.name != "nt":  # there, filelock removes it
                    cleanup.callback(lock.unlink, missing_ok=True)
                self._receive(progress)
                self._verify(progress)
                self.partial.replace(self.target)
                for older in self.target.parent.glob(f".{self.target.name}.*.partial"):
                    older.unlink()
        except Timeout as error:
            raise BeingFetchedError(
                f"{self.target}: another `agr download` is fetching it. Let that one end."
            ) from error
        except OSError as error:
            raise RenderError(
                f"{self.target}: could not be written ({error.strerror}). {_AGAIN}"
            ) from error

    def _receive(self, progress: Progress) -> None:
        with self.partial.open("ab") as file, explaining_hub(self.repository, _AGAIN):
            furthest = file.tell()
            pauses = list(_PAUSES)
            while file.tell() < self.size:
                try:
                    self._receive_range(file, progress)
                except Exception as error:
                    # Its class is not known: the HTTP library differs between huggingface_hub's releases.
                    if file.tell() > furthest:
                        furthest = file.tell()
                        pauses = list(_PAUSES)
                    if not (_is_transient(error) and pauses):
                        raise
                    progress.warn(
                        f"{self._title}: the transfer broke off. Going on from byte {file.tell():,}."
                    )
                    time.sleep(pauses.pop(0))
            file.flush()
            os.fsync(file.fileno())

    def _receive_range(self, file: BinaryIO, progress: Progress) -> None:
        first = file.tell()
        last = min(first + _RANGE, self.size) - 1
        headers = {
            **build_hf_headers(),
            "Range": f"bytes={first}-{last}",
            "Accept-Encoding": "identity",
        }
        with get_session().stream("GET", self._url, headers=headers, timeout=_TIMEOUT) as response:
            hf_raise_for_status(response)
            if response.status_code != 206:  # a mirror that knows no ranges sends it all
                file.seek(0)
                file.truncate()
            for block in response.iter_bytes():
                file.write(block)
                progress.update(
                    f"{self._title} (MB)", file.tell() // 10**6, max(1, self.size // 10**6)
                )
        if file.tell() <= last:
            raise ConnectionError(f"only {file.tell():,} of {self.size:,} bytes came")

    def _verify(self, progress: Progress) -> None:
        if self.sha256:
            progress.update(f"Checking {self._title}", 0, 1)
        is_whole = self.partial.stat().st_size == self.size
        if not is_whole or (self.sha256 and file_digest(self.partial) != self.sha256):
            self.partial.unlink()
            raise RenderError(
                f"{self._title}: arrived damaged (its size or SHA-256 is not the hub's), and was discarded. "
                "Run the same command again."
            )


def _is_transient(error: Exception) -> bool:
    """Whether another try may succeed. An error with the system's number, such as a full disk's, will not pass."""
    if status := status_of(error):
        return status >= 500 or status in (408, 429)
    return not getattr(error, "errno", None)
