"""Where a table ends, above its totals and footnotes, in text files and spreadsheets alike."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.errors import Notices
from tsbatch.tables.formats.fields import Kind, kind_of
from tsbatch.tables.source import Batch, quoted

_LONGEST_FOOTER = 100
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|gesamtergebnis", re.IGNORECASE)


def without_footer(batches: Iterator[Batch], notices: Notices) -> Iterator[Batch]:
    """Drop the blank rows, footnotes and row of totals at the end of a table."""
    held = next(batches)
    for batch in batches:
        if len(batch) > _LONGEST_FOOTER:
            yield held
            held = batch
        else:  # a batch this short may be all footer, so join it to the one before
            table = pa.concat_tables([held.table, batch.table])
            held = Batch(table, np.concatenate([held.numbers, batch.numbers]), held.place)
    end = _end_of_content(held.table)
    if (notes := _first_footnote(held.table, end)) < end:
        notices.warn(f"{held.where(notes)} and any lines below it were left out as footnotes.")
        end = _end_of_content(held.table.slice(0, notes))
    fields = _fields(held.table, end - 1) if end > 1 else []
    first = next((field for field in fields if field), "")
    # "Total" is also a good id, but then it has a date or stands in earlier rows too.
    if _TOTAL.fullmatch(first) and Kind.DATE not in map(kind_of, fields):
        column = held.table.column(fields.index(first))
        if pc.sum(pc.equal(pc.utf8_trim_whitespace(column), first)).as_py() == 1:
            notices.warn(f"{held.where(end - 1)} starts with {quoted(first)} and was left out.")
            end = _end_of_content(held.table.slice(0, end - 1))
    yield Batch(held.table.slice(0, end), held.numbers[:end], held.place)


def _fields(table: pa.Table, row: int) -> list[str]:
    return [(column[row].as_py() or "").strip() for column in table.columns]


def _first_footnote(table: pa.Table, end: int) -> int:
    """The first row of notes, such as "Source: ...", below rows with dates; else `end`."""
    first = end
    for row in range(end - 1, max(end - 20, -1), -1):
        kinds = [kind_of(field) for field in _fields(table, row) if field]
        if kinds == [Kind.TEXT]:
            first = row
        elif kinds:
            return first if Kind.DATE in kinds and len(kinds) > 1 else end
    return end


def _end_of_content(table: pa.Table) -> int:
    end = 0
    for column in table.columns:
        if column.null_count < len(column) and end < len(column):
            if (column[-1].as_py() or "").strip():
                return len(column)
            filled = pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)
            end = max(end, int(np.flatnonzero(np.asarray(filled)).max(initial=-1)) + 1)
    return end
