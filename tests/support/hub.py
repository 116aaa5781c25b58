"""A stand-in for the Hugging Face hub, on loopback: its listing, its redirect to the bytes, its ranges and refusals."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40
_ADDRESS = re.compile(r"(?:api/models/|bytes/)?([^/]+/[^/]+)(?:/(\w+)/\w+/?(.*))?")


class Hub(ThreadingHTTPServer):
    def __init__(self, repositories):
        """`repositories` is {repository: {path: bytes}}."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = repositories
        self.refusals = {}
        """By repository: a status and the hub's error code. The token `hf_accepted` gets past them."""
        self.claimed_sizes = {}
        self.knows_ranges = True
        self.send = lambda path, data, write: write(data)
        self.transfers = []
        """The transfers that were asked for, each as (path, first byte)."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def listing(self, repository):
        def entry(path, data):
            size = self.claimed_sizes.get(path, len(data))
            lfs = {"sha256": hashlib.sha256(data).hexdigest(), "size": size, "pointerSize": 130}
            return {
                "rfilename": path,
                "size": size,
                **({"lfs": lfs} if path.endswith(".safetensors") else {}),
            }

        return {
            "id": repository,
            "sha": COMMIT,
            "siblings": [entry(*it) for it in self.repositories[repository].items()],
        }

    def tree(self, repository):
        files = self.repositories[repository].items()
        return [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in files
        ]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _head(self, status, length=0, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def do_GET(self):
        hub = self.server
        path = unquote(urlsplit(self.path).path)[1:]
        repository, action, name = _ADDRESS.fullmatch(path).groups()
        if repository not in hub.repositories:
            self._head(401, X_Error_Code="RepoNotFound")
        elif path.startswith("api/"):
            body = json.dumps((hub.tree if action == "tree" else hub.listing)(repository)).encode()
            self._head(200, len(body))
            self.wfile.write(body)
        elif path.startswith("bytes/"):
            data = hub.repositories[repository][name]
            first = 0
            last = len(data) - 1
            is_range = hub.knows_ranges and "Range" in self.headers
            if is_range:
                start, _, end = self.headers["Range"].removeprefix("bytes=").partition("-")
                first = int(start)
                last = int(end or last)
            hub.transfers.append((name, first))
            self._head(206 if is_range else 200, last + 1 - first)
            hub.send(name, data[first : last + 1], self.wfile.write)
        elif repository in hub.refusals and self.headers["Authorization"] != "Bearer hf_accepted":
            self._head(hub.refusals[repository][0], X_Error_Code=hub.refusals[repository][1])
        else:
            data = hub.repositories[repository][name]
            self._head(
                302,
                # The hub's client follows a redirect within one host even when it asks only for these headers.
                Location=f"http://localhost:{hub.server_port}/bytes{self.path}",
                X_Repo_Commit=COMMIT,
                X_Linked_Etag=hashlib.sha256(data).hexdigest(),
                X_Linked_Size=len(data),
            )

    do_HEAD = do_GET
