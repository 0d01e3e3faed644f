"""A thread pool that runs the shards of a piece of work, and the number of cores to size it by.

A ThreadPoolExecutor would hang after a fork, and refuse work once the main thread has ended.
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

Shard: TypeAlias = Callable[[], None]


class ThreadPool:
    """The calling thread and up to `size - 1` workers, started when first needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._reset()

    def run(self, shards: list[Shard]) -> None:
        """Return when every shard has ended, since each may be writing to the caller's memory."""
        if len(shards) == 1:
            shards[0]()
            return
        if self._process != os.getpid():
            self._reset()
        while len(self._workers) < len(shards) - 1:
            self._workers.append(Thread(target=self._work, name="tsbatch-kernel", daemon=True))
            self._workers[-1].start()
        for shard in shards[1:]:
            self._shards.put(shard)
        self._attempt(shards[0])
        with suppress(Empty):  # also run the shards that no worker has picked up yet
            while unclaimed := self._shards.get_nowait():
                self._attempt(unclaimed)
        for error in [self._outcomes.get() for _ in shards]:
            if error:
                raise error

    def close(self) -> None:
        for _ in self._workers:
            self._shards.put(None)
        for worker in self._workers:
            worker.join()
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._workers: list[Thread] = []
        self._shards: SimpleQueue[Shard | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()

    def _work(self) -> None:
        while shard := self._shards.get():
            self._attempt(shard)

    def _attempt(self, shard: Shard) -> None:
        try:
            shard()
        except Exception as error:
            self._outcomes.put(error)
        else:
            self._outcomes.put(None)


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, given its affinity and its container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(cores, _quota(cgroup) or cores)


@cache  # every library call asks, and reading the files takes as long as a small forecast
def _quota(cgroup: Path) -> int | None:
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # no such cgroup version, or a quota of "max"
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                return math.ceil(quota / period)
    return None
