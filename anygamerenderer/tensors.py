"""Checks of tensors that the weights and the recipe share."""

from torch import Tensor


def is_finite(values: Tensor) -> bool:
    """Any NaN or infinity shows in the extremes, which are far quicker to find than a test of each value."""
    return not values.numel() or bool(values.amin().isfinite() & values.amax().isfinite())
