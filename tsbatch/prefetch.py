"""Overlapping the work of making items with the work of using them.

A ThreadPoolExecutor would refuse work once the main thread has ended.
"""

from collections.abc import Generator
from concurrent.futures import Future
from contextlib import closing
from threading import Thread
from typing import TypeVar

Item = TypeVar("Item")


def prefetched(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, each but the first made on another thread while the one before is used."""

    def make(coming: Future[Item | None]) -> None:
        try:
            coming.set_result(next(items, None))
        except BaseException as error:
            coming.set_exception(error)

    with closing(items):
        item = next(items, None)
        while item is not None:
            coming: Future[Item | None] = Future()
            thread = Thread(target=make, args=(coming,), name="tsbatch-prefetch")
            thread.start()
            try:
                yield item
                item = coming.result()
            finally:
                thread.join()
