"""A call on streams that leaves the database free while it computes.

It reads in short transactions, and keeps what it writes in memory. At its end it takes the write
lock, checks that what it read has not changed, and writes everything at once.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from copy import deepcopy
from itertools import islice
from typing import Any, TypeVar, cast

from tsbatch.streams.record import Stored
from tsbatch.streams.stores.protocol import Store

Value = TypeVar("Value")

MOST_BYTES = 256 << 20
"""Once it has more to write, it takes the lock and keeps it to the end."""
_IDS_AT_ONCE, _ATTEMPTS = 512, 3


class _ConflictError(Exception):
    pass


def optimistically(store: Store, work: Callable[[Store], Value]) -> Value:
    """If another writer got in first, `work` is done again, and in the end under the lock."""
    for _ in range(_ATTEMPTS):
        with suppress(_ConflictError), ExitStack() as held:
            own = _Deferred(store, held)
            result = work(cast(Store, own))
            if own.has_writes:
                own.lock()
            return result
    with store.transaction(write=True):
        return work(store)


class _Deferred:
    def __init__(self, store: Store, held: ExitStack) -> None:
        self.name, self._store, self._held, self._is_locked = store.name, store, held, False
        self._checksums: dict[str, int | None] = {}
        self._writes: dict[str, Stored] = {}
        self._settings: dict[str, Any] = {}
        self._new_settings: dict[str, Any] = {}
        self._bytes = 0

    @property
    def has_writes(self) -> bool:
        return bool(self._writes or self._new_settings)

    def lock(self) -> Store:
        store = self._store
        if self._is_locked:
            return store
        self._held.enter_context(store.transaction(write=True))
        self._is_locked, remaining = True, iter(self._checksums.items())
        while seen := dict(islice(remaining, _IDS_AT_ONCE)):
            if store.checksums([*seen]) != [*seen.values()]:
                raise _ConflictError
        if any(store.setting(name) != value for name, value in self._settings.items()):
            raise _ConflictError
        for name, value in self._new_settings.items():
            store.set_setting(name, value)
        store.write(self._writes)
        self._writes.clear()
        return store

    def read(self, ids: Sequence[str], undo: bool = False) -> list[Stored | None]:
        if not self._writes.keys().isdisjoint(ids):
            self.lock()
        with self.transaction():
            found = self._store.read(ids, undo)
        for stream, stored in zip(ids, found, strict=True) if not self._is_locked else ():
            checksum = stored.checksum if stored else None
            if self._checksums.setdefault(stream, checksum) != checksum:
                raise _ConflictError
        return found

    def write(self, streams: Mapping[str, Stored]) -> None:
        if self._is_locked:
            self._store.write(streams)
            return
        self._writes |= streams
        self._bytes += sum(len(part or b"") for it in streams.values() for part in it[1:])
        if self._bytes > MOST_BYTES:
            self.lock()

    def setting(self, name: str) -> Any:
        if self._is_locked:
            return self._store.setting(name)
        if name not in self._settings:
            with self.transaction():
                self._settings[name] = self._store.setting(name)
        return deepcopy(self._new_settings.get(name, self._settings[name]))

    def set_setting(self, name: str, value: object) -> None:
        if self._is_locked:
            self._store.set_setting(name, value)
        else:
            self._new_settings[name] = value

    def transaction(self, write: bool = False) -> AbstractContextManager[None]:
        return nullcontext() if self._is_locked else self._store.transaction()

    def __getattr__(self, name: str) -> Any:
        """The store's other methods are seldom needed, and take the lock."""
        return getattr(self.lock(), name)
