from comfy_api.latest import io

from .compare import AGRCompare
from .inspect import AGRInspect
from .routes import add_routes

NODES: list[type[io.ComfyNode]] = [AGRInspect, AGRCompare]

add_routes()
