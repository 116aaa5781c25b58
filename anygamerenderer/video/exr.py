"""OpenEXR pictures, as Unreal's Movie Render Queue and Blender write them: linear light, decoded by FFmpeg."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import InputError

EXR_MAGIC = b"\x76\x2f\x31\x01"
# Flags in the file's sixth byte.
_TILED = 0x02
_DEEP_OR_MULTIPART = 0x18
_BT709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
_LIGHT = np.linspace(0, 1, 65536)
_CURVE = np.where(_LIGHT <= 0.0031308, 12.92 * _LIGHT, 1.055 * _LIGHT ** (1 / 2.4) - 0.055)
_SRGB = (255 * _CURVE).round().astype(np.uint8)
"""The sRGB level of each 16-bit level of linear light."""


def exr_size(path: Path) -> tuple[int, int]:
    """The picture's size, from its header alone. A header that cannot be obeyed is refused."""
    with path.open("rb") as file:
        header = _header(file)
    try:
        left, top, right, bottom = struct.unpack("<4i", header[b"displayWindow"])
        stated = header.get(b"chromaticities")
        gamut = struct.unpack("<8f", stated) if stated else _BT709
        (pixel_aspect,) = struct.unpack("<f", header.get(b"pixelAspectRatio", bytes(4)))
        channels = header[b"channels"]
    except (KeyError, struct.error) as error:
        raise OSError("its EXR header is incomplete") from error
    if not np.allclose(gamut, _BT709, atol=0.005):
        raise InputError(
            f"{path}: has chromaticities other than sRGB's, as ACES has. Export it as linear sRGB (BT.709)."
        )
    if pixel_aspect > 0 and abs(pixel_aspect - 1) > 0.01:
        raise InputError(f"{path}: has pixels that are not square. Export it with square ones.")
    if not {b"R", b"Y"} & _channel_names(channels):
        raise InputError(
            f"{path}: is an EXR with named layers and no main picture. Export a single layer, as RGB."
        )
    return right - left + 1, bottom - top + 1


def _header(file: BinaryIO) -> dict[bytes, bytes]:
    """The attributes by name. Each is stored as its name, its type, its size and its value."""
    attributes = {}
    if file.read(8)[:4] == EXR_MAGIC:
        while name := _word(file):
            _word(file)
            attributes[name] = file.read(int.from_bytes(file.read(4), "little"))
    return attributes


def _channel_names(channels: bytes) -> set[bytes]:
    file = io.BytesIO(channels)
    names = set()
    while name := _word(file):
        names.add(name)
        file.read(16)  # its type and sampling
    return names


def _word(file: BinaryIO) -> bytes:
    return b"".join(iter(lambda: file.read(1).strip(b"\0"), b""))


def _is_cut_short(data: bytes) -> bool:
    """Whether the last block of pixels runs past the end. The blocks' offsets lie between the header and them."""
    file = io.BytesIO(data)
    if not _header(file) or data[5] & _DEEP_OR_MULTIPART:
        return False
    first = len(data)
    last = 0
    while file.tell() < first:
        offset = int.from_bytes(file.read(8), "little")
        first = min(first, offset)
        last = max(last, offset)
    size_at = last + (16 if data[5] & _TILED else 4)  # after the tile's or the row's position
    return size_at + 4 + int.from_bytes(data[size_at : size_at + 4], "little") > len(data)


def read_exr(path: Path) -> Image.Image:
    """The picture in 8-bit sRGB, with its alpha. Light brighter than white is clipped."""
    data = path.read_bytes()
    if _is_cut_short(data):  # FFmpeg would show the missing rows as black
        raise OSError("it is truncated")
    decoder = av.CodecContext.create("exr", "r")
    try:
        (frame,) = decoder.decode(av.Packet(data)) + decoder.decode(None)
    except av.error.PatchWelcomeError as error:
        raise InputError(
            f"{path}: is a kind of EXR that FFmpeg does not read. Export flat RGB, with ZIP or PIZ compression."
        ) from error
    except av.FFmpegError as error:
        raise OSError(error.strerror) from error
    if "f" not in frame.format.name:
        raise InputError(f"{path}: is an EXR of integers. Export it as half or full floats.")
    channels = [np.fmin(np.fmax(channel, 0), 1) for channel in _channels(frame)]  # NaN becomes 0
    alpha = [channels.pop()] if len(channels) in (2, 4) else []
    if alpha:  # EXR's colours are premultiplied
        divisor = alpha[0].clip(1e-6)
        channels = [np.fmin(channel / divisor, 1) for channel in channels]
    bands = [_SRGB.take((65535 * channel).astype(np.uint16)) for channel in channels]
    bands += [(255 * channel).round().astype(np.uint8) for channel in alpha]
    mode = ("L", "LA", "RGB", "RGBA")[len(bands) - 1]
    return Image.merge(mode, [Image.fromarray(band) for band in bands])


def _channels(frame: av.VideoFrame) -> list[NDArray[np.float32]]:
    """A float frame's red, green and blue, or its grey, and then any alpha. PyAV converts no planar half floats."""
    kind = "float16" if "f16" in frame.format.name else "float32"
    rows = [np.frombuffer(bytes(plane), kind).reshape(frame.height, -1) for plane in frame.planes]
    if len(rows) == 1:
        count = len(frame.format.components)
        rows = [rows[0][:, index::count] for index in range(count)]
    else:
        rows.insert(0, rows.pop(2))  # the planes are green, blue and red
    return [channel[:, : frame.width].astype(np.float32) for channel in rows]
