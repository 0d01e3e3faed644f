"""Parquet files, a few row groups at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tsbatch.errors import Notices
from tsbatch.tables.limits import check_columns
from tsbatch.tables.source import Batch, distinct_names, is_bytes

_BATCH_FIELDS = 1_500_000
_BATCH_BYTES = 64 << 20


def parquet_batches(
    path: Path, name: str, advance: Callable[[int], None], notices: Notices
) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile, read_metadata

    metadata = read_metadata(path)
    check_columns(metadata.num_columns, name)
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    schema = metadata.schema.to_arrow_schema()
    texts = {field.name for field in schema if is_bytes(field.type)}
    with ParquetFile(
        path,
        metadata=metadata,
        read_dictionary=list(texts & _dictionary_columns(groups)),
        buffer_size=1 << 20,
        pre_buffer=False,
    ) as file:
        names = distinct_names(schema.names, name, notices)
        done = 0
        for rows in _record_batches(file, _batch_rows(groups, len(names))):
            numbers = np.arange(done + 1, done + 1 + len(rows))
            done += len(rows)
            advance(path.stat().st_size * done // file.metadata.num_rows)
            yield Batch(pa.table(rows.columns, names), numbers, f"{name}, row")


def _dictionary_columns(groups: list[Any]) -> set[str]:
    """These stay encoded, since a few bytes of the file may repeat a long text on every row."""
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    encoded = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    # Arrow cannot make a dictionary from pages in a delta encoding.
    return encoded - {chunk.path_in_schema for chunk in chunks if "DELTA" in str(chunk.encodings)}


def _batch_rows(groups: list[Any], columns: int) -> int:
    widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    return max(min(_BATCH_FIELDS // max(columns, 1), _BATCH_BYTES // max(widest, 1)), 1)


def _record_batches(file: Any, size: int) -> Iterator[pa.Table]:
    """Arrow ends a batch where a dictionary does, but columns are chosen from the first batch."""
    pieces, rows = [], 0
    for piece in file.iter_batches(size):
        pieces.append(piece)
        rows += len(piece)
        if rows >= size:
            yield pa.Table.from_batches(pieces)
            pieces, rows = [], 0
    if pieces:
        yield pa.Table.from_batches(pieces)
