"""A TCP relay on loopback, in front of the tests' own server, that fails as a network does."""

import socket
import threading
from contextlib import suppress


class FaultyLink:
    """`on_request` and `on_answer` get the connection's first bytes. They may wait, or return True to cut it.

    With "late", it is cut after the start of the answer.
    """

    def __init__(self, url):
        self._target = ("127.0.0.1", int(url.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests = []
        self.on_request = self.on_answer = lambda request: False
        threading.Thread(target=self._accept, daemon=True).start()

    def count(self, start):
        return sum(request.startswith(start) for request in self.requests)

    def cut(self):
        while self._open:
            _drop(self._open.pop())

    def close(self):
        _drop(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            self._open += [client, server]
            request = client.recv(2**16)
            if self.on_request(request):
                return
            self.requests.append(request)
            server.sendall(request)
            threading.Thread(target=_copy, args=(client, server), daemon=True).start()
            answer = server.recv(1000)
            if cut := self.on_answer(request):
                client.sendall(answer if cut == "late" else b"")
            else:
                client.sendall(answer)
                _copy(server, client)
            _drop(client)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    _drop(target)


def _drop(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
