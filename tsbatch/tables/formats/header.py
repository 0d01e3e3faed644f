"""Finding a table among title rows, units and totals, in text files and spreadsheets alike."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.errors import InputError, Notices
from tsbatch.tables import words
from tsbatch.tables.parse.dates import looks_like_date
from tsbatch.tables.parse.numbers import looks_like_number
from tsbatch.tables.source import Batch, distinct_names, quoted

HEAD_ROWS = 100
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|gesamtergebnis", re.IGNORECASE)
_TEXT, _NUMBER, _DATE, _BLANK = range(4)


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_row: int
    """The index of the first row of data."""


def find_header(rows: Sequence[Sequence[str]], where: str, notices: Notices) -> Header:
    """`rows` are the first rows of a file or sheet, with comments as empty rows."""
    rows = [[field.strip() for field in row] for row in rows]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{where} is empty.")
    body = [rows[at] for at in filled[len(filled) // 2 :][:12]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    usual = [_usual_kind([row[c] for row in body if c < len(row)]) for c in range(width)]
    start = next((at for at in filled if _is_data(rows[at], usual)), filled[-1] + 1)
    if all_text := not {_NUMBER, _DATE} & set(usual):
        start = filled[min(len(filled) - 1, 3)] + 1
    fullest = max(sum(map(bool, row)) for row in body)
    named = [at for at in filled if at < start and 2 * sum(map(bool, rows[at])) >= fullest]
    if not any(_known(rows[at]) >= 2 for at in named):  # a line such as "Rows,100" came first
        named += [at for at in filled[:30] if _known(rows[at]) >= 2][:1]
    if not named:
        notices.inform(f"{where} has no header, so its columns are named by their position.")
        return Header(distinct_names([""] * width, where, notices), start)
    # In a tie take the row nearest the data, or the first row if nothing looks like data.
    top = max(named, key=lambda at: (*_likeness_to_header(rows[at]), -at if all_text else at))
    if top > filled[0]:
        tell = notices.warn if start < top else notices.inform
        tell(f"{where}: the column names are in row {top + 1}; rows above were skipped.")
    below = rows[top + 1] if top + 1 < min(start, len(rows)) else []
    if has_units := any(below) and _is_units(below, usual):
        notices.inform(f"{where}: row {top + 2} was taken for units and skipped.")
    return Header(distinct_names(rows[top], where, notices), top + 1 + has_units)


def _kind(field: str) -> int:
    if field.casefold() in words.MISSING:
        return _BLANK
    return _NUMBER if looks_like_number(field) else _DATE if looks_like_date(field) else _TEXT


def _usual_kind(fields: list[str]) -> int:
    kinds = Counter(kind for kind in map(_kind, fields) if kind != _BLANK)
    return max(kinds, key=lambda kind: (kinds[kind], kind), default=_BLANK)


def _known(row: Sequence[str]) -> int:
    return sum(map(words.is_known, row))


def _is_data(row: Sequence[str], usual: list[int]) -> bool:
    if len(row) == len(usual) == 1 and _kind(row[0]) == _BLANK:
        return True
    fitting = unfitting = 0
    for field, kind in zip(row, usual, strict=False):
        if kind in (_NUMBER, _DATE):
            found = _kind(field)
            if found != kind and (kind == _DATE or found == _DATE or words.is_known(field)):
                return False
            fitting += found == kind
            unfitting += found == _TEXT  # some ids of a column may be numbers and others words
    whole = 2 * sum(map(bool, row)) > len(usual) or len(row) == len(usual)
    return fitting >= max(unfitting, 1) and whole and not _counts_up(row)


def _counts_up(row: Sequence[str]) -> bool:
    """Whether a row is pandas' default column names, or years as column names."""
    numbers = [int(text) for text in row if text.isascii() and text.isdigit() and len(text) < 5]
    if not numbers or any(b != a + 1 for a, b in pairwise(numbers)):
        return False
    if numbers[0] == 0:
        return len(row) > 1 and len(numbers) == sum(map(bool, row))
    return len(numbers) >= 3 and 1800 <= numbers[0] <= 2100


def _likeness_to_header(row: Sequence[str]) -> tuple[int, ...]:
    texts = sum(_kind(field) == _TEXT for field in row)
    known = _known(row)
    return known >= 2, sum(map(bool, row)), known, texts


def _is_units(row: Sequence[str], usual: list[int]) -> bool:
    typed = [c for c, kind in enumerate(usual[: len(row)]) if kind in (_NUMBER, _DATE)]
    no_data = all(_kind(row[c]) in (_TEXT, _BLANK) for c in typed)
    return no_data and (len(typed) > 1 or not all(row))


def text_batch(
    rows: Sequence[Sequence[str]], numbers: Sequence[int], names: list[str], place: str
) -> Batch:
    """Rows that are as wide as `names`, with empty fields as nulls."""
    fields = zip(*rows, strict=True) if rows else [()] * len(names)
    columns = [pa.array([field or None for field in column], pa.string()) for column in fields]
    return Batch(pa.table(columns, names), np.array(numbers, np.int64), place)


def without_footer(batches: Iterator[Batch], notices: Notices) -> Iterator[Batch]:
    """Drop the blank rows, footnotes and row of totals at the end of a table."""
    held = next(batches)
    for batch in batches:
        if len(batch) > HEAD_ROWS:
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
    if _TOTAL.fullmatch(first) and _DATE not in map(_kind, fields):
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
        kinds = [_kind(field) for field in _fields(table, row) if field]
        if kinds == [_TEXT]:
            first = row
        elif kinds:
            return first if _DATE in kinds and len(kinds) > 1 else end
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
