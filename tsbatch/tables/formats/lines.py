"""Text in any encoding and with any line end, as blocks of whole UTF-8 lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, TypeAlias

from tsbatch.errors import InputError, Notices

Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]

BLOCK_BYTES = 8 << 20
# Detectors are made for prose, and cannot tell more code pages apart in a table of numbers.
_ENCODINGS = ["utf-8", "cp1252"]
_CONTROLS_AS_SPACES = bytes.maketrans(b"\x01\x02\x1a\x1b\x1c\x1d\x1e\x1f", b" " * 8)


def starts_like_json(opener: Opener) -> bool:
    with opener() as stream:
        head = stream.read(4096)
    text = head.decode(json.detect_encoding(head), "ignore")
    return bool(re.match(r'(\s*(//|#|```).*\n)*\s*(\[\s*)?\{\s*"', text))


def line_blocks(
    opener: Opener, name: str, encoding: str | None, notices: Notices
) -> Iterator[tuple[bytes, int]]:
    """Blocks in which every line ends in a line feed, each with its first line's number."""
    line = 1
    for block in _whole_lines(_utf8_chunks(opener, name, encoding, notices)):
        if line == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
        yield block.replace(b"\0", b""), line  # fixed-width exports pad with NUL
        line += block.count(b"\n")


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
