"""Following Numba's compiler, which takes half a minute when its cache is empty."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from numba.core import event

Value = TypeVar("Value")


class CompilerWatch(event.Listener):  # type: ignore[misc]
    """Tells when the calls given to `run` begin to compile, and can stop them there."""

    def __init__(self) -> None:
        self.began: Future[None] = Future()
        self._thread: int | None = None
        self._stopped = False

    def run(self, function: Callable[..., Value], *arguments: object) -> Value:
        self._thread = threading.get_ident()
        with event.install_listener("numba:compile", self):
            return function(*arguments)

    def stop(self) -> None:
        """The call fails at the next function that it would compile."""
        self._stopped = True

    def on_start(self, _: Any) -> None:
        if threading.get_ident() != self._thread:
            return
        if self._stopped:
            raise CancelledError
        if not self.began.done():
            self.began.set_result(None)

    def on_end(self, _: Any) -> None:
        pass
