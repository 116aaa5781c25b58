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
"""The most seconds between two requests for the job's status."""
_QUIET_NODES = ("AGRLoadBlockout", "PreviewAny")
"""Nodes whose text is not shown: the loader's was shown when the job was planned, and the preview's is the report."""


class Submission:
    """One run of a graph. Its id serves as both the prompt's and the client's."""

    def __init__(self, server: Connection, graph: Graph, progress: Progress) -> None:
        self._server = server
        self._graph = graph
        self._progress = progress
        self._id = str(uuid.uuid4())
        self._sent = False

    def run(self) -> dict[str, Any]:
        """Run the graph and return each node's output. An interruption, such as Ctrl-C, cancels this job alone."""
        nodes = [key for key, node in self._graph.items() if node["class_type"] not in _QUIET_NODES]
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
            entry = history[self._id]
            for node, output in entry["outputs"].items():
                events.show_output(node, output)
        self._raise_if_failed(dict(entry["status"]["messages"]))
        return entry["outputs"]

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
                f"{node['class_type']}: {_describe_refusal(fault)}"
                for node in answer["node_errors"].values()
                for fault in node["errors"]
            ]
            # A node's own check is reported once for each of its inputs.
            message = "\n".join(dict.fromkeys(faults))
            raise InputError(message or f"{self._server.name}: {answer['error']['message']}")

    def _status(self) -> str | None:
        return self._server.json(f"/api/jobs/{self._id}", allow=(404,)).get("status")

    def _wait(self, events: Events) -> None:
        status = self._server.persist(self._status, self._progress)
        while status in ("pending", "in_progress"):
            if status == "pending":
                self._progress.update("Waiting in the server's queue", 0, 1)
            events.listen(POLL)
            status = self._server.persist(self._status, self._progress)
        if status is None:
            raise self._forgotten()

    def _forgotten(self) -> RenderError:
        return self._server.error(
            "no longer has this job: it was restarted, or its queue was cleared",
            "Run the same request again. It goes on from the windows that were finished.",
        )

    def _raise_if_failed(self, events: dict[str, Any]) -> None:
        """`events` are those that the history keeps, by type."""
        if failure := events.get("execution_error"):
            # The class's module depends on the pack's folder. Nodes raise no subclass of it: see `NodeProgress`.
            is_bad_input = failure["exception_type"].endswith(f".{InputError.__name__}")
            kind = InputError if is_bad_input else RenderError
            message = failure["exception_message"].strip() or failure["exception_type"]
            raise kind(f"{failure['node_type']}: {message}")
        if "execution_interrupted" in events:
            raise RenderError(f"{self._server.name}: the job was cancelled there.")

    def _cancel(self) -> None:
        path = f"/api/jobs/{self._id}/cancel"
        try:
            if not self._server.json(path, json={})["cancelled"]:
                time.sleep(PAUSE)  # it may be on its way into the queue
                self._server.request(path, json={})
            self._progress.note("The job is cancelled on the server.")
        except RenderError as error:
            self._progress.warn(
                f"The job {self._id} could not be cancelled, and may still run. {error}"
            )


def _describe_refusal(fault: dict[str, Any]) -> str:
    """Describe one of the faults for which ComfyUI refused a graph."""
    if fault["type"] == "custom_validation_failed":
        # ComfyUI puts an input's name before the node's own message.
        return fault["details"].removeprefix(f"{fault['extra_info']['input_name']} - ")
    return f"{fault['message']} ({fault['details']})"
