"""CSV and its relatives. Arrow parses regular blocks, and Python's csv module the others."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tsbatch.errors import InputError, Notices
from tsbatch.tables import words
from tsbatch.tables.formats.fields import TYPED, kind_of, text_batch
from tsbatch.tables.formats.footer import without_footer
from tsbatch.tables.formats.header import HEAD_ROWS, find_header
from tsbatch.tables.formats.lines import Opener, line_blocks
from tsbatch.tables.formats.separator import find_separator
from tsbatch.tables.limits import LONGEST_LINE, check_cells, check_columns
from tsbatch.tables.options import TableOptions
from tsbatch.tables.source import Batch

_HEAD_LINES = 10_000
_COMMENTS = ("#", "```")
_PROSE = re.compile(r" (of|the|at|from|by|for|and|with|is|are|was|were|on) ", re.IGNORECASE)
_QUOTING = 'Put the whole field in quotes, and write a quote inside it as "".'


class Delimited:
    def __init__(self, opener: Opener, name: str, options: TableOptions) -> None:
        self._opener, self._name, self._options = opener, name, options
        self.separator = options.separator or ""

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
        held, line = b"", skipped + 1  # a record whose quotes a later block must close
        for block, first in chain([(body, line)], blocks):
            block, line = held + block, line if held else first
            batch, held = self._parse_regular(block, line, names), b""
            if batch is None:
                batch, done = self._parse(block, line, names, notices)
                held, line = block.split(b"\n", done)[done], line + done
            yield batch
            if len(held) > LONGEST_LINE:
                break
        if held:
            raise InputError(
                f"{self._name}, line {line}: a quote is not closed before the end of the file, or "
                f"within the limit of {LONGEST_LINE >> 20} MB for a row. {_QUOTING}"
            )

    def _read_header(self, head: bytes, notices: Notices) -> tuple[list[str], int]:
        """The column names, and how many lines come before the data."""
        lines = [line.decode() for line in islice(io.BytesIO(head), _HEAD_LINES)]
        if lines and (hint := re.fullmatch(r'"?sep=([^\w"])"?\W*', lines[0], re.ASCII)):
            self.separator, lines[0] = self.separator or hint[1], "\n"
        self.separator = self.separator or find_separator(lines)
        top = next((at for at, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
        # A quote in a comment opens nothing, so the comments on top are split one by one.
        records = [self._comment(line, at) for at, line in enumerate(lines[:top], start=1)]
        records += self._records(lines[top:], top)
        rows = [row for row, _ in records]
        check_columns(max(map(len, rows), default=0), self._name)
        widths = Counter(len(row) for row in rows[(top + len(rows)) // 2 :] if row)
        width = max(widths, key=widths.__getitem__, default=0)
        above = self._commented_names(lines[:top], rows[:top], width)
        below = [[] if self._is_comment(row, width) else row for row in rows[top:]]
        header = find_header(above + below, self._name, notices)
        return header.names, records[header.first_row - 1][1] if header.first_row else 0

    def _comment(self, line: str, number: int) -> tuple[list[str], int]:
        return next(self._reader([line[: csv.field_size_limit()]], strict=False)), number

    def _records(self, lines: list[str], before: int) -> list[tuple[list[str], int]]:
        """The first records, each with the number of its last line."""
        reader, records, end = self._reader([*lines, "\n"], strict=False), [], before
        try:
            for row in islice(reader, HEAD_ROWS):
                if reader.line_num <= len(lines):  # else a quote is open, which the body reports
                    end = before + reader.line_num
                    records.append((row, end))
        except csv.Error as error:
            raise self._malformed(end + 1, error) from None
        if lines and not records:
            raise InputError(f"{self._name}, line {end + 1}: a quote is not closed. {_QUOTING}")
        return records

    def _commented_names(
        self, lines: list[str], rows: list[list[str]], width: int
    ) -> list[list[str]]:
        """The comments on top, emptied unless they have a field for each column and are no prose.

        Any sentence splits at spaces, so there one that does not fit hides those above it.
        """
        kept: list[list[str]] = []
        for line, row in zip(lines, rows, strict=True):
            if self.separator == " " and row and not row[0].strip("#"):
                row = [" ".join(row[:2]), *row[2:]]
            is_wordy = self.separator.strip(" ") + " " in line and _PROSE.search(line)
            is_prose = is_wordy and (self.separator == " " or not any(map(words.is_known, row)))
            fits = not is_prose and not self._is_comment(row, width)
            if self.separator == " " and not fits and re.search(r"\w", line):
                kept = [[]] * len(kept)
            kept.append(row if fits else [])
        return kept

    def _is_comment(self, row: list[str], width: int) -> bool:
        """An id may start with #, so a row of the table's width is no comment."""
        if not row or not row[0].startswith(_COMMENTS):
            return False
        if self.separator == " " and row[0] == "#":
            return True
        return len(row) != width or (width == 1 and row[0].startswith(("# ", "```")))

    def _reader(self, lines: Iterable[str], strict: bool) -> Any:
        if self.separator == " ":  # spaces that pad a line make no field
            lines = (line.rstrip(" \n") + "\n" for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def _parse_regular(self, block: bytes, line: int, names: list[str]) -> Batch | None:
        """None unless every line is one row of the right width."""
        count = block.count(b"\n")
        if count * len(names) > len(block):  # Arrow would pad blank lines without limit
            return None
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
        # Arrow lets the block's end close a quote.
        if len(table) != count or "\n" in (table.column(len(names) - 1)[-1].as_py() or ""):
            return None
        return Batch(table, np.arange(line, line + len(table)), f"{self._name}, line")

    def _parse(
        self, block: bytes, line: int, names: list[str], notices: Notices
    ) -> tuple[Batch, int]:
        """The records that end in a block, and how many lines they take."""
        reader = self._reader(io.StringIO(block.decode(), newline="\n"), strict=True)
        width, rows = len(names), []
        numbers: list[int] = []
        at, fields, doubted = line, 0, False
        try:
            for row in reader:
                after = line + reader.line_num
                if not self._is_comment(row, width):
                    fields += len(row)
                    if len(row) != width:
                        where = f"{self._name}, up to line {at},"
                        check_cells(len(numbers), width, fields, where, "Remove the empty rows.")
                        row = self._fitted(row, width, at)
                    if after > at + 1 and not doubted and _hides_rows(row, self.separator):
                        doubted = True
                        notices.warn(
                            f"{self._name}, lines {at} to {after - 1} look like rows, but quotes "
                            f"join them, so they were read as one. {_QUOTING}"
                        )
                    rows.append(row)
                    numbers.append(at)
                at = after
        except csv.Error as error:
            if "end of data" not in str(error):
                raise self._malformed(at, error) from None
        return text_batch(rows, numbers, names, f"{self._name}, line"), at - line

    def _malformed(self, line: int, error: csv.Error) -> InputError:
        problem = f"a quote is not closed where it should be ({error})"
        if "limit" in str(error):
            problem = (
                "a quote is not closed, or a field passes the limit of "
                f"{csv.field_size_limit():,} characters"
            )
        return InputError(f"{self._name}, line {line}: {problem}. {_QUOTING}")

    def _fitted(self, row: list[str], width: int, line: int) -> list[str]:
        if any(field.strip() for field in row[width:]):
            raise InputError(
                f"{self._name}, line {line} has {len(row)} fields, but the header has {width}. "
                "Put quotes around values that contain the separator, or set separator."
            )
        return row[:width] + [""] * (width - len(row))


def _hides_rows(row: list[str], separator: str) -> bool:
    """Whether a field's first and last lines would each complete a row, as after stray quotes."""
    at = next((at for at, field in enumerate(row) if "\n" in field), 0)
    lines = row[at].split("\n")
    first = row[:at] + lines[0].split(separator)
    last = lines[-1].split(separator) + row[at + 1 :]
    if len(lines) == 1 or not len(first) == len(last) == len(row):
        return False
    kinds = zip(map(kind_of, first), map(kind_of, last), strict=True)
    return any(one == other and one in TYPED for one, other in kinds)
