"""Text in any encoding and with any line end, as blocks of whole UTF-8 lines."""

import codecs
import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, TYPE_CHECKING, TypeAlias

from tsbatch.errors import InputError, Notices

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatches

Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]

BLOCK_BYTES = 8 << 20
_HEAD_BYTES = 4096
_WIDE_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]


def starts_like_json(opener: Opener) -> bool:
    with opener() as stream:
        head = stream.read(_HEAD_BYTES)
    text = head.decode(_encoding_of_head(head) or "utf-8-sig", "ignore")
    return bool(re.match(r'(\s*(//|#|```).*\n)*\s*(\[\s*)?\{\s*"', text))


def line_blocks(
    opener: Opener, name: str, encoding: str | None, notices: Notices
) -> Iterator[tuple[bytes, int]]:
    """Blocks in which every line ends in a line feed, each with its first line's number."""
    line, warned = 1, False
    for block in _whole_lines(_chunks(opener, name, encoding)):
        if line == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
        try:
            if not block.isascii():
                block.decode()
        except UnicodeDecodeError as error:
            where = f"{name}, line {line + block.count(10, 0, error.start)}"
            matches = _matches(block, ["cp1252"])
            if not matches or b"\0" in block or _is_mostly_utf8(block):
                raise InputError(
                    f"{where} is not UTF-8 text. If it is a table, set encoding, such as cp1250."
                ) from None
            block = str(matches[0]).encode()
            if not warned:
                warned = True
                notices.warn(
                    f"{where} is not UTF-8, so it was read as Western European (cp1252). "
                    "If names look wrong, set encoding, such as cp1250 or cp1251."
                )
        yield block.replace(b"\0", b""), line  # fixed-width exports pad with NUL
        line += block.count(b"\n")


def _chunks(opener: Opener, name: str, encoding: str | None) -> Iterator[bytes]:
    with opener() as stream:
        chunk = stream.read(BLOCK_BYTES)
        encoding = encoding or _encoding_of_head(chunk[:_HEAD_BYTES])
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


def _matches(data: bytes, encodings: list[str]) -> "CharsetMatches":
    """Those of `encodings` that can decode `data`, the likeliest first."""
    from charset_normalizer import from_bytes  # here, so that UTF-8 input does not wait for it

    # Its default threshold is made for prose, and rejects tables of codes and symbols.
    return from_bytes(data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False)


def _encoding_of_head(head: bytes) -> str | None:
    """The kind of UTF-16 or UTF-32 that a file starts in, if any. Both put NULs in every line."""
    if 0 not in head:
        return None
    if len(head) == _HEAD_BYTES or len(head) % 2:  # cut at a NUL, so as to split no character
        head = head[: next((n for n in range(len(head) & ~3, 0, -4) if 0 in head[n - 2 : n]), 0)]
    for match in _matches(head, _WIDE_ENCODINGS):
        # NUL-padded text also decodes as UTF-16, but not to a table's digits and separators.
        start = str(match)[:100]
        if match.bom or 2 * sum("\0" < character <= "\xff" for character in start) > len(start):
            return match.encoding.replace("_", "-")
    return None


def _is_mostly_utf8(block: bytes) -> bool:
    """Such a block is damaged or mixed, and a code page would garble its valid accents."""
    valid = block.decode("utf-8", "ignore")
    return len(valid.encode()) - len(valid) > len(block) - len(valid.encode())
