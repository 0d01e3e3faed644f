"""Processes that read large bodies and write large replies, which would hold the GIL for seconds.

Not a ProcessPoolExecutor: that copies each array while holding the GIL, breaks for good when one
process dies, and leaves its processes behind after `kill -9`. Here arrays go straight between their
memory and a pipe, and a worker ends when its pipe does.
"""

import asyncio
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from subprocess import PIPE, Popen
from typing import Any, Generic, SupportsIndex, TypeVar

import numpy as np

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason

Value = TypeVar("Value")

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import work; work()"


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


class Workers:
    """Up to `count` processes, each started when first needed and given `context` once."""

    def __init__(self, count: int, context: object) -> None:
        self._context = context
        self._threads = ThreadPoolExecutor(count, "tsbatch-worker")
        self._processes: dict[int, Popen[bytes]] = {}

    async def call(self, function: Callable[..., Value], *arguments: object) -> Value:
        """`function(context, *arguments)` in a worker."""
        future = self._threads.submit(self._call, function, arguments)
        result, error = await asyncio.wrap_future(future)
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill()
        self._threads.shutdown()
        for process in self._processes.values():
            _end(process)

    def _call(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
        process = self._processes.get(threading.get_ident())
        try:
            if process is None or process.poll() is not None:
                process = self._processes[threading.get_ident()] = Popen(
                    [sys.executable, "-c", _START, *sys.path], stdin=PIPE, stdout=PIPE
                )
                _send(process.stdin, self._context)
            _send(process.stdin, (function, arguments))
            return _receive(process.stdout)
        except (OSError, EOFError):
            if process is not None:
                _end(process)
            cause = "The process that reads large bodies died, perhaps for lack of memory."
            return None, HttpError(Reason.unavailable, f"{cause} Try again, or send less at once.")


def work() -> None:
    """A worker's life."""
    for number in signal.SIGINT, signal.SIGTERM:  # the server finishes accepted work first
        signal.signal(number, signal.SIG_IGN)
    calls, results = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        context = _receive(calls)
        while True:
            _send(results, _attempt(context, *_receive(calls)))


def _attempt(context: object, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    try:
        return function(context, *arguments), None
    except (HttpError, InputError) as error:
        return None, error
    except Exception:
        return None, RuntimeError(f"A worker failed.\n{traceback.format_exc()}")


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


def _end(process: Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:  # closes its pipes, and waits for it
        pass
