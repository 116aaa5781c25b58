"""What is known of the stock or third-party sampler that runs our model."""

import inspect
from typing import Any

from ...anygamerenderer.attention.tuning import ADDS_NOISE

_NEVER_ADD_NOISE = {"res_multistep", "res_multistep_cfg_pp"}
"""These take a source of noise, but do not use it."""


def sampler_name(sampler: Any) -> str | None:
    """The name of one of ComfyUI's own samplers, such as `euler`, or None for any other."""
    function = getattr(sampler, "sampler_function", None)
    if function and str(getattr(function, "__module__", "")).startswith("comfy."):
        return function.__name__.removeprefix("sample_")
    return None


def why_no_cache(sampler: Any) -> str | None:
    """Why no step may be skipped under this sampler. After fresh noise, the last step says little about the next."""
    name = sampler_name(sampler)
    if name is None:
        return "the sampler is not one of ComfyUI's own, and may add noise at each step"
    parameters = inspect.signature(sampler.sampler_function).parameters
    options = {key: parameter.default for key, parameter in parameters.items()}
    options |= sampler.extra_options
    takes_noise = "noise_sampler" in options and name not in _NEVER_ADD_NOISE
    is_silenced = 0 in (options.get("eta"), options.get("s_noise"))
    is_noisy = takes_noise or options.get("s_churn")
    return ADDS_NOISE if is_noisy and not is_silenced else None
