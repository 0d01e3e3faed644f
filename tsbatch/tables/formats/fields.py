"""Fields of text, as CSV, spreadsheets and JSON give them."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa

from tsbatch.tables import words
from tsbatch.tables.parse.dates import looks_like_date
from tsbatch.tables.parse.numbers import looks_like_number
from tsbatch.tables.source import Batch


class Kind(IntEnum):
    TEXT = 0
    NUMBER = 1
    DATE = 2
    BLANK = 3


TYPED = (Kind.NUMBER, Kind.DATE)


def kind_of(field: str) -> Kind:
    if field.casefold() in words.MISSING:
        return Kind.BLANK
    if looks_like_number(field):
        return Kind.NUMBER
    return Kind.DATE if looks_like_date(field) else Kind.TEXT


def text_batch(
    rows: Sequence[Sequence[str]], numbers: Sequence[int], names: list[str], place: str
) -> Batch:
    """Rows that are as wide as `names`, with empty fields as nulls."""
    fields = zip(*rows, strict=True) if rows else [()] * len(names)
    columns = [pa.array([field or None for field in column], pa.string()) for column in fields]
    return Batch(pa.table(columns, names), np.array(numbers, np.int64), place)
