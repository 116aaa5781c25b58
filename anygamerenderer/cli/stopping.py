"""Ctrl-C and SIGTERM end a command by an exception, so that it cancels its job and removes its scratch files.

The exception is raised in whatever code is running. If that is a finalizer, such as those that follow each HTTP
request, Python drops it. So the signal is also remembered, and raised again at the next report of progress.
"""

import signal
import sys
from types import FrameType

_received: int | None = None


def listen_for_stop() -> None:
    signal.signal(signal.SIGTERM, _on_signal)
    # A shell starts a background job deaf to Ctrl-C, which is then meant for another program.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _on_signal)


def raise_if_stopped() -> None:
    if _received == signal.SIGINT:
        raise KeyboardInterrupt
    if _received is not None:
        sys.exit(128 + _received)


def _on_signal(number: int, _frame: FrameType | None) -> None:
    global _received
    _received = number
    raise_if_stopped()
