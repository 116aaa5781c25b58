from comfy_api.latest import io

NODES: list[type[io.ComfyNode]] = []
