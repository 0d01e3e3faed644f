"""Overlapping the work of making items with the work of using them."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")


def prefetched(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, each but the first made on another thread while the one before is used."""
    with closing(items), ThreadPoolExecutor(1, "tsbatch-read") as thread:
        item = next(items, None)
        while item is not None:
            coming = thread.submit(next, items, None)
            yield item
            item = coming.result()
