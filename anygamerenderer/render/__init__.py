"""Stages 1 and 4: the LoRA check, the recipe, and the pipeline that runs it on an engine."""
