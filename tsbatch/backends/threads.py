"""Threads that share out a span.

Not a ThreadPoolExecutor, which hangs after a fork and refuses work once the main thread has ended.
"""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeAlias

Share: TypeAlias = Callable[[], None]


class ThreadPool:
    """The calling thread and up to `size - 1` helpers, started when first needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._reset()

    def run(self, shares: list[Share]) -> None:
        """Return when every share has ended, since each may be writing to the caller's memory."""
        if len(shares) == 1:
            shares[0]()
            return
        if self._process != os.getpid():
            self._reset()
        while len(self._helpers) < len(shares) - 1:
            self._helpers.append(Thread(target=self._help, name="tsbatch-kernel", daemon=True))
            self._helpers[-1].start()
        for share in shares[1:]:
            self._shares.put(share)
        share_at_hand: Share | None = shares[0]
        with suppress(Empty):  # take on what a helper has been too slow to pick up
            while share_at_hand:
                self._attempt(share_at_hand)
                share_at_hand = self._shares.get_nowait()
        for error in [self._outcomes.get() for _ in shares]:
            if error:
                raise error

    def close(self) -> None:
        for _ in self._helpers:
            self._shares.put(None)
        for helper in self._helpers:
            helper.join()
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._helpers: list[Thread] = []
        self._shares: SimpleQueue[Share | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()

    def _help(self) -> None:
        while share := self._shares.get():
            self._attempt(share)

    def _attempt(self, share: Share) -> None:
        try:
            share()
        except Exception as error:
            self._outcomes.put(error)
        else:
            self._outcomes.put(None)


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, _quota(cgroup) or cores)


@cache  # every library call asks, and reading the files takes as long as a small forecast
def _quota(cgroup: Path) -> int | None:
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # no such cgroup version, or a quota of "max"
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                return math.ceil(quota / period)
    return None
