"""comfy-kitchen's fused kernels in our blocks. Its residual needs a newer version than ComfyUI 0.33.0 pins."""

import pytest
from sparse_cases import relative


@pytest.fixture(scope="module")
def has_residual(comfy):
    def inside(host):
        import inspect

        import comfy_kitchen

        return "residual" in inspect.signature(comfy_kitchen.int8_linear).parameters

    return comfy.call(inside)


def sample_with(host, weights, mode, kernel, error):
    """Our result, with `kernel` off by `error` where our blocks call it, and that of ComfyUI's own blocks."""
    from contextlib import nullcontext
    from unittest.mock import patch

    import comfy_kitchen

    real = getattr(comfy_kitchen, kernel)
    calls = []

    def watched(*args, **kwargs):
        if kernel == "int8_linear" and "residual" not in kwargs:
            return real(*args, **kwargs)
        calls.append(len(args[0]))
        return real(*args, **kwargs) * (1 + error)

    watched.__wrapped__ = real
    model = host.model(weights, mode=mode)
    streaming = host.streaming if mode == "merged" else nullcontext
    with streaming(), host.small_chunks(), patch.object(comfy_kitchen, kernel, watched):
        ours, record = host.sample_fast(model, speed="exact", steps=2)
    with streaming():
        stock, _ = host.sample_fast(host.with_stock_blocks(model), speed="exact", steps=2)
    return max(calls, default=0), record, list(zip(ours, stock, strict=True))


@pytest.mark.parametrize("error", [0, 0.001])
@pytest.mark.parametrize(("weights", "kernel"), [("float", "rms_adaln"), ("int8", "int8_linear")])
def test_a_kernel_runs_on_whole_chunks_only_if_it_exists_and_is_right(
    comfy, has_residual, weights, kernel, error
):
    most_rows, record, results = comfy.call(sample_with, weights, "merged", kernel, error)
    is_used = error == 0 and (kernel == "rms_adaln" or has_residual)
    assert (most_rows > 64, record["fused_blocks"].get(kernel, 0)) == (is_used, 2 * is_used)
    assert record["dense_because"] is None
    assert all(relative(*pair) < (3e-3 if weights == "int8" else 1e-5) for pair in results)


def test_the_residual_is_not_fused_past_a_side_branch(comfy):
    most_rows, record, results = comfy.call(sample_with, "int8", "auto", "int8_linear", 0)
    assert (most_rows, record["fused_blocks"]) == (0, {"rms_adaln": 2})
    assert all(relative(*pair) < 3e-3 for pair in results)


def test_in_bf16_the_norm_passes_with_ordinary_gains_and_not_with_gains_too_small_to_fold(comfy):
    def inside(host):
        import torch

        network = host.model(lora=False).model.diffusion_model
        block = network.blocks[0].to(torch.bfloat16)
        torch.manual_seed(0)
        x = torch.randn(80, len(block.norm1.weight), dtype=torch.bfloat16)
        time = torch.zeros(1, block.adaln_proj.linear.in_features, dtype=torch.bfloat16)
        args = {"img": x, "t_emb": time, "mod_segments": [(0, 80, 0)], "rope_freqs": None}
        layers = host.module("nodes.engine.fused").FusedLayers
        verdicts = []
        for gain in (1, 0.01):
            block.norm1.weight.data.uniform_(0.5 * gain, 1.5 * gain)
            block.adaln_proj.linear.bias.data.normal_(0, 0.3 * gain)
            verdicts.append(sorted(layers(block, args).passing_kernels(x)))
        return verdicts

    assert comfy.call(inside) == [["rms_adaln"], []]
