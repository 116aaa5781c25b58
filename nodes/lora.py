"""Stage 1."""

from pathlib import Path
from typing import Any

import comfy.lora
import folder_paths
from comfy_api.latest import io

from ..anygamerenderer.errors import InputError
from ..anygamerenderer.render.lora import LORA_FILE, Layers, layer_names, load_lora, lora_key
from .inputs import CATEGORY
from .models import check_model, warn_if_fl2va
from .progress import NodeProgress


def adapted_layers(network: Any) -> Layers:
    """From the layers' declared widths: a quantised weight's own shape may be packed."""
    modules = {layer: network.get_submodule(layer) for layer in layer_names(len(network.blocks))}
    return {layer: (module.out_features, module.in_features) for layer, module in modules.items()}


def apply_lora(model: Any, path: Path, strength: float) -> Any:
    """Merged by the patcher. A bypass adapter would miss `fc2` on int8 weights, and costs memory at every step."""
    layers = adapted_layers(model.model.diffusion_model)
    weights = {lora_key(layer): f"diffusion_model.{layer}.weight" for layer in layers}
    patched = model.clone()
    applied = patched.add_patches(comfy.lora.load_lora(load_lora(path, layers), weights), strength)
    if skipped := sorted(set(weights.values()) - set(applied)):
        raise InputError(
            f"{path.name}: ComfyUI did not apply it to {len(skipped)} of {len(weights)} layers (first: {skipped[0]}). "
            "Connect the model straight from Load Diffusion Model."
        )
    return patched


class AGRApplyLoRA(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AGRApplyLoRA",
            display_name="Apply LoRA (AGR)",
            category=CATEGORY,
            description="Stage 1. Merges the AnyGameRenderer LoRA into MiniMax-H3, after checking that all of it fits.",
            inputs=[
                io.Model.Input("model", tooltip="MiniMax-H3 Ref2VA (bf16, pruned or int8), from Load Diffusion Model."),
                io.Combo.Input(
                    "lora_name",
                    options=folder_paths.get_filename_list("loras"),
                    tooltip=f"{LORA_FILE}, in models/loras.",
                ),
                io.Float.Input(
                    "strength",
                    default=1.0,
                    min=0.0,
                    max=2.0,
                    step=0.05,
                    tooltip="1 is as trained; 0 is the base model.",
                ),
            ],
            outputs=[io.Model.Output(tooltip="The model with the LoRA.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(cls, model: Any, lora_name: str, strength: float) -> io.NodeOutput:
        check_model(model)
        with NodeProgress(cls.hidden.unique_id) as progress:
            warn_if_fl2va(model, progress)
            patched = apply_lora(model, Path(folder_paths.get_full_path_or_raise("loras", lora_name)), strength)
            progress.note(f"Applied to all {len(adapted_layers(model.model.diffusion_model))} layers.")
        return io.NodeOutput(patched, ui=progress.ui)
