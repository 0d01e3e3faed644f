"""Tables with a column for each time, or with a row for each year and a column for each month."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools
from tsbatch.errors import Notices
from tsbatch.tables import words
from tsbatch.tables.infer.sample import Kind, Sample
from tsbatch.tables.options import TableOptions, as_names
from tsbatch.tables.parse.dates import looks_like_date, month_number
from tsbatch.tables.parse.missing import is_missing, without_na_values
from tsbatch.tables.parse.numbers import is_numeric, looks_like_number
from tsbatch.tables.source import Batch, Source, as_type


def has_times_in_columns(sample: Sample) -> bool:
    times, year = _time_names(sample.names)
    if year:
        ids = map(words.key, as_names(sample.options.id_col))
        if sample.kind(year) != Kind.WHOLE or words.key(year) in ids:
            return False
    elif len(times) < 3 or 2 * len(times) <= len(sample.names):
        return False
    taken = {*times, year}
    others = [name for name in sample.names if name not in taken]
    return not any(words.key(n) in words.TIMES or sample.kind(n) == Kind.DATE for n in others)


def headings_name(names: Sequence[str]) -> str:
    """The column of a melted table that holds the names of the columns that it had."""
    return "month" if _time_names(names)[1] else "ds"


def melted_source(source: Source, options: TableOptions) -> Source:
    def batches(notices: Notices) -> Iterator[Batch]:
        return (melted(batch, options) for batch in source.batches(notices))

    return replace(source, batches=batches)


def melted(batch: Batch, options: TableOptions) -> Batch:
    """The same table with a row for each value, in a column named y."""
    batch, names = _without_blank_rows(batch), batch.table.column_names
    times, year = _time_names(names)
    values = [without_na_values(batch.column(name), options) for name in times]
    kind = pa.float64() if all(is_numeric(column.type) for column in values) else pa.string()
    rows = np.tile(np.arange(len(batch)), len(times))
    taken = set(times)
    table = batch.table.select([name for name in names if name not in taken])
    table = table.take(rows) if table.num_columns else pa.table({"unique_id": batch.numbers[rows]})
    which_time = np.arange(len(times)).repeat(len(batch))
    table = table.append_column(headings_name(names), pa.array(times).take(which_time))
    table = table.append_column("y", pa.concat_arrays([as_type(column, kind) for column in values]))
    long = Batch(table, batch.numbers[rows], batch.place)
    return long.without(_months_to_come(batch.column(year), values)) if year else long


def _without_blank_rows(batch: Batch) -> Batch:
    """Once melted they would have a time, and no longer look blank."""
    blank = np.ones(len(batch), np.bool_)
    for name in batch.table.column_names:
        blank &= is_missing(batch.column(name))
        if not blank.any():
            return batch
    return batch.without(blank)


def _time_names(names: Sequence[str]) -> tuple[list[str], str | None]:
    """The names that are times, and the column of years if they are only months."""
    year = next((name for name in names if words.time_part(name) == "year"), None)
    months = [name for name in names if month_number(name)] if year else []
    # Months in another order span two years, and the table does not say which.
    if list(map(month_number, months)) == list(range(1, 13)):
        return months, year
    return [name for name in names if _is_time(name)], None


@lru_cache(maxsize=1 << 12)
def _is_time(name: str) -> bool:
    if looks_like_number(name):
        return name.isdecimal() and 1700 <= int(name) <= 2200
    return looks_like_date(name)


def _months_to_come(years: pa.Array, months: list[pa.Array]) -> Bools:
    """The fields that only fill up the last year's row, month by month."""
    texts = pc.utf8_trim_whitespace(years.cast(pa.string())).fill_null("").to_pylist()
    is_last = np.array(texts, str) == max(filter(looks_like_number, texts), default="")
    is_blank = np.array([is_missing(month)[is_last].all() for month in months])
    is_to_come = np.logical_and.accumulate(is_blank[::-1])[::-1]
    return np.outer(is_to_come, is_last).ravel()
