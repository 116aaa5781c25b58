"""Another process that stops in the middle of one of the blocks of `anygamerenderer.files`."""

import subprocess
import sys
from contextlib import contextmanager

_SCRIPT = """
import sys
from pathlib import Path
from anygamerenderer import files

with getattr(files, sys.argv[1])(Path(sys.argv[2])) as held:
    if isinstance(held, Path):
        (held / "window" if held.is_dir() else held).write_text("half")
    print("held", flush=True)
    sys.stdin.read()
"""


@contextmanager
def holding(function, path):
    """Yield a function that kills the process, which is by then inside `with function(path)`."""
    line = [sys.executable, "-c", _SCRIPT, function, path]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"held"

        def kill():
            process.kill()
            process.wait()

        yield kill
