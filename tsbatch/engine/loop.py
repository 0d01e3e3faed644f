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
        self._baton = threading.Lock()  # held by the thread that uses the backend
        self._accepting = True
        self._finishing = self._aborted = False
        self._thread = threading.Thread(target=self._serve, name="tsbatch-engine", daemon=True)

    @property
    def is_current_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, request: Request) -> None:
        with self._door:
            if self.failure:
                raise RuntimeError(f"The engine has failed: {self.failure!r}") from self.failure
            if not self._accepting:
                raise RuntimeError("The engine is closed.")
            if self._thread.ident is None:
                _LOOPS.add(self)
                self._thread.start()
            request.arrived = self.scheduler.clock()
            request.add_done_callback(self._withdraw_if_cancelled)
            self._unsettled.add(request)
            self._post(_Order.ADD, request, urgent=not self.scheduler.admission.batched)

    def run_if_brief(self, request: Request) -> bool:
        """Run a brief request on the calling thread, if the engine is idle.

        Waking the loop's thread, and being woken by it, would take longer than the work.
        """
        if self._unsettled or self._baton.locked():  # requests that meet should share ticks
            return False
        with self._baton:
            is_idle = self._accepting and not (self._unsettled or self.failure)
            return is_idle and self.scheduler.run_if_brief(request, self._backend)

    def flush(self) -> None:
        if self._unsettled:
            self._post(_Order.FLUSH)

    def stop(self, abort: bool = False) -> None:
        """Accept no more work, and end once what was accepted is done or, on abort, cancelled."""
        if self._process != os.getpid():
            return
        with self._door:
            is_unused = self._accepting and self._thread.ident is None
            self._accepting = False
            self._post(_Order.ABORT if abort else _Order.FINISH, urgent=abort)
        if is_unused:
            self._close_backend()

    def join(self) -> None:
        if self._thread.is_alive() and not self.is_current_thread:
            self._thread.join()

    def _withdraw_if_cancelled(self, request: Future[Any]) -> None:
        if request.cancelled():
            self._post(_Order.CANCEL, request, urgent=True)

    def _post(self, order: _Order, request: Any = None, urgent: bool = False) -> None:
        self._mailbox.put((order, request))
        if urgent:
            self._backend.set_interrupt(True)

    def _serve(self) -> None:
        try:
            while not self._finishing or self._unsettled:
                orders = self._wait_for_orders()
                with self._baton:
                    self._carry_out(orders)
                    if self._aborted:
                        break
                    ready = self._step()
                for request in ready:
                    self._unsettled.remove(request)
                    request.settle()
        except BaseException as error:
            with self._door:
                self.failure = error
        try:
            self._close_backend()  # first, since it may still write to the requests' buffers
        finally:
            while self._unsettled:
                request = self._unsettled.pop()
                if self.failure is None:
                    request.cancel()
                request.settle(self.failure)

    def _close_backend(self) -> None:
        with self._baton:
            self._backend.close()

    def _step(self) -> list[Request]:
        """Gives the requests that are ready to deliver."""
        ran = self.scheduler.step(self._backend)
        ready, self._in_flight = self._in_flight, self.scheduler.collect()
        if not (ran and self._backend.overlaps and self.scheduler.idle_time() == 0):
            self._backend.wait()
            ready, self._in_flight = ready + self._in_flight, []
        return ready

    def _wait_for_orders(self) -> list[tuple[_Order, Any]]:
        """All that have been posted, after waiting for one until there is something to run."""
        patience = 0.0 if self._in_flight else self.scheduler.idle_time()
        try:
            orders = [self._mailbox.get(timeout=min(patience, threading.TIMEOUT_MAX))]
        except Empty:
            orders = []
        self._backend.set_interrupt(False)  # first, so that no later order goes unannounced
        return orders + [self._mailbox.get() for _ in range(self._mailbox.qsize())]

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
