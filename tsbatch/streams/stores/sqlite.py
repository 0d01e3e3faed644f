"""The state file: streams in SQLite."""

import json
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

from tsbatch.errors import InputError
from tsbatch.streams import format1
from tsbatch.streams.record import Stored
from tsbatch.streams.stores.connection import Connection
from tsbatch.streams.stores.protocol import (
    BUSY_SECONDS,
    FORMAT,
    check_format,
    damaged,
    damaged_stream,
)

_APPLICATION_ID = int.from_bytes(b"tsbs")
# In these and in every query, {0} is the section's suffix.
_FORMAT_1 = (
    "CREATE TABLE settings{0} (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # `header` holds the head. Only streams of format 1 have `rows` and a `receipt`.
    "CREATE TABLE streams{0} (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    " header BLOB NOT NULL, checksum INTEGER NOT NULL, rows BLOB NOT NULL, receipt BLOB NOT NULL)",
    "CREATE TABLE states{0} (number INTEGER PRIMARY KEY, state BLOB NOT NULL)",
)
_TO_FORMAT_2 = (
    "ALTER TABLE streams{0} ADD COLUMN written REAL NOT NULL DEFAULT {now}",
    "CREATE TABLE undos{0} (number INTEGER PRIMARY KEY, undo BLOB NOT NULL)",
)
_CHECKSUM = "checksum"  # the setting that covers the others
_BYTES_CHECKED_WHOLE = 16 << 20
_NUMBER = "(SELECT number FROM streams{0} WHERE id = ?)"


class SqliteStore:
    """A `Store` in a file, or in memory. Threads take turns, as do processes that write."""

    def __init__(self, path: Path | None, model: str) -> None:
        """`model` is the fingerprint that a new file starts with."""
        self.name = "the streams' memory" if path is None else str(path)
        self._db, self._suffix = Connection(path, self.name, BUSY_SECONDS), ""
        try:
            self._prepare(model)
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        with self._db.transaction(write):
            # A later release may have raised the format since the file was opened.
            if self._format() < FORMAT and write:
                self._migrate()
            yield

    def close(self) -> None:
        self._db.close()

    def read(self, ids: Sequence[str], undo: bool = False) -> list[Stored | None]:
        has_undos = undo and self._format() == FORMAT
        of_undo = "(SELECT undo FROM undos{0} WHERE number = own.number)" if has_undos else "NULL"
        columns = f"checksum, header, state, {of_undo}, rows, receipt"
        tables, found = "streams{0} AS own LEFT JOIN states{0} USING (number)", {}
        for stream, checksum, head, state, earlier, *old in self._select(columns, tables, ids):
            is_whole = type(head) is type(state) is bytes and type(earlier or b"") is bytes
            if not is_whole or type(stream) is not str:
                raise damaged_stream(self.name, stream)
            if len(head) == format1.HEADER_SIZE:
                found[stream] = self._upgraded(stream, checksum, head, state, *old)
            else:
                found[stream] = Stored(checksum, head, state, earlier or b"" if undo else None)
        return list(map(found.get, ids))

    def checksums(self, ids: Sequence[str]) -> list[int | None]:
        rows = self._select("checksum, length(header)", "streams{0}", ids)
        if any(size == format1.HEADER_SIZE for _, _, size in rows):
            return [stored and stored.checksum for stored in self.read(ids)]
        return list(map({stream: checksum for stream, checksum, _ in rows}.get, ids))

    def write(self, streams: Mapping[str, Stored]) -> None:
        now = time.time()
        self._execute_many(
            "INSERT INTO streams{0} VALUES (NULL, ?, ?, ?, x'', x'', ?) ON CONFLICT (id) DO UPDATE"
            " SET (header, checksum, rows, receipt, written) ="
            " (excluded.header, excluded.checksum, x'', x'', excluded.written)",
            [(stream, it.head, it.checksum, now) for stream, it in streams.items()],
        )
        moved = [(stream, it) for stream, it in streams.items() if it.checkpoint is not None]
        # An update in place rewrites only the pages that have changed.
        upsert = f"VALUES ({_NUMBER}, ?) ON CONFLICT (number) DO UPDATE SET"
        undos = [(stream, it.undo) for stream, it in moved]
        self._execute_many(f"INSERT INTO undos{{0}} {upsert} undo = excluded.undo", undos)
        states = [(stream, it.checkpoint) for stream, it in moved]
        self._execute_many(f"INSERT INTO states{{0}} {upsert} state = excluded.state", states)

    def delete(self, ids: Sequence[str]) -> int:
        keys = [(stream,) for stream in ids]
        for table in "states{0}", "undos{0}":
            self._execute_many(f"DELETE FROM {table} WHERE number = {_NUMBER}", keys)
        return self._execute_many("DELETE FROM streams{0} WHERE id = ?", keys)

    def expire(self, seconds: float) -> int:
        idle = self._execute("SELECT id FROM streams{0} WHERE written < ?", time.time() - seconds)
        return self.delete([stream for (stream,) in idle])

    def count(self) -> int:
        count: int = self._execute("SELECT count(*) FROM streams{0}")[0][0]
        return count

    def ids(self) -> Iterator[str]:
        """In pages, since a cursor left open would outlive the transaction."""
        query, last = "SELECT number, id FROM streams{0} WHERE number > ? ORDER BY 1 LIMIT 512", 0
        while rows := self._execute(query, last):
            last = rows[-1][0]
            yield from (stream for _, stream in rows)

    def page(self, first: str, limit: int) -> list[str]:
        query = "SELECT id FROM streams{0} WHERE id >= ? ORDER BY id LIMIT ?"
        return [stream for (stream,) in self._execute(query, first, limit)]

    def setting(self, name: str) -> Any:
        text = self._settings().get(name, "null")
        try:
            return json.loads(text)
        except (RecursionError, ValueError) as error:
            raise damaged(self.name, f"its {name} cannot be read") from error

    def set_setting(self, name: str, value: object) -> None:
        settings, text = self._settings(), json.dumps(value)
        if settings.get(name) != text:
            self._write_settings(settings | {name: text})

    def section(self, model: str, create: bool) -> "SqliteStore | None":
        section = copy(self)
        section._suffix = f"_{model[:16]}"
        with self.transaction():
            if section._exists():
                return section
        if not create:
            return None
        with self.transaction(write=True):
            if not section._exists():
                section._create(model)
        return section

    def _execute(self, statement: str, *parameters: object) -> list[Any]:
        return self._db.execute(statement.format(self._suffix, now=int(time.time())), parameters)

    def _execute_many(self, statement: str, rows: Sequence[Sequence[object]]) -> int:
        return self._db.execute_many(statement.format(self._suffix), rows)

    def _select(self, columns: str, tables: str, ids: Sequence[str]) -> list[Any]:
        marks = ",".join("?" * len(ids))
        return self._execute(f"SELECT id, {columns} FROM {tables} WHERE id IN ({marks})", *ids)

    def _upgraded(self, stream: str, checksum: int, *fields: bytes) -> Stored:
        is_bytes = all(type(field) is bytes for field in fields)
        if not is_bytes or checksum != zlib.crc32(b"".join([stream.encode(), *fields])):
            raise damaged_stream(self.name, stream)
        return format1.upgraded(*fields).encoded(stream)

    def _settings(self) -> dict[str, str]:
        """As JSON text. In format 1 they have no checksum."""
        settings = dict(self._execute("SELECT name, value FROM settings{0}"))
        is_text = all(type(item) is str for item in (*settings, *settings.values()))
        stored = settings.pop(_CHECKSUM, None)
        if not is_text or stored not in (None, _settings_checksum(settings)):
            raise damaged(self.name, "its settings fail their checksum")
        return settings

    def _write_settings(self, settings: dict[str, str]) -> None:
        rows = *settings.items(), (_CHECKSUM, _settings_checksum(settings))
        self._execute_many("REPLACE INTO settings{0} VALUES (?, ?)", rows)

    def _prepare(self, model: str) -> None:
        """Nothing is written until the file is known to be empty, or to be ours."""
        with self._db.transaction(write=False):
            is_new = self._is_new()
        if is_new:
            with self._db.transaction(write=True):
                if self._is_new():  # still, now that no other process can be creating it
                    self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    self._create(model)
        with self._db.transaction(write=False):
            self._check()
        self._db.execute("PRAGMA journal_mode = WAL")

    def _create(self, model: str) -> None:
        for statement in _FORMAT_1:
            self._execute(statement)
        self._migrate()
        self.set_setting("model", model)

    def _migrate(self) -> None:
        """It touches no stream, so it is quick. Each changes its format when it is next written."""
        for statement in (*_TO_FORMAT_2, f"PRAGMA user_version = {FORMAT}"):
            self._execute(statement)
        self._write_settings(self._settings())

    def _exists(self) -> bool:
        return bool(self._execute("SELECT 1 FROM sqlite_master WHERE name = 'streams{0}'"))

    def _is_new(self) -> bool:
        is_empty = not self._db.execute("SELECT 1 FROM sqlite_master")
        return is_empty and self._pragma("application_id") == 0

    def _check(self) -> None:
        if self._pragma("application_id") != _APPLICATION_ID:
            raise InputError(f"{self.name} is a database, but not a tsbatch state file.")
        wanted = _FORMAT_1 + _TO_FORMAT_2[1:] * (self._format() == FORMAT)
        found = [str(sql) for (sql,) in self._db.execute("SELECT sql FROM sqlite_master")]
        if not all(any(sql.startswith(own.format("")[:-1]) for sql in found) for own in wanted):
            raise damaged(self.name, "its tables are not those of a state file")
        # No checksum covers the index of ids, and checking it reads the whole file.
        is_small = self._pragma("page_count") * self._pragma("page_size") <= _BYTES_CHECKED_WHOLE
        if is_small and self._pragma("integrity_check") != "ok":
            raise damaged(self.name, "it fails SQLite's integrity check")

    def _format(self) -> int:
        return check_format(self.name, self._pragma("user_version"))

    def _pragma(self, name: str) -> Any:
        return self._db.execute(f"PRAGMA {name}")[0][0]


def _settings_checksum(settings: Mapping[str, str]) -> str:
    return str(zlib.crc32(json.dumps(settings, sort_keys=True).encode()))
