"""Result tables as CSV and JSON Lines.

Every field is made with the separator after it, and a line's last separator is then overwritten.
"""

import json
import string
from collections.abc import Callable
from itertools import groupby
from threading import Lock

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.errors import Notices
from tsbatch.series.time.frequency import DAY
from tsbatch.tables.parse.ids import as_text
from tsbatch.tables.source import quoted
from tsbatch.tables.time_format import in_zone, is_time_text, iso_text

_HARMLESS = (string.ascii_letters + string.digits + "_./:#()").encode()
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class CsvText:
    def __init__(self, separator: str, escape_formulas: bool, notices: Notices) -> None:
        self._separator, self._escape_formulas, self._notices = separator, escape_formulas, notices
        self._first_warning = Lock()

    def header(self, table: pa.Table) -> bytes:
        names = self._escaped(pa.array(table.column_names, pa.string()))
        return (self._separator.join(names.to_pylist()) + "\n").encode()

    def lines(self, table: pa.Table) -> memoryview:
        pieces: list[pa.Array | str] = []
        for floating, group in groupby(table.schema, lambda field: field.type == pa.float64()):
            fields = list(group)
            if floating:
                pieces.append(_float_fields([table[f.name] for f in fields], b"", self._separator))
                continue
            for field in fields:
                column = table[field.name].combine_chunks()
                if _is_plain_text(field, column):
                    pieces += [column, self._separator]
                else:
                    texts, codes = _distinct_fields(field, column, self._escaped, " ")
                    pieces.append(_joined(texts, self._separator).take(codes))
        return _lines(_joined(*pieces), b"\n")

    def _escaped(self, texts: pa.Array) -> pa.Array:
        if self._escape_formulas:
            formulas = pc.and_not(_matches(texts, _FORMULA), _matches(texts, _PLAIN_NUMBER))
            if formulas.true_count and self._first_warning.acquire(blocking=False):
                self._notices.warn(
                    f"A spreadsheet would run {quoted(texts.filter(formulas)[0])} as a formula, so "
                    "such text was written with ' before it. --no-escape-formulas turns that off."
                )
            texts = pc.if_else(formulas, _joined("'", texts), texts)
        # A spreadsheet may split at any of these, whichever the file uses.
        needs_quotes = _matches(texts, '[",;\t\r\n]')
        wrapped = _joined('"', pc.replace_substring(texts, '"', '""'), '"')
        return pc.if_else(needs_quotes, wrapped, texts)


class JsonText:
    def header(self, table: pa.Table) -> bytes:
        return b""

    def lines(self, table: pa.Table) -> memoryview:
        pieces: list[pa.Array | str] = ["{"]
        for field, column in zip(table.schema, table.columns, strict=True):
            if field.type == pa.float64():
                fields = _float_fields([column], b"null", ",")
            elif _is_plain_text(field, column := column.combine_chunks()):
                fields = _joined('"', column, '",')
            else:
                texts, codes = _distinct_fields(field, column, _json_strings, "T")
                if pa.types.is_timestamp(field.type) or is_time_text(field):
                    texts = _json_strings(texts)
                fields = _joined(texts.fill_null("null"), ",").take(codes)
            pieces += [json.dumps(field.name) + ":", fields]
        return _lines(_joined(*pieces, " "), b"}\n")


def _float_fields(columns: list[pa.ChunkedArray], missing: bytes, separator: str) -> pa.Array:
    """Each row's floats in the fewest digits that give the same bits back.

    Writing floats is most of the work of writing a result, and orjson is several times faster at
    it than Arrow.
    """
    matrix = np.stack([column.to_numpy() for column in columns], axis=1)
    text = orjson.dumps(matrix.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
    if missing != b"null" and not np.isfinite(matrix).all():
        text = text.replace(b"null", missing)
    data = np.frombuffer(text, np.uint8)[1:].copy()
    data[-1] = ord(",")
    commas = np.flatnonzero(data == ord(","))
    if separator != ",":
        data[commas] = ord(separator)
    offsets = np.append(0, commas[len(columns) - 1 :: len(columns)] + 1).astype(np.int32)
    return pa.StringArray.from_buffers(len(matrix), pa.py_buffer(offsets), pa.py_buffer(data))


def _is_plain_text(field: pa.Field, column: pa.Array) -> bool:
    """Whether no value needs quoting or escaping. It scans the raw bytes, since a pattern is too
    slow where every id differs, as in an interleaved file."""
    if field.type != pa.string() or is_time_text(field) or column.null_count:
        return False
    _, offsets, buffer = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    if not (ends[1:] > ends[:-1]).all():
        return False
    data = np.frombuffer(buffer, np.uint8)
    odd = data[ends[0] : ends[-1]].tobytes().translate(None, _HARMLESS + b" -+=@")
    return not odd and not data[ends[:-1]].tobytes().translate(None, _HARMLESS)


def _distinct_fields(
    field: pa.Field, column: pa.Array, quote: Callable[[pa.Array], pa.Array], between: str
) -> tuple[pa.Array, pa.Array]:
    """The text of each distinct value, null for a missing one, and which of them each row has."""
    encoded = column.dictionary_encode(null_encoding="encode")
    values, kind = encoded.dictionary, field.type
    if is_time_text(field):
        texts = pc.replace_substring(values, " ", between)
    elif pa.types.is_timestamp(kind):
        instants = values.cast(pa.timestamp("us", kind.tz), safe=False).view(pa.int64())
        grain = int((field.metadata or {}).get(b"grain", DAY))
        texts = iso_text(in_zone(np.asarray(instants.fill_null(0)), kind.tz), grain, between)
    elif pa.types.is_duration(kind):
        seconds = pc.divide(values.cast(pa.duration("us"), safe=False).view(pa.int64()), 1e6)
        texts = seconds.cast(pa.string())
    elif pa.types.is_floating(kind):
        texts = pc.if_else(pc.is_finite(values), values, None).cast(pa.string())
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        texts = values.cast(pa.string())
    else:
        texts = quote(as_text(values))
    return pc.if_else(values.is_valid(), texts, None), encoded.indices


def _json_strings(texts: pa.Array) -> pa.Array:
    special = _matches(texts, r'["\\\x00-\x1f\x{85}\x{2028}\x{2029}]').fill_null(False)
    escaped = pa.array(map(json.dumps, texts.filter(special).to_pylist()), pa.string())
    return pc.replace_with_mask(pc.binary_join_element_wise('"', texts, '"', ""), special, escaped)


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def _joined(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "", null_handling="replace")


def _lines(rows: pa.Array, ending: bytes) -> memoryview:
    _, offsets, buffer = rows.buffers()
    ends = np.frombuffer(offsets, np.int32, len(rows) + 1)[1:]
    data = np.frombuffer(buffer, np.uint8, ends[-1])
    data = data if data.flags.writeable else data.copy()
    for back, byte in enumerate(reversed(ending), 1):
        data[ends - back] = byte
    return data.data
