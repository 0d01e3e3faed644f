"""The state file: streams' records in SQLite."""

import json
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tsbatch.errors import InputError
from tsbatch.streams.record import BLANK, StreamRecord

FORMAT = 1
BUSY_SECONDS = 30.0
_APPLICATION_ID = int.from_bytes(b"tsbs")
_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # A state never changes size, so in a table of its own SQLite rewrites only its changed pages.
    # The column `receipt` holds the undo record.
    "CREATE TABLE streams (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    " header BLOB NOT NULL, checksum INTEGER NOT NULL, rows BLOB NOT NULL, receipt BLOB NOT NULL)",
    "CREATE TABLE states (number INTEGER PRIMARY KEY, state BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_RECORDS = "checksum, header, state, rows, receipt FROM streams LEFT JOIN states USING (number)"


class SqliteStore:
    """A `Store` in a file, or in memory. Threads take turns, as do processes that write."""

    def __init__(self, path: Path | None, settings: Mapping[str, object]) -> None:
        """`settings` are those that a new file starts with."""
        self.name = "the streams' memory" if path is None else str(path)
        self._lock = threading.RLock()
        self._closed = False
        with self._explained():
            self._db = sqlite3.connect(
                ":memory:" if path is None else path.absolute(),
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self._prepare(settings)
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        with self._lock, self._explained():
            if self._closed:
                raise RuntimeError("The streams are closed.")
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._db:
                yield

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._db.close()

    def read(self, ids: Sequence[str]) -> list[StreamRecord]:
        """A record's version is its checksum."""
        found = {}
        for stream, checksum, *fields in self._select(_RECORDS, ids):
            is_whole = type(stream) is str and all(type(field) is bytes for field in fields)
            if not is_whole or checksum != _checksum(stream, fields):
                raise self._damaged(f"stream {stream!r} fails its checksum")
            found[stream] = StreamRecord._make([*fields, checksum]).upgraded()
        return [found.get(stream, BLANK) for stream in ids]

    def write(self, records: Mapping[str, StreamRecord]) -> set[str]:
        versions = dict(self._select("checksum FROM streams", list(records)))
        conflicts = {stream for stream, it in records.items() if versions.get(stream) != it.version}
        listed = [(stream, record) for stream, record in records.items() if stream not in conflicts]
        self._db.executemany(
            "INSERT INTO streams VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " (header, checksum, rows, receipt) ="
            " (excluded.header, excluded.checksum, excluded.rows, excluded.receipt)",
            (
                (
                    stream,
                    it.header,
                    _checksum(stream, (it.header, it.state, it.rows, it.undo)),
                    it.rows,
                    it.undo,
                )
                for stream, it in listed
            ),
        )
        self._db.executemany(
            "INSERT INTO states VALUES ((SELECT number FROM streams WHERE id = ?), ?)"
            " ON CONFLICT (number) DO UPDATE SET state = excluded.state",
            ((stream, record.state) for stream, record in listed),
        )
        return conflicts

    def delete(self, ids: Sequence[str]) -> int:
        keys = [(stream,) for stream in ids]
        self._db.executemany(
            "DELETE FROM states WHERE number = (SELECT number FROM streams WHERE id = ?)", keys
        )
        return self._db.executemany("DELETE FROM streams WHERE id = ?", keys).rowcount

    def count(self) -> int:
        count: int = self._db.execute("SELECT count(*) FROM streams").fetchone()[0]
        return count

    def ids(self) -> Iterator[str]:
        """In pages, since a cursor left open would outlive the transaction."""
        query, last = "SELECT number, id FROM streams WHERE number > ? ORDER BY number LIMIT 512", 0
        while rows := self._db.execute(query, (last,)).fetchall():
            last = rows[-1][0]
            yield from (stream for _, stream in rows)

    def page(self, after: str | None, limit: int) -> list[str]:
        query = f"SELECT id FROM streams WHERE id {'>=' if after is None else '>'} ? ORDER BY id"
        return [row[0] for row in self._db.execute(f"{query} LIMIT ?", (after or "", limit))]

    def setting(self, name: str) -> Any:
        row = self._db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        try:
            return row and json.loads(row[0])
        except ValueError as error:
            raise self._damaged(f"its {name} cannot be read") from error

    def set_setting(self, name: str, value: object) -> None:
        self._db.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def _select(self, columns: str, ids: Sequence[str]) -> list[Any]:
        query = f"SELECT id, {columns} WHERE id IN ({','.join('?' * len(ids))})"
        return self._db.execute(query, ids).fetchall()

    def _prepare(self, settings: Mapping[str, object]) -> None:
        """Nothing is written until the file is known to be empty, or to be ours."""
        with self.transaction():
            is_new = self._is_new()
        if is_new:
            with self.transaction(write=True):
                if self._is_new():  # still, now that no other process can be creating it
                    for statement in _SCHEMA:
                        self._db.execute(statement)
                    for name, value in settings.items():
                        self.set_setting(name, value)
        with self.transaction():
            self._check()
        self._switch_to_wal()

    def _switch_to_wal(self) -> None:
        """SQLite does not wait for this lock, as it does for others."""
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                with self._explained():
                    self._db.execute("PRAGMA journal_mode = WAL")
                    self._db.execute("PRAGMA synchronous = FULL")
                return
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _is_new(self) -> bool:
        is_empty = not self._db.execute("SELECT 1 FROM sqlite_master").fetchone()
        return is_empty and self._pragma("application_id") == 0

    def _check(self) -> None:
        if self._pragma("application_id") != _APPLICATION_ID:
            raise InputError(f"{self.name} is a database, but not a tsbatch state file.")
        if (version := self._pragma("user_version")) > FORMAT:
            raise InputError(
                f"{self.name} has state format {version}, and this version of tsbatch reads up "
                f"to format {FORMAT}. Upgrade tsbatch."
            )

    def _pragma(self, name: str) -> int:
        value: int = self._db.execute(f"PRAGMA {name}").fetchone()[0]
        return value

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            match getattr(error, "sqlite_errorcode", 0) & 0xFF:
                case sqlite3.SQLITE_BUSY:
                    message = f"{self.name} is in use by another process. Try again after it."
                    raise TimeoutError(message) from error
                case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY:
                    message = f"Cannot use {self.name} ({error}). Is its folder there and writable?"
                    raise InputError(message) from error
                case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                    raise OSError(f"Cannot use {self.name}: {error}.") from error
            raise self._damaged(str(error)) from error

    def _damaged(self, sign: str) -> InputError:
        return InputError(
            f"{self.name} is damaged or is not a state file ({sign}), and was left as it is. "
            "Restore a copy, or choose a new file and send each series' history again."
        )


def _checksum(stream: str, fields: Iterable[bytes]) -> int:
    checksum = zlib.crc32(stream.encode())
    for field in fields:
        checksum = zlib.crc32(field, checksum)
    return checksum
