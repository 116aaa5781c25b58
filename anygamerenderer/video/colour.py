"""From a decoded frame to upright RGB with the right colours."""

import av
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter
from PIL import Image

from ..errors import InputError
from .canvas import Frame, Size, scaled

# FFmpeg's AVColorTransferCharacteristic values.
_HDR_TRANSFERS = {16: "PQ (HDR10)", 18: "HLG"}
# By AVColorSpace value. Anything else, untagged video included, is BT.601, as it is for upstream.
_MATRICES = {1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M}
_BT2020 = (9, 10)


def check_standard_range(transfer: int, matrix: int, name: str) -> None:
    """Refuse HDR and wide-gamut video. `transfer` and `matrix` are FFmpeg's codes."""
    kind = _HDR_TRANSFERS.get(transfer) or ("BT.2020" if matrix in _BT2020 else None)
    if kind:
        raise InputError(
            f"{name}: is HDR or wide-gamut video ({kind}), whose proxy colours would come out wrong. "
            "Record with HDR off, or convert it to SDR BT.709."
        )


def to_pixels(frame: av.VideoFrame, size: Size, scaler: VideoReformatter | None = None) -> Frame:
    """The frame as upright RGB of the given size.

    It is scaled in its own pixel format by FFmpeg's Lanczos, which takes a third of the time of
    Pillow's, and then converted as upstream converts it.
    """
    turns = quarter_turns(frame)
    matrix = _MATRICES.get(frame.colorspace, Colorspace.ITU601)
    levels = frame.color_range
    stored = Size(*reversed(size)) if turns % 2 else size
    transparent = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    if not transparent:
        frame = (scaler or VideoReformatter()).reformat(
            frame, *stored, interpolation="LANCZOS", src_color_range=levels, dst_color_range=levels
        )
    pixels = frame.to_ndarray(
        format="rgba" if transparent else "rgb24",
        src_colorspace=matrix,
        # RGB has no matrix, but PyAV 16 ignores the source's unless this one differs from it.
        dst_colorspace=Colorspace.ITU601 if matrix == Colorspace.ITU709 else Colorspace.ITU709,
        src_color_range=levels,
        dst_color_range="JPEG",
    ).astype(np.uint8, copy=False)
    if transparent:
        pixels = scaled(Image.fromarray(pixels), stored)
    return np.rot90(pixels, turns)


def quarter_turns(frame: av.VideoFrame) -> int:
    """How many anticlockwise quarter turns bring the frame upright."""
    return round(frame.rotation / 90) % 4
