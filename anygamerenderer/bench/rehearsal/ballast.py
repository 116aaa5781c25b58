"""A script for ComfyUI's interpreter: it describes the GPU, and holds its memory back to imitate a smaller card.

Its argument is the bytes to leave free, if any are to be held. It prints one line of JSON, and holds them until its
standard input closes. It needs torch alone.
"""

import json
import sys


def main() -> None:
    import torch

    if not torch.cuda.is_available():
        print("null")
        return
    free, total = torch.cuda.mem_get_info()
    held = max(0, free - int(sys.argv[1])) if sys.argv[1:] else 0
    ballast = torch.empty(held, dtype=torch.uint8, device="cuda")
    taken = total - torch.cuda.mem_get_info()[0] if held else 0
    print(json.dumps({"total_bytes": total, "withheld_bytes": taken}), flush=True)
    if len(ballast):
        sys.stdin.read()


if __name__ == "__main__":
    main()
