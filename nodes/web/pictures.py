"""Frames as the page is sent them."""

import base64
import io

from PIL import Image

from ...anygamerenderer.video.canvas import Frame
from ...anygamerenderer.video.still import as_png


def png_url(frame: Frame) -> str:
    return f"data:image/png;base64,{base64.b64encode(as_png(frame)).decode()}"


def data_url(frame: Frame) -> str:
    data = io.BytesIO()
    Image.fromarray(frame).save(data, "jpeg", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
