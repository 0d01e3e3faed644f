"""Opening paths, folders, standard input and request bodies. The first bytes tell the format."""

import bz2
import gzip
import io
import lzma
import sys
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, TypeAlias
from urllib.parse import unquote
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from tsbatch.errors import InputError, Notices
from tsbatch.tables.formats.delimited import Delimited
from tsbatch.tables.formats.json_text import json_batches
from tsbatch.tables.formats.lines import Opener, starts_like_json
from tsbatch.tables.formats.parquet import parquet_batches
from tsbatch.tables.formats.unsupported import refuse_database, refuse_url
from tsbatch.tables.formats.workbook import workbook_batches
from tsbatch.tables.options import TableOptions
from tsbatch.tables.source import Batch, Source, listed

Input: TypeAlias = Path | str | bytes

_STDIN = "standard input"
_TABLES = {".csv", ".tsv", ".tab", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx"}
_PACKED = {".gz", ".bz2", ".xz", ".zst", ".zip"}
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": partial(pa.CompressedInputStream, compression="zstd"),
}
ZIP, _OLD_EXCEL, PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowInvalid,
    ParseError,
)


@dataclass
class OpenInputs:
    """The sources behind some inputs, and how far they have been read."""

    sources: list[Source] = field(default_factory=list)
    size: int = 0
    bytes_read: int = 0
    _read: dict[Path, int] = field(default_factory=dict)

    def _advance(self, path: Path, position: int) -> None:
        gain = max(position - self._read.get(path, 0), 0)
        self._read[path] = self._read.get(path, 0) + gain
        self.bytes_read += gain


@contextmanager
def opened(given: Sequence[Input], options: TableOptions, notices: Notices) -> Iterator[OpenInputs]:
    inputs = OpenInputs()
    with ExitStack() as stack:
        for item in given:
            if isinstance(item, bytes):
                inputs.sources.append(_body(item, options))
                continue
            refuse_url(Path(item))
            for path in files_of(Path(item), notices):
                name = _STDIN if str(path) == "-" else str(path)
                source = _file(name, _rereadable(path, stack), options, inputs)
                within = path.relative_to(item).parent if path != Path(item) else PurePath()
                inputs.sources.append(_with_partition(source, within))
        if not inputs.sources:
            raise InputError("No input was given. Name a file, a folder, or - for standard input.")
        _make_labels_distinct(inputs.sources)
        yield inputs


def files_of(path: Path, notices: Notices) -> list[Path]:
    """The path itself, or the table files in a folder and below it."""
    if str(path) == "-" or not path.is_dir():
        return [path]
    visible = [
        file
        for file in sorted(path.rglob("*"))
        if not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        and file.is_file()
    ]
    tables = [file for file in visible if _unpacked(file).suffix.lower() in _TABLES]
    if not tables:
        raise InputError(f"{path} holds no file that ends in {', '.join(sorted(_TABLES))}.")
    if others := sorted(set(visible) - set(tables)):
        notices.inform(f"Not read, as they are no table files: {listed([f.name for f in others])}.")
    return tables


def _unpacked(path: PurePath) -> PurePath:
    return path.with_suffix("") if path.suffix.lower() in _PACKED else path


def _make_labels_distinct(sources: list[Source]) -> None:
    repeated = [name for name, n in Counter(source.name for source in sources).items() if n > 1]
    if repeated:
        raise InputError(f"{repeated[0]} is given twice. Name each input once.")
    if len(sources) > 1 and len({source.label for source in sources} - {""}) < len(sources):
        sources[:] = [replace(source, label=source.name) for source in sources]


def _rereadable(path: Path, stack: ExitStack) -> Path:
    """A pipe can be read only once, so it is copied to a scratch file."""
    if str(path) != "-" and path.is_file():
        return path
    try:
        pipe = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tsbatch-"))) / "input"
    with copy.open("wb") as file:
        # `read` would wait for a full buffer, and a signal in between would go unheeded.
        while chunk := pipe.read1(1 << 20):  # type: ignore[union-attr]
            file.write(chunk)
    return copy


def _body(data: bytes, options: TableOptions) -> Source:
    # A request's size limit would mean nothing if the body could unpack to any size.
    if data.startswith((*_UNPACKERS, ZIP, _OLD_EXCEL, PARQUET)):
        raise InputError("The request body is compressed or binary. Send it as plain CSV.")
    return _text("the request body", "", partial(io.BytesIO, data), len(data), options)


def _file(name: str, path: Path, options: TableOptions, inputs: OpenInputs) -> Source:
    label = "" if name == _STDIN else _unpacked(PurePath(name)).stem
    with reporting_errors(name):
        with path.open("rb") as file:
            magic = file.read(8)
        size = path.stat().st_size
        inputs.size += size
        advance = partial(inputs._advance, path)
        if magic.startswith(PARQUET):
            source = Source(name, label, partial(parquet_batches, path, name, advance))
        elif magic.startswith(_OLD_EXCEL) or (magic.startswith(ZIP) and _is_workbook(path)):
            source = Source(name, label, partial(workbook_batches, path, name, options), True)
        else:
            opener = partial(unpacking, path, name, magic, advance)
            source = _text(name, label, opener, size, options)

    def batches(notices: Notices) -> Iterator[Batch]:
        with reporting_errors(name):
            yield from source.batches(notices)
        advance(size)

    return replace(source, batches=batches)


def _text(name: str, label: str, opener: Opener, stored: int, options: TableOptions) -> Source:
    refuse_database(name, opener)
    if starts_like_json(opener):
        return Source(name, label, partial(json_batches, opener, name, stored, options), True)
    text = Delimited(opener, name, options)
    return Source(name, label, text.batches, True, lambda: text.separator or None)


def _is_workbook(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist())


@contextmanager
def unpacking(
    path: Path, name: str, magic: bytes, advance: Callable[[int], None]
) -> Iterator[IO[bytes]]:
    with _ProgressFile(path, advance) as raw, ExitStack() as stack:
        stream: IO[bytes] = raw
        if magic.startswith(ZIP):
            archive = stack.enter_context(zipfile.ZipFile(raw))
            members = [m for m in archive.namelist() if not m.endswith("/") and "__MACOSX" not in m]
            if len(members) != 1 or archive.getinfo(members[0]).flag_bits & 1:
                raise InputError(f"{name} is no single, unencrypted file. Unpack it to a folder.")
            stream = stack.enter_context(archive.open(members[0]))
        for start, unpack in _UNPACKERS.items():
            if magic.startswith(start):
                stream = stack.enter_context(unpack(raw))
        yield stream


class _ProgressFile(io.BufferedReader):
    def __init__(self, path: Path, advance: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path))
        self._advance = advance

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self._advance(self.tell())
        return data


@contextmanager
def reporting_errors(name: str) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise InputError(f"Cannot read {name}: {reason}.") from error


def _with_partition(source: Source, folders: PurePath) -> Source:
    """Folders named like store=7 hold a column that their files leave out."""
    constants = dict(part.split("=", 1) for part in folders.parts if "=" in part)

    def batches(notices: Notices) -> Iterator[Batch]:
        for batch in source.batches(notices):
            table = batch.table
            for name, value in constants.items():
                if name not in table.column_names:
                    table = table.append_column(name, pa.repeat(unquote(value), len(batch)))
            yield replace(batch, table=table)

    return replace(source, batches=batches) if constants else source
