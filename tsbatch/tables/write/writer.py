"""Writing results table by table, to a file that appears only when it is whole."""

import gzip
import os
import sys
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, Any, Self, cast

import pyarrow as pa

from tsbatch.arrays import Ints
from tsbatch.errors import InputError, Notices
from tsbatch.files import replacing
from tsbatch.tables.time_format import with_typed_times
from tsbatch.tables.write.reorder import Reorderer
from tsbatch.tables.write.text import CsvText, JsonText

FORMATS = ("csv", "tsv", "parquet", "jsonl")
_SUFFIXES = {".pq": "parquet", ".ndjson": "jsonl", ".json": "jsonl", ".tab": "tsv"}
_SUFFIXES |= {f".{name}": name for name in FORMATS}
_UNWRITABLE = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".feather", ".arrow")
_SLICE_FIELDS = 1 << 18
_SLICES_IN_FLIGHT = 32
_NO_NOTICES = Notices()


class ResultWriter:
    """A context manager. If its block fails, an earlier file of the same name stays as it was."""

    def __init__(
        self,
        target: Path | IO[bytes],
        format: str | None = None,
        inputs: Sequence[Path | str | bytes] = (),
        escape_formulas: bool = True,
        notices: Notices = _NO_NOTICES,
    ) -> None:
        if isinstance(target, Path):
            refuse_to_overwrite(target, inputs)
        format = format or (_format_of(target) if isinstance(target, Path) else "csv")
        if format not in FORMATS:
            raise InputError(f"format must be one of {', '.join(FORMATS)}; got {format!r}.")
        self._target = target
        separator = "\t" if format == "tsv" else ","
        text = JsonText() if format == "jsonl" else CsvText(separator, escape_formulas, notices)
        self._text = None if format == "parquet" else text
        self._parquet: Any = None
        self._started = False
        self._pending: deque[Future[object]] = deque()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._file = self._open(stack)
            self._reorderer = stack.enter_context(closing(Reorderer()))
            self._parquet_stack = stack.enter_context(ExitStack())
            self._formatters = ThreadPoolExecutor(2, "tsbatch-format")
            self._writer = ThreadPoolExecutor(1, "tsbatch-write")
            for pool in (self._formatters, self._writer):
                stack.callback(pool.shutdown, cancel_futures=True)
            self._stack = stack.pop_all()
        return self

    def write(self, result: pa.Table, positions: Ints | None = None) -> None:
        """With `positions`, the rows of all calls together are written in that order."""
        if positions is None or not len(result):
            self._write(result)
        else:
            for ready in self._reorderer.add(result, positions):
                self._write(ready)

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind is not None:
            self._stack.__exit__(kind, *details)
            return
        with self._stack:
            for rest in self._reorderer.rest():
                self._write(rest)
            self._wait(0)

    def _open(self, stack: ExitStack) -> IO[bytes]:
        if not isinstance(self._target, Path):
            stack.callback(self._target.flush)
            return self._target
        file = stack.enter_context(stack.enter_context(replacing(self._target)).open("wb"))
        if self._target.suffix.lower() != ".gz":
            return file
        return cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)))

    def _write(self, table: pa.Table) -> None:
        if self._text is None:
            self._wait(0)
            self._pending.append(self._writer.submit(self._write_parquet, with_typed_times(table)))
            return
        if not self._started:
            self._started = True
            self._file.write(self._text.header(table))
        rows = _SLICE_FIELDS // table.num_columns + 1
        if 0 < len(table) <= rows and not self._pending:
            self._file.write(self._text.lines(table))
            return
        # The caller computes its next table while this one becomes text.
        for start in range(0, len(table), rows):
            self._wait(_SLICES_IN_FLIGHT)
            text = self._formatters.submit(self._text.lines, table.slice(start, rows))
            self._pending.append(self._writer.submit(self._write_text, text))

    def _wait(self, left: int) -> None:
        while len(self._pending) > left:
            self._pending.popleft().result()

    def _write_text(self, text: Future[memoryview]) -> None:
        self._file.write(text.result())

    def _write_parquet(self, table: pa.Table) -> None:
        from pyarrow.parquet import ParquetWriter

        schema = pa.schema([field.remove_metadata() for field in table.schema])
        if self._parquet is None:
            repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
            writer = ParquetWriter(self._file, schema, use_dictionary=repetitive)
            self._parquet = self._parquet_stack.enter_context(writer)
        self._parquet.write_table(table.cast(self._parquet.schema))


def refuse_to_overwrite(target: Path, inputs: Sequence[Path | str | bytes]) -> None:
    if not target.is_file():
        return
    for item in inputs:
        if isinstance(item, bytes):
            continue
        with suppress(OSError):  # an input that cannot be read is reported by its reader
            path = Path(item)
            stat = os.fstat(sys.stdin.fileno()) if str(item) == "-" else path.stat()
            inside = str(item) != "-" and target.resolve().is_relative_to(path.resolve())
            if inside or os.path.samestat(stat, target.stat()):
                raise InputError(f"{target} is part of the input. Write the result elsewhere.")


def _format_of(path: Path) -> str:
    suffix = (path.with_suffix("") if path.suffix.lower() == ".gz" else path).suffix.lower()
    if suffix in _UNWRITABLE:
        raise InputError(f"Cannot write {suffix} files. Use .csv, .csv.gz, .parquet or .jsonl.")
    return _SUFFIXES.get(suffix, "csv")
