"""One graph on a server, from the queue to its history. We choose its id, so it can always be found again."""

import time
import uuid
from contextlib import closing
from typing import Any

from ...errors import AGRError, InputError, RenderError
from ...progress import Progress
from .connection import PAUSE, Connection
from .events import Events
from .graph import Graph

POLL = 5.0
_QUIET = ("AGRLoadBlockout", "PreviewAny")
"""The first one's messages were shown when the job was planned, and the second's text is the report."""


class Submission:
    def __init__(self, server: Connection, graph: Graph, progress: Progress) -> None:
        self._server = server
        self._graph = graph
        self._progress = progress
        self._id = str(uuid.uuid4())
        self._sent = False

    def run(self) -> dict[str, Any]:
        """Each node's output. Whatever stops us, such as Ctrl-C, also cancels this job, and no other."""
        nodes = [key for key, node in self._graph.items() if node["class_type"] not in _QUIET]
        with closing(Events(self._server, self._id, nodes, self._progress)) as events:
            try:
                events.open()
                self._server.persist(self._submit, self._progress)
                self._wait(events)
            except BaseException as error:
                if self._sent and not isinstance(error, AGRError):
                    self._cancel()
                raise
            history = self._server.persist(
                lambda: self._server.json(f"/history/{self._id}"), self._progress
            )
            if self._id not in history:
                raise self._forgotten()
            for node, output in history[self._id]["outputs"].items():
                events.say(node, "\n".join(output.get("text", [])))
        self._check(dict(history[self._id]["status"]["messages"]))
        return history[self._id]["outputs"]

    def _submit(self) -> None:
        if self._sent:  # its answer was lost, and the server would queue the same id twice
            time.sleep(PAUSE)
            if self._status():
                return
        self._sent = True
        body = {"prompt": self._graph, "prompt_id": self._id, "client_id": self._id}
        answer = self._server.json("/prompt", allow=(400,), json=body)
        if "error" in answer:
            faults = [
                # A node's own check is reported once for each of its inputs, after that input's name.
                f"{node['class_type']}: {fault['details'].partition(' - ')[2]}"
                if fault["type"] == "custom_validation_failed"
                else f"{node['class_type']}: {fault['message']} ({fault['details']})"
                for node in answer["node_errors"].values()
                for fault in node["errors"]
            ]
            raise InputError(
                "\n".join(dict.fromkeys(faults))
                or f"{self._server.name}: {answer['error']['message']}"
            )

    def _status(self) -> str | None:
        return self._server.json(f"/api/jobs/{self._id}", allow=(404,)).get("status")

    def _wait(self, events: Events) -> None:
        while (status := self._server.persist(self._status, self._progress)) in (
            "pending",
            "in_progress",
        ):
            if status == "pending":
                self._progress.update("Waiting in the server's queue", 0, 1)
            events.listen(POLL)
        if status is None:
            raise self._forgotten()

    def _forgotten(self) -> RenderError:
        return RenderError(
            f"{self._server.name}: no longer has this job: it was restarted, or its queue was cleared. "
            "Run the same request again. It goes on from the windows that were finished."
        )

    def _check(self, messages: dict[str, Any]) -> None:
        if failure := messages.get("execution_error"):
            kind = InputError if failure["exception_type"].endswith(".InputError") else RenderError
            raise kind(
                f"{failure['node_type']}: {failure['exception_message'].strip() or failure['exception_type']}"
            )
        if "execution_interrupted" in messages:
            raise RenderError(f"{self._server.name}: the job was cancelled there.")

    def _cancel(self) -> None:
        try:
            if not self._server.json(path := f"/api/jobs/{self._id}/cancel", json={})["cancelled"]:
                time.sleep(PAUSE)  # it may be on its way into the queue
                self._server.request(path, json={})
            self._progress.note("The job is cancelled on the server.")
        except RenderError as error:
            self._progress.warn(
                f"The job {self._id} could not be cancelled, and may still run. {error}"
            )
