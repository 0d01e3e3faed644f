"""Result tables as CSV and JSON Lines."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.errors import Notices
from tsbatch.series.frequency import DAY
from tsbatch.tables.clock import in_zone, is_time_text, iso_text
from tsbatch.tables.ids import as_text
from tsbatch.tables.source import is_text, quoted

_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class CsvText:
    def __init__(self, separator: str, escape_formulas: bool, notices: Notices) -> None:
        self._separator, self._escape_formulas, self._notices = separator, escape_formulas, notices
        self._warned = False

    def header(self, table: pa.Table) -> bytes:
        names = self._fields(pa.array(table.column_names, pa.string()))
        return (self._separator.join(names.to_pylist()) + "\n").encode()

    def lines(self, table: pa.Table) -> memoryview:
        cells = [_cells(field, table[field.name], self._fields, " ") for field in table.schema]
        cells[-1] = _joined([cells[-1], "\n"], "")
        return _bytes(_joined(cells, self._separator))

    def _fields(self, texts: pa.Array) -> pa.Array:
        if self._escape_formulas:
            runs = pc.and_not(_matches(texts, _FORMULA), _matches(texts, _PLAIN_NUMBER))
            if runs.true_count and not self._warned:
                self._warned = True
                self._notices.warn(
                    f"A spreadsheet would run {quoted(texts.filter(runs)[0])} as a formula, so "
                    "such text was written with ' before it. --no-escape-formulas turns that off."
                )
            texts = pc.if_else(runs, _joined(["'", texts], ""), texts)
        # A spreadsheet may split at any of these, whichever the file uses.
        needs_quotes = _matches(texts, '[",;\t\r\n]')
        wrapped = _joined(['"', pc.replace_substring(texts, '"', '""'), '"'], "")
        return pc.if_else(needs_quotes, wrapped, texts)


class JsonText:
    def header(self, table: pa.Table) -> bytes:
        return b""

    def lines(self, table: pa.Table) -> memoryview:
        pieces = []
        for at, field in enumerate(table.schema):
            column = table[at]
            if pa.types.is_floating(field.type):
                column = pc.if_else(pc.is_finite(column), column, None)
            cells = _cells(field, column, _json_strings, "T")
            if pa.types.is_timestamp(field.type) or is_time_text(field):
                cells = pc.binary_join_element_wise('"', cells, '"', "")
            pieces += [f"{',' if at else '{'}{json.dumps(field.name)}:", cells.fill_null("null")]
        return _bytes(_joined([*pieces, "}\n"], ""))


def _cells(
    field: pa.Field, chunks: pa.ChunkedArray, quote: Callable[[pa.Array], pa.Array], between: str
) -> pa.Array:
    column, kind = chunks.combine_chunks(), field.type
    if is_time_text(field):
        return pc.replace_substring(column, " ", between)
    if pa.types.is_timestamp(kind):
        return _time_cells(field, column, between)
    if pa.types.is_duration(kind):  # in seconds
        column = pc.divide(column.cast(pa.duration("us"), safe=False).view(pa.int64()), 1e6)
    if pa.types.is_floating(column.type) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.string())
    encoded = column.dictionary_encode()
    texts = encoded.dictionary.cast(pa.string()) if is_text(kind) else as_text(encoded.dictionary)
    return quote(texts).take(encoded.indices)


def _time_cells(field: pa.Field, column: pa.Array, between: str) -> pa.Array:
    grain = int((field.metadata or {}).get(b"grain", DAY))
    encoded = column.dictionary_encode()
    distinct = encoded.dictionary.cast(pa.timestamp("us", field.type.tz), safe=False)
    texts = iso_text(in_zone(np.asarray(distinct.view(pa.int64())), field.type.tz), grain, between)
    return texts.take(encoded.indices)


def _json_strings(texts: pa.Array) -> pa.Array:
    special = _matches(texts, r'["\\\x00-\x1f\x{85}\x{2028}\x{2029}]')
    escaped = pa.array(map(json.dumps, texts.filter(special).to_pylist()), pa.string())
    return pc.replace_with_mask(_joined(['"', texts, '"'], ""), special, escaped)


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def _joined(pieces: list[pa.Array | str], joint: str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, joint, null_handling="replace")


def _bytes(lines: pa.Array) -> memoryview:
    _, offsets, data = lines.buffers()
    ends = np.frombuffer(offsets, np.int32)
    return memoryview(data)[ends[lines.offset] : ends[lines.offset + len(lines)]]
