"""From a decoded frame to an upright RGB picture with the right colours."""

import av
from av.video.reformatter import Colorspace
from PIL import Image

from ..errors import InputError

# FFmpeg's AVColorTransferCharacteristic values.
_HDR_TRANSFERS = {16: "PQ (HDR10)", 18: "HLG"}
# By AVColorSpace value. Anything else, untagged video included, is BT.601, as it is for upstream.
_MATRICES = {1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M}
_BT2020 = (9, 10)


def check_standard_range(transfer: int, matrix: int, name: str) -> None:
    kind = _HDR_TRANSFERS.get(transfer) or ("BT.2020" if matrix in _BT2020 else None)
    if kind:
        raise InputError(
            f"{name}: is HDR or wide-gamut video ({kind}), whose proxy colours would come out wrong. "
            "Record with HDR off, or convert it to SDR BT.709."
        )


def to_picture(frame: av.VideoFrame) -> Image.Image:
    transparent = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    matrix = _MATRICES.get(frame.colorspace, Colorspace.ITU601)
    pixels = frame.to_ndarray(
        format="rgba" if transparent else "rgb24",
        src_colorspace=matrix,
        dst_colorspace=matrix,
        src_color_range=frame.color_range,
        dst_color_range="JPEG",
    )
    picture = Image.fromarray(pixels)
    turn = quarter_turns(frame)
    return picture.rotate(90 * turn, expand=True) if turn else picture


def quarter_turns(frame: av.VideoFrame) -> int:
    """Anticlockwise, to bring the frame upright."""
    return round(frame.rotation / 90) % 4
