"""JSON Lines, which are read a block at a time, and JSON documents, which are read whole."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats.json_records import check_nested, record_batch
from tsbatch.tables.formats.json_shapes import find_records
from tsbatch.tables.formats.lines import Opener, line_blocks
from tsbatch.tables.formats.prometheus import is_reply, reply_batch
from tsbatch.tables.limits import MOST_COLUMNS, check_unpacked, most_unpacked
from tsbatch.tables.options import TableOptions
from tsbatch.tables.source import Batch

# Numbers stay as they are written, so that a long id loses no digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_CONTENT = re.compile(r"\S")
_TWO_RECORDS = re.compile(rb"\s*\{.*\}[ \t]*\n\s*\{")
_EXACT = 2**53  # a float holds every whole number below this


def json_batches(
    opener: Opener, name: str, stored: int, options: TableOptions, notices: Notices
) -> Iterator[Batch]:
    """`stored` is the size of the file, which may be compressed."""
    blocks = line_blocks(opener, name, options.encoding, notices, most_unpacked(stored))
    ahead = deque(islice(blocks, 2))  # the first may be a single line
    is_lines = bool(_TWO_RECORDS.match(b"".join(block for block, _ in ahead)))
    blocks = chain((ahead.popleft() for _ in range(len(ahead))), blocks)
    try:
        if is_lines:
            yield from _line_batches(blocks, name, options, notices)
        else:
            text = _whole(blocks, stored, name)
            yield _document_batch(text, name, options, notices)
    except RecursionError:
        raise InputError(
            f"{name} is nested too deeply to be a table. Write one flat record a line."
        ) from None
    except UnicodeError:
        raise InputError(f"{name} holds a \\u escape that is only half a character.") from None


def _whole(blocks: Iterator[tuple[bytes, int]], stored: int, name: str) -> str:
    text = bytearray()
    for block, _ in blocks:
        text += block
        check_unpacked(len(text), stored, name)
    return text.decode()


def _document_batch(text: str, name: str, options: TableOptions, notices: Notices) -> Batch:
    values = _parse(text, name, 1)
    document: Any = values[0] if len(values) == 1 else values
    if is_reply(document):
        return reply_batch(document, name, notices)
    path, records = find_records(document, name, notices)
    batch = record_batch(records, range(1, len(records) + 1), [], f"{name}, record")
    check_nested(records, f"{path}[]", name, options, notices)
    return batch


def _line_batches(
    blocks: Iterator[tuple[bytes, int]], name: str, options: TableOptions, notices: Notices
) -> Iterator[Batch]:
    names: list[str] = []
    for block, line in blocks:
        batch = _parse_uniform(block, line, names, name)
        if batch is None:
            lines = enumerate(block.decode().split("\n"), line)
            found = [(at, record) for at, text in lines for record in _parse(text, name, at)]
            records = [record for _, record in found]
            batch = record_batch(records, [at for at, _ in found], names, f"{name}, line")
            if not names:
                check_nested(records, "", name, options, notices)
        known = set(names)
        if names and (late := [key for key in batch.table.column_names if key not in known]):
            notices.warn(f"{name}: the key {late[0]!r} is not in the first lines and was ignored.")
        names = batch.table.column_names
        yield batch


def _parse_uniform(block: bytes, line: int, names: list[str], name: str) -> Batch | None:
    """None unless every line is flat and like the first."""
    count = block.count(b"\n")
    try:
        record = json.loads(block[: block.index(b"\n")])
        if not isinstance(record, dict) or not set(names) <= set(record):
            return None
        if len(record) > MOST_COLUMNS or count * len(record) > len(block):
            return None
        # Left to itself, Arrow would drop the UTC offsets of dates, and follow any nesting.
        schema = pa.schema({key: _type_for(value) for key, value in record.items()})
        table = pa.json.read_json(
            pa.py_buffer(block),
            pa.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
    except ValueError:
        return None
    if len(table) != count:
        return None
    columns = dict(zip(record, table.columns, strict=True))
    for key, column in columns.items():
        if column.type == pa.float64() and not isinstance(record[key], float):
            if (pc.max(pc.abs(column)).as_py() or 0) >= _EXACT:
                return None
            with suppress(pa.ArrowInvalid):
                columns[key] = column.cast(pa.int64() if column.null_count < count else pa.string())
    return Batch(pa.table(columns), np.arange(line, line + count), f"{name}, line")


def _type_for(value: object) -> pa.DataType:
    """A whole number or a null may be followed by fractions."""
    if isinstance(value, str | bool):
        return pa.scalar(value).type
    return pa.int64() if isinstance(value, int) and abs(value) >= _EXACT else pa.float64()


def _parse(text: str, name: str, line: int) -> list[Any]:
    """The values that follow one another in a text, which starts on `line`."""
    values, end = [], 0
    try:
        while start := _CONTENT.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {line + error.lineno - 1} is not valid JSON ({error.msg}). "
            'Write one record a line, such as {"id": "a", "ds": "2026-01-31", "y": 3}.'
        ) from None
    return values
