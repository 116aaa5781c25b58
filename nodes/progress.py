"""Progress, previews and messages on a node, and cancelling."""

import html
from collections.abc import Sequence
from typing import Any

import comfy.model_management
import comfy.utils
import latent_preview
from server import PromptServer
from torch import Tensor

from ..anygamerenderer.progress import Progress, describe_time_left

_SHOWING: set[str] = set()
"""The nodes that have text on them. The page makes room for any text that it is sent, even an empty one."""


class NodeProgress(Progress):
    """Use it in a `with` block, which leaves only the messages on the node."""

    def __init__(self, node_id: str | None, model: Any = None) -> None:
        """Previews need the `model`."""
        self._node_id = node_id
        self._model = model
        self._phase = self._time_left = self._result = ""
        self._bar: Any = None
        self._previewer: Any = None
        self.messages: list[str] = []
        self._passing_warnings: list[str] = []

    def __enter__(self) -> "NodeProgress":
        return self

    def __exit__(self, *_: object) -> None:
        self._phase = self._time_left = ""
        self._show()

    @property
    def ui(self) -> dict[str, list[str]]:
        """As a node's `ui`, the messages also reach API clients, in the history."""
        return {"text": self.messages}

    def update(self, phase: str, done: int, total: int) -> None:
        comfy.model_management.throw_exception_if_processing_interrupted()
        if phase != self._phase:
            self._phase = phase
            self._bar = comfy.utils.ProgressBar(total, self._node_id)
            self._show()
        self._bar.update_absolute(done, total)

    def time_left(self, seconds: float | None) -> None:
        if (text := describe_time_left(seconds)) != self._time_left:
            self._time_left = text
            self._show()

    def preview(self, latent: Tensor) -> None:
        if self._previewer is None:
            # ComfyUI's default is no preview, but a render takes minutes, and the cheap one costs nothing.
            colours = self._model.model.latent_format
            chosen = latent_preview.get_previewer(self._model.load_device, colours)
            factors = colours.latent_rgb_factors, colours.latent_rgb_factors_bias
            self._previewer = chosen or latent_preview.Latent2RGBPreviewer(*factors)
        picture = self._previewer.decode_latent_to_preview_image(
            "JPEG", latent[:, :, latent.shape[2] // 2 :]
        )
        self._bar.update_absolute(self._bar.current, preview=picture)

    def note(self, message: str) -> None:
        super().note(message)
        self._add(message)

    def result(self, message: str) -> None:
        self.messages = [other for other in self.messages if other != self._result]
        self._result = message
        self.note(message)

    def warn(self, message: str) -> None:
        super().warn(message)
        self._add(f"Warning: {message}")

    def replace_warnings(self, messages: Sequence[str]) -> None:
        self.messages = [other for other in self.messages if other not in self._passing_warnings]
        self._passing_warnings = [f"Warning: {message}" for message in messages]
        super().replace_warnings(messages)
        self._show()

    def _add(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)
            self._show()

    def _show(self) -> None:
        text = "\n".join(
            filter(None, [self._phase and f"{self._phase}…", self._time_left, *self.messages])
        )
        server = getattr(PromptServer, "instance", None)
        if server and self._node_id is not None and (text or self._node_id in _SHOWING):
            (_SHOWING.add if text else _SHOWING.discard)(self._node_id)
            # The page reads it as HTML, and messages quote the user's own text. It ignores an empty one.
            server.send_progress_text(
                html.escape(text, quote=False) or " ", self._node_id, server.client_id
            )
