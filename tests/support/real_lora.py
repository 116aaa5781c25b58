"""The published LoRA's and adapters' names and shapes, written out apart from the product's own naming."""

_WIDTHS = {
    "attn_qkv_proj": (3 * 56 * 128, 5376),
    "attn_out_proj": (5376, 56 * 128),
    "mlp_fc1": (2 * 14336, 5376),
    "mlp_fc2": (5376, 14336),
}
REAL_SHAPES = {
    f"lora_unet_blocks_{block}_{kind}.{part}": shape
    for block in range(50)
    for kind, (outputs, inputs) in _WIDTHS.items()
    for part, shape in (
        ("lora_down.weight", (128, inputs)),
        ("lora_up.weight", (outputs, 128)),
        ("alpha", ()),
    )
}
_KEY = "lora_unet_blocks_31_mlp_fc2.lora_up.weight"
RENAMED = {
    key.replace("fc2", "fc3") if key == _KEY else key: shape for key, shape in REAL_SHAPES.items()
}
MISSHAPEN = {**REAL_SHAPES, _KEY: (5375, 128)}

_OWNERS = [f"blocks.{n}" for n in range(50)] + [f"token_refiner.blocks.{n}" for n in range(2)]
REAL_ADAPTER = {
    f"diffusion_model.{owner}.{kind.replace('_', '.', 1)}.{part}.weight": shape
    for owner in _OWNERS
    for kind, (outputs, inputs) in _WIDTHS.items()
    for rank in [384 if kind == "attn_qkv_proj" else 128]
    for part, shape in (("lora_A", (rank, inputs)), ("lora_B", (outputs, rank)))
}
"""The six-step adapter's. The eight-step one has an alpha for each layer too."""
ADAPTER_ALPHAS = {key.replace("lora_A.weight", "alpha"): () for key in REAL_ADAPTER if "_A" in key}
