"""The state file: streams' records in SQLite."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tsbatch.errors import InputError
from tsbatch.streams.record import BLANK, HEADER, StreamRecord
from tsbatch.streams.stores.connection import Connection
from tsbatch.streams.stores.protocol import damaged

FORMAT = 2
BUSY_SECONDS = 30.0
_APPLICATION_ID = int.from_bytes(b"tsbs")
_TABLES = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    # A state never changes size, so in a table of its own SQLite rewrites only its changed pages.
    # The column `receipt` holds the undo record, and `header` ends with the incidents.
    "CREATE TABLE streams (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    " header BLOB NOT NULL, checksum INTEGER NOT NULL, rows BLOB NOT NULL, receipt BLOB NOT NULL)",
    "CREATE TABLE states (number INTEGER PRIMARY KEY, state BLOB NOT NULL)",
)
_CHECKSUM = "checksum"  # the setting that covers the others
_BYTES_CHECKED_WHOLE = 16 << 20
_RECORDS = "checksum, header, state, rows, receipt FROM streams LEFT JOIN states USING (number)"


class SqliteStore:
    """A `Store` in a file, or in memory. Threads take turns, as do processes that write."""

    def __init__(self, path: Path | None, settings: Mapping[str, object]) -> None:
        """`settings` are those that a new file starts with."""
        self.name = "the streams' memory" if path is None else str(path)
        self._db = Connection(path, self.name, BUSY_SECONDS)
        try:
            self._prepare(settings)
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        with self._db.transaction(write):
            # A later release may have raised the format since the file was opened.
            if self._format() < FORMAT and write:
                self._mark_format()
            yield

    def close(self) -> None:
        self._db.close()

    def read(self, ids: Sequence[str]) -> list[StreamRecord]:
        """A record's version is its checksum."""
        found = {}
        for stream, checksum, *fields in self._select(_RECORDS, ids):
            is_whole = type(stream) is str and all(type(field) is bytes for field in fields)
            if not is_whole or checksum != _checksum(stream, fields):
                raise damaged(self.name, f"stream {stream!r} fails its checksum")
            header, incidents = fields[0][: HEADER.itemsize], fields[0][HEADER.itemsize :]
            record = StreamRecord._make([header, *fields[1:], incidents, checksum])
            found[stream] = record.upgraded()
        return [found.get(stream, BLANK) for stream in ids]

    def write(self, records: Mapping[str, StreamRecord]) -> set[str]:
        versions = dict(self._select("checksum FROM streams", list(records)))
        conflicts = {stream for stream, it in records.items() if versions.get(stream) != it.version}
        listed = [(stream, record) for stream, record in records.items() if stream not in conflicts]
        self._db.execute_many(
            "INSERT INTO streams VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
            " (header, checksum, rows, receipt) ="
            " (excluded.header, excluded.checksum, excluded.rows, excluded.receipt)",
            (
                (
                    stream,
                    it.header + it.incidents,
                    _checksum(stream, (it.header, it.incidents, it.state, it.rows, it.undo)),
                    it.rows,
                    it.undo,
                )
                for stream, it in listed
            ),
        )
        self._db.execute_many(
            "INSERT INTO states VALUES ((SELECT number FROM streams WHERE id = ?), ?)"
            " ON CONFLICT (number) DO UPDATE SET state = excluded.state",
            ((stream, record.state) for stream, record in listed),
        )
        return conflicts

    def delete(self, ids: Sequence[str]) -> int:
        keys = [(stream,) for stream in ids]
        self._db.execute_many(
            "DELETE FROM states WHERE number = (SELECT number FROM streams WHERE id = ?)", keys
        )
        return self._db.execute_many("DELETE FROM streams WHERE id = ?", keys)

    def count(self) -> int:
        count: int = self._db.execute("SELECT count(*) FROM streams")[0][0]
        return count

    def ids(self) -> Iterator[str]:
        """In pages, since a cursor left open would outlive the transaction."""
        query, last = "SELECT number, id FROM streams WHERE number > ? ORDER BY number LIMIT 512", 0
        while rows := self._db.execute(query, (last,)):
            last = rows[-1][0]
            yield from (stream for _, stream in rows)

    def page(self, after: str | None, limit: int) -> list[str]:
        query = f"SELECT id FROM streams WHERE id {'>=' if after is None else '>'} ? ORDER BY id"
        return [row[0] for row in self._db.execute(f"{query} LIMIT ?", (after or "", limit))]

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

    def _settings(self) -> dict[str, str]:
        """As JSON text. In format 1 they have no checksum."""
        settings = dict(self._db.execute("SELECT name, value FROM settings"))
        is_text = all(type(item) is str for item in (*settings, *settings.values()))
        stored = settings.pop(_CHECKSUM, None)
        if not is_text or stored not in (None, _settings_checksum(settings)):
            raise damaged(self.name, "its settings fail their checksum")
        return settings

    def _write_settings(self, settings: dict[str, str]) -> None:
        rows = *settings.items(), (_CHECKSUM, _settings_checksum(settings))
        self._db.execute_many("REPLACE INTO settings VALUES (?, ?)", rows)

    def _select(self, columns: str, ids: Sequence[str]) -> list[Any]:
        query = f"SELECT id, {columns} WHERE id IN ({','.join('?' * len(ids))})"
        return self._db.execute(query, ids)

    def _prepare(self, settings: Mapping[str, object]) -> None:
        """Nothing is written until the file is known to be empty, or to be ours."""
        with self._db.transaction(write=False):
            is_new = self._is_new()
        if is_new:
            with self._db.transaction(write=True):
                if self._is_new():  # still, now that no other process can be creating it
                    for statement in (*_TABLES, f"PRAGMA application_id = {_APPLICATION_ID}"):
                        self._db.execute(statement)
                    self._mark_format()
                    for name, value in settings.items():
                        self.set_setting(name, value)
        with self._db.transaction(write=False):
            self._check()
        self._db.execute("PRAGMA journal_mode = WAL")

    def _mark_format(self) -> None:
        """Records of format 1 may stay, since `read` knows them by their length."""
        self._db.execute(f"PRAGMA user_version = {FORMAT}")
        self._write_settings(self._settings())

    def _is_new(self) -> bool:
        is_empty = not self._db.execute("SELECT 1 FROM sqlite_master")
        return is_empty and self._pragma("application_id") == 0

    def _check(self) -> None:
        if self._pragma("application_id") != _APPLICATION_ID:
            raise InputError(f"{self.name} is a database, but not a tsbatch state file.")
        self._format()
        if not {*_TABLES} <= {sql for (sql,) in self._db.execute("SELECT sql FROM sqlite_master")}:
            raise damaged(self.name, "its tables are not those of a state file")
        # No checksum covers the index of ids, and checking it reads the whole file.
        is_small = self._pragma("page_count") * self._pragma("page_size") <= _BYTES_CHECKED_WHOLE
        if is_small and self._pragma("integrity_check") != "ok":
            raise damaged(self.name, "it fails SQLite's integrity check")

    def _format(self) -> int:
        version: int = self._pragma("user_version")
        if version > FORMAT:
            raise InputError(
                f"{self.name} has state format {version}, and this version of tsbatch reads up "
                f"to format {FORMAT}. Upgrade tsbatch."
            )
        return version

    def _pragma(self, name: str) -> Any:
        return self._db.execute(f"PRAGMA {name}")[0][0]


def _settings_checksum(settings: Mapping[str, str]) -> str:
    return str(zlib.crc32(json.dumps(settings, sort_keys=True).encode()))


def _checksum(stream: str, fields: Iterable[bytes]) -> int:
    checksum = zlib.crc32(stream.encode())
    for field in fields:
        checksum = zlib.crc32(field, checksum)
    return checksum
