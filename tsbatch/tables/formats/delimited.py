"""CSV and its relatives. Arrow parses regular blocks, and Python's csv module the others."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats.header import HEAD_ROWS, find_header, text_batch, without_footer
from tsbatch.tables.formats.lines import BLOCK_BYTES, Opener, line_blocks
from tsbatch.tables.options import TableOptions
from tsbatch.tables.parse.dates import looks_like_date, looks_like_time_of_day
from tsbatch.tables.source import Batch

_COMMENTS = ("#", "```")
_NO_SEPARATOR = "\x1f"
_ONE_NUMBER = re.compile(r"\s*[-+]?[\d.]+(,[\d.]+)*\s*")
_SPACED_THOUSANDS = re.compile(r"(\S+ )?[-+]?\d{1,3}( \d{3})+(,\d+)?( \D+)?")


class _OpenQuote(InputError):
    """A block ends inside quotes. The next one may close them."""


class Delimited:
    def __init__(self, opener: Opener, name: str, options: TableOptions) -> None:
        self._opener, self._name, self._options = opener, name, options
        self.separator = options.separator

    def batches(self, notices: Notices) -> Iterator[Batch]:
        return without_footer(self._batches(notices), notices)

    def _batches(self, notices: Notices) -> Iterator[Batch]:
        blocks = line_blocks(self._opener, self._name, self._options.encoding, notices)
        head = b"".join(block for block, _ in islice(blocks, 1))
        while head.count(b"\n", 0, 1 << 20) < HEAD_ROWS and (more := next(blocks, None)):
            head += more[0]
            if len(head) > 1 << 20:
                break
        names, skipped = self._read_header(head, notices)
        body = b"".join(head.split(b"\n", skipped)[skipped:])
        held, held_line = b"", 0
        failure = None
        for block, line in chain([(body, skipped + 1)], blocks):
            block, line = (held + block, held_line) if held else (block, line)
            try:
                batch = self._parse_regular(block, line, names) or self._parse(block, line, names)
            except _OpenQuote as error:
                if len(held) > 4 * BLOCK_BYTES:
                    raise
                held, held_line, failure = block, line, error
            else:
                held, failure = b"", None
                yield batch
        if failure:
            raise failure

    def _read_header(self, head: bytes, notices: Notices) -> tuple[list[str], int]:
        """The column names, and how many lines come before the data."""
        lines = [line.decode() for line in islice(io.BytesIO(head), HEAD_ROWS)]
        if lines and (hint := re.fullmatch(r'"?sep=([^\w"])"?\W*', lines[0], re.ASCII)):
            self.separator, lines[0] = self.separator or hint[1], "\n"
        self.separator = self.separator or _find_separator(lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        try:
            records = [(row, reader.line_num) for row in reader]
        except csv.Error as error:
            raise InputError(f"{self._name}, line {reader.line_num}: {error}.") from None
        widths = Counter(len(row) for row, _ in records[len(records) // 2 :] if row)
        width = max(widths, key=widths.__getitem__, default=0)
        rows = [[] if _is_comment(row, width) else row for row, _ in records]
        header = find_header(rows, self._name, notices)
        return header.names, records[header.first_row - 1][1] if header.first_row else 0

    def _parse_regular(self, block: bytes, line: int, names: list[str]) -> Batch | None:
        """None unless every line is one row of the right width."""
        if b'"' in block and (b' "' in block or block.count(b'"') % 2):
            return None
        if self.separator == " " or (len(names) == 1 and b"#" in block):
            return None
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(block),
                pa.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(block) + 1
                ),
                pa.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pa.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if b'"' in block and len(table) != block.count(b"\n"):
            return None
        return Batch(table, np.arange(line, line + len(table)), f"{self._name}, line")

    def _parse(self, block: bytes, line: int, names: list[str]) -> Batch:
        text = io.StringIO(block.decode(), newline="\n")
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
        width, rows, numbers = len(names), [], []
        at = line
        try:
            for row in reader:
                if not _is_comment(row, width):
                    if len(row) != width:
                        row = self._fitted(row, width, at)
                    rows.append(row)
                    numbers.append(at)
                at = line + reader.line_num
        except csv.Error as error:
            kind = _OpenQuote if "end of data" in str(error) else InputError
            raise kind(
                f"{self._name}, line {at}: a quote is not closed where it should be ({error}). "
                'Put the whole field in quotes, and write a quote inside it as "".'
            ) from None
        return text_batch(rows, numbers, names, f"{self._name}, line")

    def _fitted(self, row: list[str], width: int, line: int) -> list[str]:
        if any(field.strip() for field in row[width:]):
            raise InputError(
                f"{self._name}, line {line} has {len(row)} fields, but the header has {width}. "
                "Put quotes around values that contain the separator, or set separator."
            )
        return row[:width] + [""] * (width - len(row))


def _is_comment(row: list[str], width: int) -> bool:
    """An id may start with #, so a row of the table's width is no comment."""
    if not row or not row[0].startswith(_COMMENTS):
        return False
    return len(row) != width or (width == 1 and row[0].startswith(("# ", "```")))


def _find_separator(lines: list[str]) -> str:
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    one_name = len(lines) > 1 and not re.search(r"[,;\t|]|^\W*\d", lines[0])
    if one_name and all(_ONE_NUMBER.fullmatch(line) for line in lines[1:]):
        return _NO_SEPARATOR  # one column, in which a comma is part of a number
    # In a tie the first wins. The comma is last, since numbers may hold commas too.
    agreeing = {separator: _lines_of_one_width(lines, separator) for separator in "\t;|,"}
    best = max(agreeing, key=agreeing.__getitem__)
    if 3 * agreeing[best] > len(lines):
        return best
    if len(lines) < 2 or _lines_of_one_width(lines, " ") < len(lines):
        return _NO_SEPARATOR
    last = lines[-1].strip()
    return _NO_SEPARATOR if _SPACED_THOUSANDS.fullmatch(last) or _is_one_time(last) else " "


def _is_one_time(line: str) -> bool:
    return ":" in line and (looks_like_date(line) or looks_like_time_of_day(line))


def _lines_of_one_width(lines: list[str], separator: str) -> int:
    try:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)
