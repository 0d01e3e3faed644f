"""Putting results back into input order when their series were interleaved."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints

BUCKET_ROWS = 500_000


class Reorderer:
    """Rows that are next in order pass straight through. Others wait on disk, in buckets of
    neighbouring positions that each fit in memory."""

    def __init__(self) -> None:
        self._next = 0
        self._file: IO[bytes] | None = None
        self._buckets: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, table: pa.Table, positions: Ints) -> Iterator[pa.Table]:
        """`positions` rise. Yields the rows that can be written now."""
        ready = int(np.searchsorted(positions - np.arange(len(positions)), self._next, "right"))
        if ready:
            self._next += ready
            yield table.slice(0, ready)
        if ready < len(table):
            self._hold(table.slice(ready), positions[ready:])

    def rest(self) -> Iterator[pa.Table]:
        for bucket in sorted(self._buckets):
            table = pa.concat_tables(self._load(*extent) for extent in self._buckets[bucket])
            last = table.num_columns - 1
            positions = table[last].to_numpy() - bucket * BUCKET_ROWS
            order = np.full(BUCKET_ROWS, -1)
            order[positions] = np.arange(len(positions))
            yield table.remove_column(last).take(order[order >= 0])

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _hold(self, table: pa.Table, positions: Ints) -> None:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        table = table.append_column("position", pa.array(positions))
        buckets = positions // BUCKET_ROWS
        starts = np.flatnonzero(np.diff(buckets, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
            at = self._file.tell()
            with pa.ipc.new_stream(self._file, table.schema) as stream:
                stream.write_table(table.slice(start, stop - start))
            self._buckets[int(buckets[start])].append((at, self._file.tell() - at))

    def _load(self, start: int, size: int) -> pa.Table:
        assert self._file
        self._file.seek(start)
        return pa.ipc.open_stream(self._file.read(size)).read_all()
