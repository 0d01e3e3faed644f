"""Which lines are a table's header, in text files and spreadsheets alike.

The header is the row above the data that looks most like names. If that row does not name the
columns by itself, the rows that touch it are further levels of the names. Any other row above it
is a title, and any other row down to the data holds units.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from tsbatch.errors import InputError, Notices
from tsbatch.tables import words
from tsbatch.tables.formats.fields import TYPED, Kind, kind_of
from tsbatch.tables.formats.levels import find_levels
from tsbatch.tables.source import distinct_names

HEAD_ROWS = 100
_DATE_PARTS = {"year": range(1700, 2200), "month": range(1, 13), "day": range(1, 32)}
_COMMENT_MARK = re.compile(r"^#+\s+(?!\s|of )")  # but "# of sales" is a name


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_row: int
    """The index of the first row of data."""


def find_header(rows: Sequence[Sequence[str]], where: str, notices: Notices) -> Header:
    """`rows` are the first rows of a file or sheet. A comment that cannot be names is empty."""
    rows = [[field.strip() for field in row] for row in rows]
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{where} is empty.")
    body = [rows[at] for at in filled[len(filled) // 2 :][:12]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    usual = [_usual_kind([row[c] for row in body if c < len(row)]) for c in range(width)]
    start = next((at for at in filled if _is_data(rows[at], usual)), filled[-1] + 1)
    # Levels of numbers look like data, until the index's name comes below them.
    start = max([start, *(at + 1 for at in filled[2:6] if _names_the_index(rows[at]))])
    if all_text := not set(TYPED) & set(usual):
        start = filled[min(len(filled) - 1, 3)] + 1
    fullest = max(sum(map(bool, row)) for row in body)
    named = [at for at in filled if at < start and 2 * sum(map(bool, rows[at])) >= fullest]
    if not any(_known(rows[at]) >= 2 for at in named):  # a line such as "Rows,100" came first
        named += [at for at in filled[:30] if _known(rows[at]) >= 2][:1]
    parts = _date_parts([row for row in rows[start:] if len(row) == width])
    if parts:  # a comment that does not start with the year only happens to have as many words
        named = [at for at in named if rows[at][0][:1] != "#" or words.time_part(rows[at][0])]
    if not named:
        notices.inform(f"{where} has no header, so its columns are named by their position.")
        return Header(distinct_names(parts + [""] * (width - len(parts)), where, notices), start)
    # In a tie take the row nearest the data, or the first row if nothing looks like data.
    likeness = {at: _likeness_to_header(rows[at], max(map(len, body))) for at in named}
    top = max(named, key=lambda at: (*likeness[at], -at if all_text else at))
    if levels := find_levels(rows, top, start, usual):
        top, end, names = levels
        notices.inform(f"{where}: the column names were joined from rows {top + 1} to {end}.")
    else:
        end, names = top + 1, [_COMMENT_MARK.sub("", rows[top][0]), *rows[top][1:]]
        if top > filled[0]:
            tell = notices.warn if start < top else notices.inform
            tell(f"{where}: the column names are in row {top + 1}; rows above were skipped.")
        # Where rows have no dates, a row of words may be data, so only one is taken for units.
        stop = start if Kind.DATE in usual else min(start, end + 1)
        while end < stop and any(rows[end]) and _is_units(rows[end], usual):
            end += 1
            notices.inform(f"{where}: row {end} was taken for units and skipped.")
    return Header(distinct_names(names, where, notices), end)


def _date_parts(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names for a year, a month and a day in the first columns, as climate records have them."""
    columns: dict[str, list[int]] = {}
    values = list(zip(*rows, strict=True))[:-1]
    for (name, allowed), fields in zip(_DATE_PARTS.items(), values, strict=False):
        if not all(
            len(field) < 5 and field.isdecimal() and int(field) in allowed for field in fields
        ):
            break
        columns[name] = list(map(int, fields))
        dates = list(zip(*columns.values(), strict=True))
        if len(columns) > 1 and len(dates) > 3 and dates == sorted(set(dates)):
            return list(columns)
    return []


def _usual_kind(fields: list[str]) -> Kind:
    kinds = Counter(kind for kind in map(kind_of, fields) if kind != Kind.BLANK)
    return max(kinds, key=lambda kind: (kinds[kind], kind), default=Kind.BLANK)


def _known(row: Sequence[str]) -> int:
    return sum(map(words.is_known, row))


def _is_data(row: Sequence[str], usual: list[Kind]) -> bool:
    if len(row) == len(usual) == 1 and kind_of(row[0]) == Kind.BLANK:
        return True
    fitting = unfitting = 0
    for field, kind in zip(row, usual, strict=False):
        if kind in TYPED:
            found = kind_of(field)
            if found != kind and (kind == Kind.DATE or found == Kind.DATE or words.is_known(field)):
                return False
            fitting += found == kind
            unfitting += found == Kind.TEXT  # some ids of a column may be numbers and others words
    whole = 2 * sum(map(bool, row)) > len(usual) or len(row) == len(usual)
    return fitting >= max(unfitting, 1) and whole and not _counts_up(row)


def _names_the_index(row: Sequence[str]) -> bool:
    return len(row) > 1 and not any(row[1:]) and words.key(row[0]) in words.TIMES


def _counts_up(row: Sequence[str]) -> bool:
    """Whether a row is pandas' default column names, or years as column names."""
    numbers = [int(text) for text in row if text.isascii() and text.isdigit() and len(text) < 5]
    if not numbers or any(b != a + 1 for a, b in pairwise(numbers)):
        return False
    if numbers[0] == 0:
        return len(row) > 1 and len(numbers) == sum(map(bool, row))
    return len(numbers) >= 3 and 1800 <= numbers[0] <= 2100


def _likeness_to_header(row: Sequence[str], width: int) -> tuple[int, ...]:
    """Fields beyond the data's width name nothing, so they do not help a long title."""
    kinds, known = list(map(kind_of, row[:width])), _known(row)
    counts = len(kinds) - kinds.count(Kind.BLANK), known, kinds.count(Kind.TEXT)
    # Loggers write TIMESTAMP as a name, and TS below it as the unit.
    return known >= 2, *counts, "timestamp" in map(words.key, row)


def _is_units(row: Sequence[str], usual: list[Kind]) -> bool:
    typed = [c for c, kind in enumerate(usual[: len(row)]) if kind in TYPED]
    kinds = {kind_of(row[c]) for c in typed}
    no_data = kinds.isdisjoint(TYPED) and (Kind.TEXT in kinds or Kind.DATE in usual)
    return no_data and (len(typed) > 1 or not all(row))
