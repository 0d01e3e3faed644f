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


class _Order(Enum):
    ADD = auto()
    CANCEL = auto()
    FLUSH = auto()
    FINISH = auto()
    ABORT = auto()


class Loop:
    """Other threads post orders to the loop's thread, which starts with the first request."""

    def __init__(self, scheduler: Scheduler, backend: Backend) -> None:
        self.scheduler = scheduler
        self._process = os.getpid()
        self.failure: BaseException | None = None
        self._backend = backend
        self._mailbox: SimpleQueue[tuple[_Order, Any]] = SimpleQueue()
        self._unsettled: set[Request] = set()
        self._in_flight: list[Request] = []  # ended in a span that the device may still be running
        # Reentrant, because the garbage collector may stop the loop from any thread at any time.
        self._door = threading.RLock()
        self._accepting = True
        self._finishing = self._aborted = False
        self._thread: threading.Thread | None = None
        self._seat = threading.Lock()  # Ctrl-C during a start can leave two threads; one gets this

    @property
    def is_current_thread(self) -> bool:
        return threading.current_thread() is self._thread

    @property
    def is_idle(self) -> bool:
        """And able to take work."""
        return self._accepting and not (self._unsettled or self.failure) and self._mailbox.empty()

    def submit(self, request: Request) -> None:
        with self._door:
            if self.failure:
                raise RuntimeError(f"The engine has failed: {self.failure!r}") from self.failure
            if not self._accepting:
                raise RuntimeError("The engine is closed.")
            if self._thread is None:
                _LOOPS.add(self)
                thread = threading.Thread(target=self._serve, name="tsbatch-engine", daemon=True)
                thread.start()
                self._thread = self._thread or thread
            request.arrived = self.scheduler.clock()
            request.add_done_callback(self._withdraw_if_cancelled)
            self._post(_Order.ADD, request, urgent=not self.scheduler.admission.batched)

    def flush(self) -> None:
        if self._thread:
            self._post(_Order.FLUSH)

    def stop(self, abort: bool = False) -> None:
        """Accept no more work, and end once what was accepted is done or, on abort, cancelled."""
        if self._process != os.getpid():
            return
        with self._door:
            is_unused = self._accepting and self._thread is None
            self._accepting = False
            self._post(_Order.ABORT if abort else _Order.FINISH, urgent=abort)
        if is_unused:
            self._backend.close()

    def join(self) -> None:
        if self._thread and self._thread.is_alive() and not self.is_current_thread:
            self._thread.join()

    def _withdraw_if_cancelled(self, request: Future[Any]) -> None:
        if request.cancelled():
            self._post(_Order.CANCEL, request, urgent=True)

    def _post(self, order: _Order, request: Any = None, urgent: bool = False) -> None:
        self._mailbox.put((order, request))
        if urgent:
            self._backend.set_interrupt(True)

    def _serve(self) -> None:
        if not self._seat.acquire(blocking=False):
            return
        self._thread = threading.current_thread()
        try:
            while not self._finishing or self._unsettled:
                patience = 0.0 if self._in_flight else self.scheduler.idle_time()
                self._carry_out(self._take_orders(patience))
                if self._aborted:
                    break
                self._step()
        except BaseException as error:
            with self._door:
                self.failure = error
        try:
            self._take_orders(0.0)
            self._backend.close()  # first, since it may still write to the requests' buffers
        finally:
            while self._unsettled:
                request = self._unsettled.pop()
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
            self._unsettled.remove(request)
            request.settle()

    def _take_orders(self, patience: float) -> list[tuple[_Order, Any]]:
        """All that have been posted, after waiting up to `patience` seconds for one."""
        try:
            orders = [self._mailbox.get(timeout=min(patience, threading.TIMEOUT_MAX))]
        except Empty:
            orders = []
        self._backend.set_interrupt(False)  # first, so that no later order goes unannounced
        orders += [self._mailbox.get() for _ in range(self._mailbox.qsize())]
        self._unsettled.update(request for order, request in orders if order is _Order.ADD)
        return orders

    def _carry_out(self, orders: list[tuple[_Order, Any]]) -> None:
        cancelled = []
        for order, request in orders:
            if order is _Order.ADD:
                self.scheduler.add(request)
            elif order is _Order.CANCEL:
                cancelled.append(request)
            else:
                self.scheduler.flush()
                self._finishing |= order is _Order.FINISH
                self._aborted |= order is _Order.ABORT
        if cancelled:
            self.scheduler.cancel(cancelled)


_LOOPS: WeakSet[Loop] = WeakSet()


@atexit.register
def _abort_all() -> None:
    """A daemon thread that is still inside a backend while Python shuts down can crash it."""
    for loop in list(_LOOPS):
        loop.stop(abort=True)
        loop.join()
