"""AnyGameRenderer for ComfyUI. ComfyUI imports this file; the logic is in `anygamerenderer`."""

import logging
from typing import Any

WEB_DIRECTORY = "js"


async def comfy_entrypoint() -> Any:
    try:
        from .nodes import AnyGameRenderer
    except Exception:  # ComfyUI would log one line, with no traceback
        logging.exception("AnyGameRenderer could not be loaded. It needs ComfyUI 0.33.0 or later.")
        raise
    return AnyGameRenderer()
