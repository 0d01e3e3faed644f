"""Text in any encoding and with any line end, as blocks of whole UTF-8 lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, TypeAlias

from tsbatch.errors import InputError, Notices
from tsbatch.tables.limits import LONGEST_LINE

Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]

BLOCK_BYTES = 8 << 20
# Detectors are made for prose, and cannot tell more code pages apart in a table of numbers.
_ENCODINGS = ["utf-8", "cp1252"]
_CONTROLS_AS_SPACES = bytes.maketrans(b"\x01\x02\x1a\x1b\x1c\x1d\x1e\x1f", b" " * 8)
# Brackets alone are not enough: a header may be [time],[value].
_JSON_START = re.compile(
    r"""(\s*(//|\#|```).*\n)*\s*
    ( \{\s*["}] | \[\s*[\[\]{] | \[\s*(-?[\d.eE+-]+|null|NaN|"[^"\n]*")\s*(,|\]\s*\Z) )""",
    re.VERBOSE,
)


class _LongLine(Exception):
    pass


def starts_like_json(opener: Opener) -> bool:
    with opener() as stream:
        head = stream.read(4096)
    text = head.decode(json.detect_encoding(head), "ignore")
    return bool(_JSON_START.match(text))


def line_blocks(
    opener: Opener, name: str, encoding: str | None, notices: Notices, longest: int = LONGEST_LINE
) -> Iterator[tuple[bytes, int]]:
    """Blocks in which every line ends in a line feed, each with its first line's number."""
    line = 1
    try:
        for block in _whole_lines(_utf8_chunks(opener, name, encoding, notices), longest):
            if line == 1:
                block = block.removeprefix(codecs.BOM_UTF8)
            yield block.replace(b"\0", b""), line  # fixed-width exports pad with NUL
            line += block.count(b"\n")
    except _LongLine:
        raise InputError(
            f"{name}, line {line} passes the limit of {longest >> 20:,} MB for a line. "
            "Write each row of the table on a line of its own."
        ) from None


def _utf8_chunks(
    opener: Opener, name: str, encoding: str | None, notices: Notices
) -> Iterator[bytes]:
    """ASCII is the same in UTF-8 and every code page, so the first chunk beyond ASCII decides."""
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    head = b""
    try:
        with opener() as stream:
            for chunk in iter(partial(stream.read, BLOCK_BYTES), b""):
                head = head or chunk[:4]
                if decoder is None and (not chunk.isascii() or 0 in chunk):
                    chunk += stream.read(4)  # its only accent might be cut in two at its end
                    encoding = _encoding_of(head, chunk, name, notices)
                    decoder = codecs.getincrementaldecoder(encoding)()
                yield decoder.decode(chunk).encode() if decoder else chunk
        if decoder:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({error}). If it is a table, set encoding, such as "
            "cp1250."
        ) from None


def _encoding_of(head: bytes, chunk: bytes, name: str, notices: Notices) -> str:
    import chardet  # only here, so that ASCII input does not wait for it

    # Separators such as Ctrl-A, or a header such as BMI, would pass for a binary file.
    sample = b"\n" + chunk.translate(_CONTROLS_AS_SPACES)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample))["encoding"]
    if found == "Windows-1252":
        notices.warn(
            f"{name} is not UTF-8, so it was read as Western European (cp1252). "
            "If names look wrong, set encoding, such as cp1250 or cp1251."
        )
    return found or json.detect_encoding(head)  # chardet names none for text full of NULs


def _whole_lines(chunks: Iterator[bytes], longest: int) -> Iterator[bytes]:
    block, rest, after_return = b"", bytearray(), False
    for chunk in chunks:
        if after_return:  # a Windows line end was split between two chunks
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        too_long = len(rest) + (chunk.index(b"\n") if end else len(chunk)) > longest
        if block and (end or too_long):
            yield block
        if too_long:
            raise _LongLine
        if end:
            block, rest = b"".join([rest, memoryview(chunk)[:end]]), bytearray()
        rest += memoryview(chunk)[end:]
    if block or rest:  # a last line without a line end gets no block of its own
        yield b"".join([block, rest, b"\n"]) if rest else block
