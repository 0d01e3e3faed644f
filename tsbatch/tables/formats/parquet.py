"""Parquet files, a few row groups at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tsbatch.errors import Notices
from tsbatch.tables.source import Batch, distinct_names

_BATCH_FIELDS = 1_500_000


def parquet_batches(
    path: Path, name: str, advance: Callable[[int], None], notices: Notices
) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        names = distinct_names(file.schema_arrow.names, name, notices)
        done = 0
        for rows in file.iter_batches(max(_BATCH_FIELDS // max(len(names), 1), 1)):
            numbers = np.arange(done + 1, done + 1 + len(rows))
            done += len(rows)
            advance(path.stat().st_size * done // file.metadata.num_rows)
            yield Batch(pa.table(rows.columns, names), numbers, f"{name}, row")
