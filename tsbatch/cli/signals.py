"""Ending a command cleanly when it is told to stop, or loses its terminal."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tsbatch.files import remove_scratch_files

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_GRACE_SECONDS = 5


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the block as Ctrl-C does, and then end the process as usual."""
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        if received:  # a signal often comes twice, and must not cut the clean-up short
            return
        received.append(number)
        # Cleaning up can block, as on a pipe that nobody reads.
        threading.Timer(_GRACE_SECONDS, _end_now, [number]).start()
        raise KeyboardInterrupt

    # A signal that is ignored, as under nohup, stays so. Only the main thread can have handlers.
    is_main = threading.current_thread() is threading.main_thread()
    handled = [it for it in _SIGNALS if is_main and signal.getsignal(it) == signal.SIG_DFL]
    try:
        for number in handled:
            signal.signal(number, interrupt)
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
            os._exit(128 + received[0])  # a container's first process survives its own signal


def _end_now(number: int) -> None:
    remove_scratch_files()
    os._exit(128 + number)
