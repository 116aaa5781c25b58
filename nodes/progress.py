"""Progress, previews and messages on a node, and cancelling."""

from typing import Any

import comfy.model_management
import comfy.utils
import latent_preview
from server import PromptServer
from torch import Tensor

from ..anygamerenderer.progress import Progress


class NodeProgress(Progress):
    def __init__(self, node_id: str | None, model: Any = None) -> None:
        """Previews need the `model`."""
        self._node_id, self._model = node_id, model
        self._phase = ""
        self._bar: Any = None
        self._previewer: Any = None
        self.messages: list[str] = []

    def update(self, phase: str, done: int, total: int) -> None:
        comfy.model_management.throw_exception_if_processing_interrupted()
        if phase != self._phase:
            self._phase, self._bar = phase, comfy.utils.ProgressBar(total, self._node_id)
            self._show()
        self._bar.update_absolute(done, total)

    def preview(self, latent: Tensor) -> None:
        if self._previewer is None:
            # ComfyUI's default is no preview, but a render takes minutes, and the cheap one costs nothing.
            colours = self._model.model.latent_format
            self._previewer = latent_preview.get_previewer(
                self._model.load_device, colours
            ) or latent_preview.Latent2RGBPreviewer(colours.latent_rgb_factors, colours.latent_rgb_factors_bias)
        middle = latent[:, :, latent.shape[2] // 2 :]
        self._bar.update_absolute(
            self._bar.current, preview=self._previewer.decode_latent_to_preview_image("JPEG", middle)
        )

    def note(self, message: str) -> None:
        super().note(message)
        self._add(message)

    def warn(self, message: str) -> None:
        super().warn(message)
        self._add(f"Warning: {message}")

    def finish(self) -> dict[str, list[str]]:
        """Leave only the messages on the node. Returned as the node's `ui`, they also reach API clients' history."""
        self._phase = ""
        self._show()
        return {"text": self.messages}

    def _add(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)
            self._show()

    def _show(self) -> None:
        lines = [*self.messages, *([f"{self._phase}…"] if self._phase else [])]
        server = getattr(PromptServer, "instance", None)
        if server and self._node_id is not None and lines:
            server.send_progress_text("\n".join(lines), self._node_id, server.client_id)
