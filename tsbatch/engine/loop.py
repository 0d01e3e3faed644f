"""The thread that runs the scheduler's plans on a backend, and the mailbox that feeds it."""

import atexit
import os
import threading
from concurrent.futures import Future
from enum import Enum, auto
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakSet

from tsbatch.backends.plan import Backend
from tsbatch.engine.request import Request
from tsbatch.engine.scheduler import Scheduler


class _Command(Enum):
    ADD = auto()
    CANCEL = auto()
    FLUSH = auto()
    FINISH = auto()
    ABORT = auto()


class Loop:
    """Other threads post commands to the loop's thread, which starts with the first request."""

    def __init__(self, scheduler: Scheduler, backend: Backend) -> None:
        self.scheduler = scheduler
        self._process = os.getpid()
        self.failure: BaseException | None = None
        self._backend = backend
        self._mailbox: SimpleQueue[tuple[_Command, Any]] = SimpleQueue()
        self._pending: set[Request] = set()
        self._in_flight: list[Request] = []  # ended in a span that the device may still be running
        # Reentrant, because the garbage collector may stop the loop from any thread at any time.
        self._lock = threading.RLock()
        self._accepting = True
        self._finishing = self._aborted = False
        self._thread: threading.Thread | None = None
        # Ctrl-C inside `submit` can start a second thread. Only the holder of this lock runs.
        self._run_lock = threading.Lock()

    @property
    def is_current_thread(self) -> bool:
        return threading.current_thread() is self._thread

    @property
    def is_idle(self) -> bool:
        """Whether the loop has no work, and is neither closed nor failed."""
        return self._accepting and not (self._pending or self.failure) and self._mailbox.empty()

    def submit(self, request: Request) -> None:
        with self._lock:
            if self.failure:
                raise RuntimeError(f"The engine has failed: {self.failure!r}") from self.failure
            if not self._accepting:
                raise RuntimeError("The engine is closed.")
            if self._thread is None:
                _LOOPS.add(self)
                thread = threading.Thread(target=self._run, name="tsbatch-engine", daemon=True)
                thread.start()
                self._thread = self._thread or thread
            request.arrived = self.scheduler.clock()
            request.add_done_callback(self._post_if_cancelled)
            self._post(_Command.ADD, request, urgent=not self.scheduler.admission.batched)

    def flush(self) -> None:
        if self._thread:
            self._post(_Command.FLUSH)

    def stop(self, abort: bool = False) -> None:
        """Accept no more work, and end once what was accepted is done or, on abort, cancelled."""
        if self._process != os.getpid():
            return
        with self._lock:
            is_unused = self._accepting and self._thread is None
            self._accepting = False
            self._post(_Command.ABORT if abort else _Command.FINISH, urgent=abort)
        if is_unused:
            self._backend.close()

    def join(self) -> None:
        if self._thread and self._thread.is_alive() and not self.is_current_thread:
            self._thread.join()

    def _post_if_cancelled(self, request: Future[Any]) -> None:
        if request.cancelled():
            self._post(_Command.CANCEL, request, urgent=True)

    def _post(self, command: _Command, request: Any = None, urgent: bool = False) -> None:
        self._mailbox.put((command, request))
        if urgent:
            self._backend.set_interrupt(True)

    def _run(self) -> None:
        if not self._run_lock.acquire(blocking=False):
            return
        self._thread = threading.current_thread()
        try:
            while not self._finishing or self._pending:
                timeout = 0.0 if self._in_flight else self.scheduler.idle_time()
                self._handle(self._receive(timeout))
                if self._aborted:
                    break
                self._step()
        except BaseException as error:
            with self._lock:
                self.failure = error
        try:
            self._receive(0.0)
            self._backend.close()  # before the requests free buffers that it may still write to
        finally:
            while self._pending:
                request = self._pending.pop()
                if self.failure is None:
                    request.cancel()
                request.settle(self.failure)

    def _step(self) -> None:
        ran = self.scheduler.step(self._backend)
        ready, self._in_flight = self._in_flight, self.scheduler.collect()
        if not (ran and self._backend.overlaps and self.scheduler.idle_time() == 0):
            self._backend.wait()
            ready, self._in_flight = ready + self._in_flight, []
        for request in ready:
            self._pending.remove(request)
            request.settle()

    def _receive(self, timeout: float) -> list[tuple[_Command, Any]]:
        """Take every posted command, waiting up to `timeout` seconds for the first."""
        try:
            commands = [self._mailbox.get(timeout=min(timeout, threading.TIMEOUT_MAX))]
        except Empty:
            commands = []
        self._backend.set_interrupt(False)  # before draining, so that no later interrupt is lost
        commands += [self._mailbox.get() for _ in range(self._mailbox.qsize())]
        self._pending.update(request for command, request in commands if command is _Command.ADD)
        return commands

    def _handle(self, commands: list[tuple[_Command, Any]]) -> None:
        cancelled = []
        for command, request in commands:
            if command is _Command.ADD:
                self.scheduler.add(request)
            elif command is _Command.CANCEL:
                cancelled.append(request)
            else:
                self.scheduler.flush()
                self._finishing |= command is _Command.FINISH
                self._aborted |= command is _Command.ABORT
        if cancelled:
            self.scheduler.cancel(cancelled)


_LOOPS: WeakSet[Loop] = WeakSet()


@atexit.register
def _abort_all() -> None:
    """A daemon thread that is still inside a backend while Python shuts down can crash it."""
    for loop in list(_LOOPS):
        loop.stop(abort=True)
        loop.join()
