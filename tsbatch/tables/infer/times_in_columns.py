"""Tables with a row for each series and a column for each time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from tsbatch.errors import Notices
from tsbatch.tables import words
from tsbatch.tables.infer.sample import Kind, Sample
from tsbatch.tables.parse.dates import looks_like_date
from tsbatch.tables.parse.numbers import is_numeric, looks_like_number
from tsbatch.tables.source import Batch, Source


def has_times_in_columns(sample: Sample) -> bool:
    times = [name for name in sample.names if _is_time(name)]
    if len(times) < 3 or 2 * len(times) <= len(sample.names):
        return False
    others = [name for name in sample.names if not _is_time(name)]
    return not any(words.key(n) in words.TIMES or sample.kind(n) == Kind.DATE for n in others)


def melted_source(source: Source) -> Source:
    """The same table with a row for each value, in columns named ds and y."""

    def batches(notices: Notices) -> Iterator[Batch]:
        return map(melted, source.batches(notices))

    return replace(source, batches=batches)


@lru_cache(maxsize=1 << 12)
def _is_time(name: str) -> bool:
    if looks_like_number(name):
        return name.isdecimal() and 1700 <= int(name) <= 2200
    return looks_like_date(name)


def melted(batch: Batch) -> Batch:
    times = [name for name in batch.table.column_names if _is_time(name)]
    values = [batch.column(name) for name in times]
    kind = pa.float64() if all(is_numeric(column.type) for column in values) else pa.string()
    rows = np.tile(np.arange(len(batch)), len(times))
    table = batch.table.drop_columns(times)
    table = table.take(rows) if table.num_columns else pa.table({"unique_id": batch.numbers[rows]})
    which_time = np.arange(len(times)).repeat(len(batch))
    table = table.append_column("ds", pa.array(times).take(which_time))
    table = table.append_column("y", pa.concat_arrays([column.cast(kind) for column in values]))
    return Batch(table, batch.numbers[rows], batch.place)
