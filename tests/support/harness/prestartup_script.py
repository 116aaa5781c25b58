"""ComfyUI runs this before it imports torch. `__init__.py` turns garbage collection on again."""

import gc

gc.disable()
