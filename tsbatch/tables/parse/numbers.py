"""Value columns as floats, whichever way their numbers are written."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Bools, Float64s
from tsbatch.errors import InputError, Notices
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.missing import is_missing, without_na_values
from tsbatch.tables.parse.remarks import without_remarks
from tsbatch.tables.source import Batch, Source, as_type, is_text, quoted


def _pattern(decimal: str, group: str) -> str:
    """Digits are grouped in threes, or in the Indian way: 12,34,567."""
    whole = rf"\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    return rf"^[-+]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_SYMBOLS = "$€£¥₹%"
_REWRITES = (
    ("[\u2212\u2013]", "-"),
    ("\u2019", "'"),
    ("^[$€£¥₹] *-$|^- *[$€£¥₹]$", "0"),  # zero in a spreadsheet's accounting format
    (f" *[{_SYMBOLS}] *", ""),
    (r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2"),  # negatives as accountants write them
)
FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NUMBER = re.compile("|".join([*_PATTERNS.values(), r"^[-+]?inf(inity)?$"]), re.IGNORECASE)
_NOT_IN_NUMBERS = re.compile(r"[:/a-df-z]|\d-\d", re.IGNORECASE)


def looks_like_number(field: str) -> bool:
    if _NUMBER.match(field):
        return True
    if _NOT_IN_NUMBERS.search(field):
        return False
    field = unicodedata.normalize("NFKC", field).strip()
    for pattern, replacement in _REWRITES:
        field = re.sub(pattern, replacement, field)
    return bool(_NUMBER.match(field))


def is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    )


class NumberReader:
    """Reads one source's value columns. They share a decimal mark, which any of them may show.

    `usual` is the mark of earlier tables, for when this one does not tell. In a table that was
    melted, the column `headings` says which of the file's columns each value stood in.
    """

    def __init__(
        self,
        source: Source,
        names: Sequence[str],
        options: TableOptions,
        usual: str | None,
        notices: Notices,
        headings: str | None = None,
    ) -> None:
        self._source, self._names, self._usual, self._notices = source, names, usual, notices
        self._options, self._headings, self.decimal = options, headings, options.decimal
        self._warned: set[str] = set()

    def read(self, batch: Batch, name: str, is_covariate: bool = False) -> Float64s:
        column = without_na_values(batch.column(name), self._options)
        if is_text(column.type):
            numbers = self._parse(batch, name, column, is_covariate)
            numbers = without_na_values(numbers, self._options)
        elif is_numeric(column.type) or pa.types.is_boolean(column.type):
            numbers = as_type(column, pa.float64(), safe=False)
        else:
            raise InputError(f"Column {quoted(name)} holds {column.type}, not numbers.")
        values: Float64s = numbers.to_numpy(zero_copy_only=False)
        if (infinite := np.isinf(values)).any():
            row = int(infinite.argmax())
            raise batch.error(
                row,
                f"{self._field(batch, name, row)} is infinite. Correct it, or name it in "
                "na_values to make it a missing value.",
            )
        return values

    def _parse(self, batch: Batch, name: str, column: pa.Array, is_covariate: bool) -> pa.Array:
        if self.decimal is None and _has_marks(column):
            self.decimal = self._find_decimal(batch)
        decimal = self.decimal or "."
        if (numbers := _parse_plain(column, decimal)) is not None:
            return numbers
        present = pc.if_else(is_missing(column), None, pc.utf8_trim_whitespace(column))
        if (numbers := _parse_plain(present, decimal)) is not None:
            return numbers
        present, warnings = without_remarks(present)
        for row, warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                reading = warning.format(number=present[row])
                self._notices.warn(f"{batch.where(row)}: {self._field(batch, name, row)} {reading}")
        if (numbers := _parse_plain(present, decimal)) is not None:
            return numbers
        encoded = present.dictionary_encode()
        texts = _tidied(encoded.dictionary)
        valid = pc.match_substring_regex(texts, _PATTERNS[decimal])
        valid = pc.and_(valid, _has_first_symbol(encoded.dictionary))
        if (row := pc.index(valid.take(encoded.indices), False).as_py()) >= 0:
            mostly_words = valid.false_count > valid.true_count
            if is_covariate and mostly_words and not looks_like_number(str(column[row])):
                raise batch.error(
                    row,
                    f"column {quoted(name)} holds categories such as {quoted(column[row])}, but "
                    "this model needs a number. Code them as for training: a column of 0 and 1 "
                    "for each, as pandas.get_dummies does, or whole numbers for an embedding. "
                    "If it means a missing value, name it in na_values.",
                )
            raise batch.error(
                row,
                f"{self._field(batch, name, row)} is not a number like the others (the decimal "
                f"mark is {decimal!r}). Correct it, name it in na_values to make it a missing "
                "value, or set decimal or target_col.",
            )
        digits = pc.replace_substring_regex(texts, "[, ']" if decimal == "." else "[. ']", "")
        return pc.replace_substring(digits, ",", ".").cast(pa.float64()).take(encoded.indices)

    def _field(self, batch: Batch, name: str, row: int) -> str:
        """A field and its column, as the user's file has them."""
        column = batch.column(self._headings)[row] if self._headings and name == "y" else name
        return f"{quoted(batch.column(name)[row])} in column {quoted(column)}"

    def _find_decimal(self, batch: Batch) -> str:
        unsure = None
        head = Batch(batch.table.slice(0, 200), batch.numbers[:200], batch.place)
        for batches in ([head], self._source.batches(Notices())):
            for rows in batches:
                votes = dict.fromkeys(_PATTERNS, 0)
                for column in map(rows.column, self._names):
                    if not is_text(column.type) or not _has_marks(column):
                        continue
                    fields = pc.utf8_trim_whitespace(without_na_values(column, self._options))
                    texts = _tidied(without_remarks(fields)[0].fill_null(""))
                    point, comma = (_matches(texts, pattern) for pattern in _PATTERNS.values())
                    votes["."] += int((point & ~comma).sum())
                    votes[","] += int((comma & ~point).sum())
                    if not unsure and (both := point & comma & _matches(texts, "[.,]")).any():
                        unsure = rows.where(int(both.argmax())), texts[both.argmax()].as_py()
                    if sum(votes.values()) >= 50:
                        break
                if any(votes.values()):
                    return max(votes, key=votes.__getitem__)
        return self._usual or (self._assume_decimal(*unsure) if unsure else ".")

    def _assume_decimal(self, where: str, text: str) -> str:
        """Every number with a mark is like 1.234 or 1,234, which can be read in two ways."""
        separator = self._source.separator()
        question = f"{where}: the mark in {quoted(text)} may set off decimals or thousands"
        if separator == ";" or ("," in text and separator != ","):
            raise InputError(f"{question}, and no other value tells. Set decimal to '.' or ','.")
        if "," in text or separator in ("\t", "|"):
            self._notices.warn(f"{question}. The decimal mark was taken to be '.'; set decimal.")
        return "."


def _has_marks(column: pa.Array) -> bool:
    data = column.buffers()[2]
    text = data.to_pybytes() if data else b""
    return b"." in text or b"," in text


def _matches(texts: pa.Array, pattern: str) -> Bools:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _parse_plain(column: pa.Array, decimal: str) -> pa.Array | None:
    if decimal == ",":
        if pc.any(pc.match_substring(column, ".")).as_py():
            return None
        column = pc.replace_substring(column, ",", ".")
    try:
        column.slice(0, 100).cast(pa.float64())  # each failure is slow, so fail early
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _tidied(texts: pa.Array) -> pa.Array:
    texts = pc.ascii_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC")))
    for pattern, replacement in _REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    flags = pa.array(FLAGS.values(), texts.type).take(pc.index_in(texts, pa.array(FLAGS)))
    return pc.coalesce(flags, texts)


def _has_first_symbol(texts: pa.Array) -> pa.Array:
    """Which texts have the first one's symbol: 5% and 0.05, or $ and €, must not be mixed."""
    symbols = pc.replace_substring_regex(texts, f"[^{_SYMBOLS}]", "")
    return pc.or_(pc.equal(symbols, symbols[0]), pc.equal(texts, "0"))
