"""Column names that take several rows, as pandas writes a MultiIndex and people merge cells.

Price,  Close, Close, Open    a level; in a spreadsheet the second Close is blank
Ticker, AAA,   BBB,   AAA     a level
Date,        ,      ,         the index's names, if it has any
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from tsbatch.tables.formats.fields import Kind, kind_of
from tsbatch.tables.words import names_a_time

Row: TypeAlias = Sequence[str]


class Levels(NamedTuple):
    first: int
    end: int
    names: list[str]


def find_levels(rows: Sequence[Row], top: int, start: int, usual: list[Kind]) -> Levels | None:
    """None if the row `top` is the whole header. The data begins at `start`."""
    if not top < start < len(rows) or Kind.NUMBER not in usual:
        return None
    index = _index_columns(rows[:start], rows[start:], usual)
    values = [c for c, kind in enumerate(usual) if kind == Kind.NUMBER and c not in index]

    def is_level(row: Row) -> bool:
        fits = len(row) == len(usual) and not row[0].startswith("#")
        return fits and any(kind_of(row[c]) != Kind.BLANK for c in values)

    last = max(at for at in range(start) if any(rows[at]))
    has_index_names = len(rows[last]) == len(usual) and not any(rows[last][c] for c in values)
    first = stop = last if has_index_names else last + 1
    while first and is_level(rows[first - 1]):
        first -= 1
    if stop - first < 2 or top < first:
        return None
    if not has_index_names and _stands_alone(rows[top], rows[first:top], usual, stop < start):
        return None
    names = _joined(rows[first:stop], index)
    if has_index_names:
        names = [own or name for own, name in zip(rows[last], names, strict=True)]
    return Levels(first, start, names)


def _index_columns(above: Sequence[Row], data: Sequence[Row], usual: list[Kind]) -> set[int]:
    """The columns that label the rows, above which the levels' own names may stand."""
    index = {c for c, kind in enumerate(usual) if kind == Kind.DATE}
    firsts = [row[0] for row in data if row]
    counts = all(text.isdecimal() and len(text) < 20 for text in firsts)
    rises = counts and all(one < other for one, other in pairwise(map(int, firsts)))
    is_apart = not any(row[0] and row[0] in row[1:] for row in above[-3:] if row)
    last = next(row for row in reversed(above) if any(row))
    if (rises and is_apart) or not any(last[1:]):
        index.add(0)
    return index


def _stands_alone(row: Row, above: Sequence[Row], usual: list[Kind], is_spaced: bool) -> bool:
    """Whether a row names each column, so that its neighbours are titles or units.

    `is_spaced` says that a blank row follows the header, which `to_excel` leaves for index names.
    """
    used = [c for c, kind in enumerate(usual) if kind != Kind.BLANK]
    names = [row[c] for c in used]
    if len(set(names)) < len(names) or not all(names[1:]):
        return False
    if any(map(names_a_time, names)):
        return True
    has_level_above = above and (is_spaced or (len(used) > 2 and all(above[-1][c] for c in used)))
    return bool(names[0]) and not has_level_above


def _joined(levels: Sequence[Row], index: set[int]) -> list[str]:
    names: list[str] = []
    left = [""] * len(levels)
    for c, cells in enumerate(zip(*levels, strict=True)):
        # Blank cells on top are merged with those on their left.
        merged = next((at for at, cell in enumerate(cells) if cell), 0)
        parts = [*left[:merged], *cells[merged:]]
        if c in index:
            parts = [part for part in cells if names_a_time(part)][-1:] if all(cells) else [*cells]
        names.append("/".join(filter(None, parts)))
        left = [""] * len(levels) if c in index or not any(cells[1:]) else parts
    return names
