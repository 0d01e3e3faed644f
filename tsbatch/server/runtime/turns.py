"""Requests for the same stream, or sequence, are carried out in the order in which they arrived."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Signal: TypeAlias = asyncio.Future[None]


class Turns:
    """What a request is for shows only once it has been read, so later ones wait for that much."""

    def __init__(self) -> None:
        self._unread: set[Signal] = set()
        self._last: dict[Hashable, Signal] = {}

    @contextmanager
    def arrive(self) -> Iterator[Callable[[Iterable[Hashable]], Awaitable[None]]]:
        """Gives the function that waits for the turn of some keys. It lasts to the block's end."""
        loop, earlier = asyncio.get_running_loop(), self._unread.copy()
        known, done = loop.create_future(), loop.create_future()
        held, ahead = list[Hashable](), set[Signal]()
        self._unread.add(known)

        def make_known() -> None:
            if not known.done():
                self._unread.remove(known)
                known.set_result(None)

        async def wait(keys: Iterable[Hashable]) -> None:
            if known.done():
                return
            await _all(earlier)
            held.extend(keys)
            ahead.update(self._last[key] for key in held if key in self._last)
            self._last.update(dict.fromkeys(held, done))
            make_known()
            await _all(ahead)

        def pass_on(_: object = None) -> None:
            """One that leaves before its turn must not let the next overtake those ahead."""
            if waiting := next((one for one in ahead if not one.done()), None):
                return waiting.add_done_callback(pass_on)
            for key in held:
                if self._last.get(key) is done:
                    del self._last[key]
            return done.set_result(None)

        try:
            yield wait
        finally:
            make_known()
            pass_on()


async def _all(signals: set[Signal]) -> None:
    if waiting := [one for one in signals if not one.done()]:
        await asyncio.wait(waiting)
