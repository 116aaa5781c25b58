"""What each kernel, dense or sparse, declares about itself. The trial reads it; nothing is guessed from a name."""

from dataclasses import dataclass

TOLERANCE = 0.02
"""The limit on a row's relative L2 error. Rounding to bfloat16 costs about 0.004; a broken kernel is off by about 1."""
INT8_TOLERANCE = 0.15
"""The same for a kernel that rounds q and k to int8. At the real model's magnitudes, that costs the worst row 0.085."""


@dataclass(frozen=True)
class KernelProperties:
    tolerance: float = TOLERANCE
    raced_on_cuda: bool = True
    """Whether `auto` times it against the others on a CUDA GPU. It can always be asked for by name."""
    raced_elsewhere: bool = True

    def is_raced_on(self, device_type: str) -> bool:
        return self.raced_on_cuda if device_type == "cuda" else self.raced_elsewhere


PROPERTIES = {
    # Plain SDPA only picks among torch's other kernels, so it is the last resort.
    "sdpa": KernelProperties(raced_on_cuda=False, raced_elsewhere=False),
    "int8": KernelProperties(tolerance=INT8_TOLERANCE),
    "triton-int8": KernelProperties(tolerance=INT8_TOLERANCE),
    # It is compiled for each shape and runs a head at a time. On CUDA it needs Triton, as our own kernel does.
    "flex": KernelProperties(raced_on_cuda=False, raced_elsewhere=False),
    # On CUDA it rounds to int8. Elsewhere comfy-kitchen has only a reference, which scores every pair.
    "sol": KernelProperties(tolerance=INT8_TOLERANCE, raced_elsewhere=False),
}
"""The kernels that differ from the defaults."""


def properties_of(name: str) -> KernelProperties:
    return PROPERTIES.get(name, KernelProperties())
