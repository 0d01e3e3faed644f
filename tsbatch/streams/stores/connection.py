"""A connection to SQLite that is safe with threads, other writers, Ctrl-C and forks.

SQLite keeps a table of the file locks that its process holds. A forked child inherits the table but
not the locks, so even a new connection there would lose writes. Every file is therefore closed
before a fork, and opened again when it is next used.
"""

import ctypes
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakSet

from tsbatch.errors import InputError
from tsbatch.streams.stores.protocol import damaged

FileId: TypeAlias = tuple[int, int]

_POLL_SECONDS = 0.02  # SQLite's own wait ignores Ctrl-C, so it waits only this long at a time
# The statements are fixed, so a plain error or a broken constraint also comes from the file.
_DAMAGE = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_CONSTRAINT,
)


class Connection:
    def __init__(self, path: Path | None, name: str, patience: float) -> None:
        """`patience` is the seconds to wait for another writer. Nothing is opened until used."""
        self.name, self._patience = name, patience
        self._path = path and Path(os.path.realpath(path))  # the working folder may change
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._file: FileId | None = None
        self._is_set_up = self._is_closed = self._is_inherited = False
        with _forks.lock:
            _forks.connections.add(self)

    @contextmanager
    def transaction(self, write: bool) -> Iterator[None]:
        with self._lock:
            if self._db and self._db.in_transaction:
                raise RuntimeError("The streams cannot be used from within one of their own calls.")
            try:  # BEGIN is inside, since Ctrl-C can come just as it has taken the write lock
                if not self._is_set_up:
                    self.execute("PRAGMA synchronous = FULL")
                    self.execute("PRAGMA fullfsync = ON")  # macOS's fsync stops at the disk's cache
                    self._is_set_up = True
                self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                if write:
                    self._check_same_file()
                self.execute("COMMIT")
            finally:
                if self._db:
                    self._db.rollback()

    def execute(self, statement: str, parameters: Sequence[object] = ()) -> list[Any]:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                with self._lock, self._explained():
                    return self._opened().execute(statement, parameters).fetchall()
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS / 4)  # for some locks SQLite does not wait at all

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> int:
        """Returns how many rows it changed."""
        with self._explained():
            return self._opened().executemany(statement, rows).rowcount

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def _opened(self) -> sqlite3.Connection:
        if self._db:
            return self._db
        if self._is_closed:
            raise RuntimeError("The streams are closed.")
        file = _file_id(self._path)
        if self._is_inherited or file in _forks.inherited_files:
            raise RuntimeError(
                f"This process was forked in the middle of a call on {self.name}, and would lose "
                "what it wrote there. Fork between calls, or start processes with spawn."
            )
        self._check_same_file()
        db = sqlite3.connect(
            self._path or ":memory:",
            timeout=_POLL_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        db.text_factory = bytes.decode  # unlike the default, its failure can be told from others
        self._db, self._file = db, _file_id(self._path)
        return db

    def _disconnect(self) -> None:
        db, self._db, self._is_set_up = self._db, None, False
        if db:
            db.close()

    def _check_same_file(self) -> None:
        if self._file and _file_id(self._path) != self._file:
            raise InputError(
                f"{self.name} was deleted, moved or replaced while it was in use, so this call "
                "changed nothing. Put it back, or open it anew."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            raise damaged(self.name, "it holds text that is not UTF-8") from error
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE:
                raise damaged(self.name, str(error)) from error
            if code == sqlite3.SQLITE_BUSY:
                message = f"{self.name} is in use by another process. Try again after it."
                raise TimeoutError(message) from error
            if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
                message = f"Cannot use {self.name} ({error}). Is its folder there and writable?"
                raise InputError(message) from error
            raise OSError(f"Cannot use {self.name}: {error}.") from error

    def before_fork(self, held: ExitStack) -> None:
        """Wait for another thread's transaction, and hold off the next one."""
        if self._lock.acquire(timeout=self._patience):
            held.callback(self._lock.release)
            if self._path and self._db and not self._db.in_transaction:
                self._disconnect()

    def after_fork_in_child(self) -> None:
        self._lock = threading.RLock()
        if self._db and (self._path or self._db.in_transaction):
            # Even closing it at exit would undo the parent's transaction, so it is never freed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))
            self._db, self._is_inherited = None, True
            if self._file:
                _forks.inherited_files.add(self._file)


class _Forks:
    """This process's connections, and what happens to them around a fork."""

    def __init__(self) -> None:
        self.connections: WeakSet[Connection] = WeakSet()
        self.inherited_files: set[FileId] = set()
        """Those that were still open when this process was forked."""
        self.lock = threading.RLock()
        self._held = ExitStack()

    def before(self) -> None:
        self._held.enter_context(self.lock)
        for connection in self.connections:
            connection.before_fork(self._held)

    def after_in_parent(self) -> None:
        self._held.pop_all().close()

    def after_in_child(self) -> None:
        self.lock, self._held = threading.RLock(), ExitStack()
        for connection in self.connections:
            connection.after_fork_in_child()


def _file_id(path: Path | None) -> FileId | None:
    with suppress(OSError):
        if status := path and path.stat():
            return status.st_dev, status.st_ino
    return None


_forks = _Forks()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_forks.before,
        after_in_parent=_forks.after_in_parent,
        after_in_child=_forks.after_in_child,
    )
