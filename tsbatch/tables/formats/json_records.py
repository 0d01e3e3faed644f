"""JSON objects as the rows of a table."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeAlias

from tsbatch.errors import InputError, Notices
from tsbatch.tables import words
from tsbatch.tables.formats.fields import TYPED, Kind, kind_of, text_batch
from tsbatch.tables.limits import check_cells
from tsbatch.tables.options import TableOptions, as_names
from tsbatch.tables.source import Batch, quoted

Record: TypeAlias = dict[str, Any]

FLATTEN = 'Write flat records, such as {"id": "a", "ds": "2026-01-31", "y": 3}.'
_SAMPLED = 100


def record_batch(records: list[Any], numbers: Sequence[int], names: list[str], place: str) -> Batch:
    """It has the columns `names`, and then any others. A nested field is its JSON text."""
    for record, number in zip(records, numbers, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{place} {number} is not a JSON object with a key for each column.")
    keys = list(dict.fromkeys(chain(names, *records)))
    where = f"{place} {numbers[0]} with those after it" if records else place
    remedy = "Give all records the same keys."
    check_cells(len(records), len(keys), sum(map(len, records)), where, remedy)
    rows = [[_text(record.get(key)) for key in keys] for record in records]
    return text_batch(rows, numbers, keys, place)


def check_nested(
    records: list[Record], path: str, name: str, options: TableOptions, notices: Notices
) -> None:
    """A nested field is refused where the values may be in it, and is otherwise just text."""
    fields = [field for record in records[:_SAMPLED] for field in record.items()]
    nested = [key for key, value in fields if is_nested(value) and holds_data(value)]
    if not nested:
        return
    wanted = {words.key(column) for column in as_names(options.target_col)} or set(words.VALUES)
    numeric = {key for key, value in fields if _is_measurement(key, value)}
    needed = [key for key in nested if words.key(key) in {*wanted, *words.TIMES}]
    flat = {words.key(key) for key, value in fields if kind_of(_text(value)) != Kind.TEXT}
    if not needed and wanted & flat:
        return
    field = quoted(f"{path}.{(needed or nested)[0]}")
    if needed or not numeric:
        raise InputError(f"{name} is nested: the field {field} holds further values. {FLATTEN}")
    notices.warn(
        f"{name}: the numbers in the nested field {field} were not read. If they are the series, "
        "write flat records. If not, set target_col."
    )


def is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def holds_data(value: object) -> bool:
    """Whether a number or a date is among the first things in a value."""
    return any(kind_of(text) in TYPED for text in islice(_texts(value), 10 * _SAMPLED))


def _texts(value: object) -> Iterator[str]:
    pending = [value]
    for item in pending:
        if isinstance(item, dict | list):
            pending += islice(item.values() if isinstance(item, dict) else item, _SAMPLED)
        elif isinstance(item, str):
            yield item


def _is_measurement(key: str, value: object) -> bool:
    is_number = isinstance(value, str) and kind_of(value) == Kind.NUMBER
    return is_number and not (words.names_a_time(key) or words.is_id(key))


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
