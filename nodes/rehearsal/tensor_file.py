"""Writing a safetensors file one tensor at a time. safetensors' own writer wants all 66 GB in memory at once."""

import json
from collections.abc import Iterator
from pathlib import Path

import comfy.model_management
import torch
from torch import Tensor

from ...anygamerenderer.weights.headers import LENGTH_BYTES

NamedTensors = Iterator[tuple[str, Tensor]]

_HEADER_BYTES = 2**19 - LENGTH_BYTES
"""The space set aside for the header, and filled up with spaces, because it is known only at the end."""
_ALIGNMENT = 16
_TYPE_NAMES = {
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.int8: "I8",
    torch.uint8: "U8",
}


def write_tensors(path: Path, tensors: NamedTensors) -> int:
    """Write a new file, never replacing one, and return its size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {}
    written = 0
    with path.open("xb") as file:
        file.seek(LENGTH_BYTES + _HEADER_BYTES)
        for name, tensor in _aligned_first(tensors):
            comfy.model_management.throw_exception_if_processing_interrupted()
            offsets = [written, written + tensor.nbytes]
            header[name] = {
                "dtype": _TYPE_NAMES[tensor.dtype],
                "shape": tensor.shape,
                "data_offsets": offsets,
            }
            data = tensor.cpu().contiguous().flatten().view(torch.uint8)
            written += file.write(data.numpy().data)
        text = json.dumps(header).encode()
        assert len(text) <= _HEADER_BYTES
        file.seek(0)
        file.write(_HEADER_BYTES.to_bytes(LENGTH_BYTES, "little") + text.ljust(_HEADER_BYTES))
    return path.stat().st_size


def _aligned_first(tensors: NamedTensors) -> NamedTensors:
    """Put last, the widest first, the few small tensors that would misalign the others: the format allows no gaps."""
    unaligned = []
    for name, tensor in tensors:
        if tensor.nbytes % _ALIGNMENT:
            unaligned.append((name, tensor))
        else:
            yield name, tensor
    yield from sorted(unaligned, key=lambda named: -named[1].element_size())
