"""Requests for the same stream, or sequence, are carried out in the order in which they arrived."""

import asyncio
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Signal: TypeAlias = asyncio.Future[None]


class Turns:
    """What a request is for shows only once it has been read, so later ones wait for that much."""

    def __init__(self) -> None:
        self.unread: dict[Signal, bool] = {}
        """With whether each will take long."""
        self.last: dict[Hashable, Signal] = {}

    @contextmanager
    def arrive(self, is_large: bool = False) -> Iterator["Turn"]:
        turn = Turn(self, is_large)
        try:
            yield turn
        finally:
            turn.end()


class Turn:
    def __init__(self, turns: Turns, is_large: bool) -> None:
        loop, self._turns, self._earlier = asyncio.get_running_loop(), turns, turns.unread.copy()
        self._known, self._done = loop.create_future(), loop.create_future()
        self._keys, self._ahead = list[Hashable](), set[Signal]()
        turns.unread[self._known] = is_large

    def waits_only_for_reading(self, keys: Iterable[Hashable]) -> bool:
        """Whether a large body is ahead that may well be for other keys, and nothing else is."""
        is_behind = any(is_large and not one.done() for one, is_large in self._earlier.items())
        return is_behind and self._turns.last.keys().isdisjoint(keys)

    async def wait(self, keys: Iterable[Hashable]) -> None:
        if self._known.done():
            return
        await _all(self._earlier)
        self._keys, last = list(keys), self._turns.last
        self._ahead = {last[key] for key in self._keys if key in last}
        last.update(dict.fromkeys(self._keys, self._done))
        self._make_known()
        await _all(self._ahead)

    def end(self, _: object = None) -> None:
        """One that leaves before its turn must not let the next overtake those ahead."""
        self._make_known()
        if waiting := next((one for one in self._ahead if not one.done()), None):
            waiting.add_done_callback(self.end)
            return
        for key in self._keys:
            if self._turns.last.get(key) is self._done:
                del self._turns.last[key]
        self._done.set_result(None)

    def _make_known(self) -> None:
        if not self._known.done():
            del self._turns.unread[self._known]
            self._known.set_result(None)


async def _all(signals: Iterable[Signal]) -> None:
    if waiting := [one for one in signals if not one.done()]:
        await asyncio.wait(waiting)
