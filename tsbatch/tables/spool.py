"""Rows waiting on disk until the input has ended and every series is known to be whole.

Each run of rows is sorted by series, so a range of series is one slice of every run. That serves
files grouped by series and files interleaved by time alike, with each row written and read once.
"""

import tempfile
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Ints, offsets_of
from tsbatch.tables.rows import Rows, by_series, join


@dataclass
class _Run:
    columns: dict[str, tuple[int, np.dtype[Any]]]
    """Where each column starts in the file, and its type."""
    length: int
    first_series: int
    last_series: int
    rows_read: int = 0


class Spool:
    def __init__(self, max_rows: int | None) -> None:
        self.max_rows = max_rows
        self._waiting: list[Rows] = []
        self._waiting_rows = 0
        self._file: IO[bytes] | None = None
        self._runs: list[_Run] = []
        self._counts: Ints = np.zeros(0, np.int64)
        self.total = 0

    def add(self, rows: Rows) -> None:
        self._waiting.append(rows)
        self._waiting_rows += len(rows["series"])
        self.total += len(rows["series"])
        if self.max_rows is not None and self._waiting_rows > self.max_rows:
            self._spill(self._take_waiting())

    def groups(self) -> Iterator[Rows]:
        """Whole series, about `max_rows` rows at a time. A series' rows are in input order."""
        if self._waiting:
            self._waiting = [self._take_waiting()]
        ends, first = offsets_of(self._counts), 0
        while first < len(self._counts):
            limit = ends[first] + (self.max_rows or self.total)
            stop = max(int(np.searchsorted(ends, limit, "right")) - 1, first + 1)
            yield self._read(first, stop)
            first = stop

    def _read(self, first: int, stop: int) -> Rows:
        pieces = [
            self._read_run(run, stop)
            for run in self._runs
            if run.first_series < stop and run.last_series >= first
        ]
        for rows in self._waiting:
            low, high = np.searchsorted(rows["series"], [first, stop])
            if high > low:
                pieces.append({name: column[low:high] for name, column in rows.items()})
        return join(pieces)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _take_waiting(self) -> Rows:
        rows = by_series(join(self._waiting))
        self._waiting, self._waiting_rows = [], 0
        counts = np.bincount(rows["series"], minlength=len(self._counts))
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        return rows

    def _spill(self, rows: Rows) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        columns = {}
        for name, column in rows.items():
            columns[name] = self._file.tell(), column.dtype
            self._file.write(np.ascontiguousarray(column).data)
        series = rows["series"]
        self._runs.append(_Run(columns, len(series), int(series[0]), int(series[-1])))

    def _read_run(self, run: _Run, stop: int) -> Rows:
        def series_at(row: int) -> int:
            return int(self._load(run, "series", row, row + 1)[0])

        low = run.rows_read
        high = run.rows_read = bisect_left(range(run.length), stop, low, key=series_at)
        return {name: self._load(run, name, low, high) for name in run.columns}

    def _load(self, run: _Run, name: str, low: int, high: int) -> NDArray[Any]:
        assert self._file
        start, kind = run.columns[name]
        column = np.empty(high - low, kind)
        self._file.seek(start + low * kind.itemsize)
        self._file.readinto(column.data)  # type: ignore[attr-defined]
        return column
