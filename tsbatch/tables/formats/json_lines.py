"""JSON Lines, and a JSON array of records."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats.header import text_batch
from tsbatch.tables.formats.lines import Opener, line_blocks
from tsbatch.tables.options import TableOptions
from tsbatch.tables.source import Batch

# Numbers stay as they are written, so that a long id loses no digit.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def json_batches(
    opener: Opener, name: str, options: TableOptions, notices: Notices
) -> Iterator[Batch]:
    blocks = line_blocks(opener, name, options.encoding, notices)
    head, _ = first = next(blocks)
    if head.lstrip().startswith(b"["):
        records = _parse(b"".join(block for block, _ in chain([first], blocks)), name, 1)
        yield _batch(records, range(1, len(records) + 1), [], f"{name}, record")
        return
    names: list[str] = []
    for block, line in chain([first], blocks):
        batch = _parse_uniform(block, line, names, name)
        if batch is None:
            lines = {at: text for at, text in enumerate(block.split(b"\n"), line) if text.strip()}
            records = [_parse(text, name, at) for at, text in lines.items()]
            batch = _batch(records, list(lines), names, f"{name}, line")
        if names and (late := [key for key in batch.table.column_names if key not in names]):
            notices.warn(f"{name}: the key {late[0]!r} is not in the first lines and was ignored.")
        names = batch.table.column_names
        yield batch


def _parse_uniform(block: bytes, line: int, names: list[str], name: str) -> Batch | None:
    """None unless every line is like the first."""
    try:
        record = json.loads(block[: block.index(b"\n")])
        if not isinstance(record, dict) or not set(names) <= set(record):
            return None
        # Left to itself, Arrow would read dates and drop their UTC offsets.
        texts = pa.schema({key: pa.string() for key in record if isinstance(record[key], str)})
        table = pa.json.read_json(
            pa.py_buffer(block),
            pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pa.json.ParseOptions(explicit_schema=texts),
        )
    except (ValueError, RecursionError):
        return None
    if len(table) != block.count(b"\n") or set(table.column_names) != set(record):
        return None
    for key, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_timestamp(column.type) or pa.types.is_nested(column.type):
            return None
        if isinstance(record[key], int) and abs(record[key]) >= 2**53 and column.type != pa.int64():
            return None
    return Batch(table.select(list(record)), np.arange(line, line + len(table)), f"{name}, line")


def _parse(text: bytes, name: str, line: int) -> Any:
    try:
        return _decode(text.decode())
    except (ValueError, RecursionError) as error:
        at = line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"{name}, line {at} is not valid JSON ({getattr(error, 'msg', 'too deeply nested')}). "
            'Write one record a line, such as {"id": "a", "ds": "2026-01-31", "y": 3}.'
        ) from None


def _batch(records: list[Any], numbers: Sequence[int], names: list[str], place: str) -> Batch:
    for record, number in zip(records, numbers, strict=True):
        if not isinstance(record, dict):
            raise InputError(f"{place} {number} is not a JSON object with a key for each column.")
    keys = list(dict.fromkeys(chain(names, *records)))
    rows = [[_text(record.get(key)) for key in keys] for record in records]
    try:
        return text_batch(rows, numbers, keys, place)
    except UnicodeError:
        raise InputError(
            f"{place}s {numbers[0]} to {numbers[-1]} hold a broken \\u escape."
        ) from None


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
