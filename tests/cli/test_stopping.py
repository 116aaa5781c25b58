"""Ctrl-C and SIGTERM stop a command, also where Python drops the exception that they raise."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

COMMAND = """
import io, signal, weakref
from anygamerenderer.cli import main
from anygamerenderer.cli.app import app
from anygamerenderer.cli.console import ConsoleProgress

def send():
    signal.raise_signal(signal.{stop})

def send_in_a_finalizer():
    weakref.finalize(set(), send)

def send_as_a_stream_is_collected():
    class Response(io.IOBase):
        def close(self):
            send()

    Response()

@app.command()
def work():
    with ConsoleProgress() as progress:
        try:
            {sender}()
            print("step 1")
            progress.update("Sampling", 1, 2)
            print("step 2")
        finally:
            progress.note("cleaned up")

signal.signal(signal.SIGINT, signal.{inherited})
main()
"""


def run(stop, sender, inherited="default_int_handler"):
    """Return the exit status, and the steps that were done."""
    script = COMMAND.format(stop=stop, sender=sender, inherited=inherited)
    done = subprocess.run([sys.executable, "-c", script, "work"], capture_output=True, text=True)
    assert done.stderr.endswith("cleaned up\n")
    return done.returncode, done.stdout.splitlines()


@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_a_signal_stops_the_work_at_once(stop):
    assert run(stop, "send") == (128 + signal.Signals[stop], [])


@pytest.mark.parametrize(
    ("stop", "sender"),
    [("SIGINT", "send_in_a_finalizer"), ("SIGTERM", "send_as_a_stream_is_collected")],
)
def test_a_signal_whose_exception_is_dropped_stops_the_work_at_its_next_step(stop, sender):
    assert run(stop, sender) == (128 + signal.Signals[stop], ["step 1"])


def test_a_background_job_stays_deaf_to_ctrl_c():
    assert run("SIGINT", "send", inherited="SIG_IGN") == (0, ["step 1", "step 2"])
