"""How the library tells a front what it is doing."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger("anygamerenderer")


class Progress:
    """Logs messages and ignores progress. Fronts override it; to cancel, they raise from `update`."""

    def update(self, phase: str, done: int, total: int) -> None:
        """`done` of `total` units of `phase` are finished."""

    def preview(self, latent: "Tensor") -> None:
        """The model's current guess at the finished video latent."""

    def note(self, message: str) -> None:
        log.info("AnyGameRenderer: %s", message)

    def warn(self, message: str) -> None:
        log.warning("AnyGameRenderer: %s", message)
