"""A process that reads large bodies and writes large replies, which would hold the GIL for seconds.

Not a ProcessPoolExecutor: that copies each array while holding the GIL, breaks for good when one
process dies, and leaves its processes behind after `kill -9`. Here arrays go straight between their
memory and a pipe, and a helper ends when its pipe does.
"""

import logging
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from subprocess import PIPE, Popen, TimeoutExpired
from typing import Any, Generic, SupportsIndex, TypeVar

import numpy as np

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason

Value = TypeVar("Value")

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import work; work()"
_SECONDS_TO_EXIT = 5
_KILLED = -9  # SIGKILL, which is how Linux ends a process when memory runs out
_log = logging.getLogger("tsbatch")


@dataclass(slots=True)
class Sealed(Generic[Value]):
    """A value that passes through other processes as plain bytes until one of them opens it."""

    _value: Value | None
    _pickled: Any = None

    def open(self) -> Value:
        value: Value = self._value if self._pickled is None else pickle.loads(self._pickled)  # type: ignore[assignment]
        return value

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        pickled = pickle.dumps(self._value, 5) if self._pickled is None else self._pickled
        return Sealed, (None, pickle.PickleBuffer(pickled))


class Helper:
    """One thread at a time may call it. It starts its process when it has none."""

    def __init__(self) -> None:
        self.killed = False
        self._context: object = None
        self._process: Popen[bytes] | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def call(self, context: object, function: Callable[..., Any], *arguments: object) -> Any:
        """The result of `function(context, *arguments)` and its error, of which one is None.

        The context is sent only when it is another one.
        """
        fate = "could not start"
        try:
            process = self._running_process()
            fate = "died"
            _send(
                process.stdin, (None if context is self._context else context, function, arguments)
            )
            self._context = context or self._context
            return _receive(process.stdout)
        except (OSError, EOFError) as error:
            message = f"The process that reads tables and large bodies {fate}: {self._cause(error)}"
            if not self.killed:
                _log.error(message)
            self.close()
            return None, HttpError(Reason.unavailable, message)

    def kill(self) -> None:
        """From any thread, and for good."""
        self.killed = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(OSError), process:  # closes its pipes, and waits for it
                pass

    def _running_process(self) -> Popen[bytes]:
        if self._process is None or not self.is_running:
            self.close()
            command = [sys.executable, "-c", _START, *sys.path]
            self._process = Popen(command, stdin=PIPE, stdout=PIPE)
            if self.killed:  # before there was a process to kill
                self._process.kill()
            self._context = None
            _receive(self._process.stdout)
        return self._process

    def _cause(self, error: Exception) -> str:
        if self._process is None:
            return f"{error}."
        try:
            status = self._process.wait(_SECONDS_TO_EXIT)
        except TimeoutExpired:
            return "it closed its pipe."
        if status == _KILLED:
            return "it was killed, perhaps for lack of memory. Try again, or send less at once."
        how = f"signal {-status}" if status < 0 else f"status {status}"
        return f"it ended with {how}. What it printed is in the service's log."


def work() -> None:
    """A helper's life."""
    for number in signal.SIGINT, signal.SIGTERM:  # the server finishes accepted work first
        signal.signal(number, signal.SIG_IGN)
    calls, results = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        _send(results, None)  # it has started
        context = None
        while True:
            given, function, arguments = _receive(calls)
            context = given or context
            _send(results, _attempt(context, function, arguments))
            del arguments


def _attempt(context: object, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    try:
        return function(context, *arguments), None
    except (HttpError, InputError) as error:
        return None, error
    except Exception:
        return None, RuntimeError(f"A helper failed.\n{traceback.format_exc()}")


def _send(pipe: Any, value: object) -> None:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    pipe.write(np.array([len(parts), *map(len, parts)], np.int64).data)
    for part in parts:
        pipe.write(part)
    pipe.flush()


def _receive(pipe: Any) -> Any:
    def read(size: int) -> Any:
        part = np.empty(size, np.uint8)
        if pipe.readinto(part) != size:
            raise EOFError
        return part

    (count,) = read(8).view(np.int64)
    pickled, *buffers = [read(size).data for size in read(8 * count).view(np.int64)]
    return pickle.loads(pickled, buffers=buffers)
