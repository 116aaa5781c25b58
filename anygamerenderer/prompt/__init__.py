"""From a short spec to the caption that the LoRA was trained on."""
