"""Text in any encoding and with any line end, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, TypeAlias

from tsbatch.errors import InputError, Notices

Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]

BLOCK_BYTES = 8 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def starts_like_json(opener: Opener) -> bool:
    with opener() as stream:
        head = stream.read(4096)
    text = head.decode(_wide_encoding(head) or "utf-8-sig", "ignore")
    return bool(re.match(r'(\s*(//|#|```).*\n)*\s*(\[\s*)?\{\s*"', text))


def line_blocks(
    opener: Opener, name: str, encoding: str | None, notices: Notices
) -> Iterator[tuple[bytes, int]]:
    """Blocks in which every line ends in a line feed, each with its first line's number."""
    line, warned = 1, False
    for block in _whole_lines(_chunks(opener, name, encoding)):
        if line == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
        if not block.isascii() and (bad := _first_invalid(block, "utf-8")) is not None:
            where = f"{name}, line {line + block.count(10, 0, bad)}"
            # Accents that are valid UTF-8 beside some that are not: no one encoding fits.
            valid = block.decode("utf-8", "ignore")
            mixed = len(valid.encode()) - len(valid) > len(block) - len(valid.encode())
            if mixed or _first_invalid(block, "cp1252") is not None or b"\0" in block:
                raise InputError(
                    f"{where} is not UTF-8 text. If it is a table, set encoding, such as cp1250."
                )
            if not warned:
                notices.warn(
                    f"{where} is not UTF-8, so it was read as Western European (cp1252). "
                    "If names look wrong, set encoding, such as cp1250 or cp1251."
                )
            block, warned = block.decode("cp1252").encode(), True
        yield block.replace(b"\0", b""), line  # fixed-width exports pad with NUL
        line += block.count(b"\n")


def _chunks(opener: Opener, name: str, encoding: str | None) -> Iterator[bytes]:
    with opener() as stream:
        chunk = stream.read(BLOCK_BYTES)
        encoding = encoding or _wide_encoding(chunk)
        decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        try:
            while chunk:
                yield decoder.decode(chunk).encode() if decoder else chunk
                chunk = stream.read(BLOCK_BYTES)
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            raise InputError(f"{name} is not {encoding} text ({error}). Set encoding.") from None


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    block, rest, after_return = b"", b"", False
    for chunk in chunks:
        if after_return:  # a Windows line end was split between two chunks
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        if end:
            if block:
                yield block
            block, rest = rest + memoryview(chunk)[:end], b""
        rest += chunk[end:]
    if block or rest:  # a last line without a line end gets no block of its own
        yield block + rest + b"\n" if rest else block


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0:200:2], head[1:200:2]
    if 2 * odd.count(0) > len(odd) and not even.count(0):
        return "utf-16-le"
    return "utf-16-be" if 2 * even.count(0) > len(even) and not odd.count(0) else None


def _first_invalid(block: bytes, encoding: str) -> int | None:
    try:
        block.decode(encoding)
    except UnicodeDecodeError as error:
        return error.start
    return None
