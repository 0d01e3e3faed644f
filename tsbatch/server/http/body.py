"""Taking in a request's body, within the limit on its size however it is sent."""

import asyncio
import re
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache

from starlette.types import Receive, Scope

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason, check_limit
from tsbatch.server.http.messages import JSON_LENGTH, Message
from tsbatch.server.runtime.catalog import SPLIT

_TABLES = (b"csv", b"tab-separated-values", b"ndjson", b"jsonl", b"ms-excel")
_WEIGHT = re.compile(rb";\s*q=(\d*\.\d+|\d+)")
UNRESERVED_BYTES = 1 << 18
_PIECE = 1 << 18  # unpacking this much takes about a millisecond


async def receive_message(
    scope: Scope, receive: Receive, limit: int, on_growth: Callable[[int], None]
) -> Message:
    """`on_growth` is told of the bytes of a large body as they come, and may refuse them."""
    headers: Mapping[bytes, bytes] = dict(scope["headers"])
    kind, accepted = headers.get(b"content-type", b"").lower(), headers.get(b"accept", b"").lower()
    if kind.startswith(b"multipart/"):
        remedy = "Send the file itself as the body, as curl's --data-binary does."
        raise HttpError(Reason.unsupported, f"A form cannot be read. {remedy}")
    announced = _number(headers, "content-length") or 0
    check_limit(announced, limit, "max_body", "The body has {} bytes", SPLIT)
    unpacker = _unpacker(headers.get(b"content-encoding", b"").lower())

    body, sent, more = bytearray(), 0, True
    while more:
        event = await receive()
        if event["type"] == "http.disconnect":
            raise HttpError(Reason.disconnected, Reason.disconnected.meaning)
        piece, more = event.get("body", b""), event.get("more_body", False)
        sent += len(piece)
        while piece:
            part, piece = (piece, b"") if unpacker is None else unpacker.take(piece)
            size = max(len(body) + len(part), sent)
            check_limit(size, limit, "max_body", "The body has {} bytes or more", SPLIT)
            if size > UNRESERVED_BYTES:
                on_growth(len(part))
            body += part
            if piece:
                await asyncio.sleep(0)
    if unpacker is not None and not unpacker.ended:
        raise HttpError(Reason.malformed, "The compressed body is cut short. Send it again.")

    is_table = not kind.startswith(b"application/json") and any(t in kind for t in _TABLES)
    wants_table = _prefers_table(accepted, is_table)
    query, path = scope["query_string"].decode(errors="replace"), scope.get("path_params", {})
    return Message(body, is_table, wants_table, query, path, _number(headers, JSON_LENGTH))


class _Unpacker:
    """gzip or zlib, which may be several streams end to end."""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)

    @property
    def ended(self) -> bool:
        return self._stream.eof

    def take(self, packed: bytes) -> tuple[bytes, bytes]:
        """A bounded part of the content, and what is left to unpack."""
        if self.ended:
            self._stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
        try:
            part = self._stream.decompress(packed, _PIECE)
        except zlib.error as error:
            message = f"The body cannot be unpacked ({error}). Check its Content-Encoding."
            raise HttpError(Reason.malformed, message) from None
        return part, self._stream.unused_data if self.ended else self._stream.unconsumed_tail


def _unpacker(encoding: bytes) -> _Unpacker | None:
    if encoding in (b"", b"identity"):
        return None
    if encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise HttpError(Reason.unsupported, "Content-Encoding must be gzip or deflate, or absent.")
    return _Unpacker()


@lru_cache(maxsize=16)
def _prefers_table(accepted: bytes, by_default: bool) -> bool:
    """Whichever of the two Accept ranks higher, and otherwise the form of the request."""
    table, json = _rank(accepted, b"text/csv"), _rank(accepted, b"application/json")
    return by_default if table == json else table > json


def _rank(accepted: bytes, kind: bytes) -> tuple[float, int, int]:
    """A media type's weight, how exactly it is named, and how early. See RFC 9110, 12.5.1."""
    patterns = [b"*/*", kind.partition(b"/")[0] + b"/*", kind]
    matches = []
    for place, entry in enumerate(accepted.split(b",")):
        if (pattern := entry.partition(b";")[0].strip()) in patterns:
            weight = _WEIGHT.search(entry)
            matches.append((patterns.index(pattern), -place, float(weight[1]) if weight else 1))
    exactness, earliness, quality = max(matches, default=(0, 0, 0))
    return (quality, exactness, earliness) if quality else (0, 0, 0)


def _number(headers: Mapping[bytes, bytes], name: str) -> int | None:
    text = headers.get(name.encode())
    if text is not None and not (text.isdigit() and len(text) < 30):
        raise InputError(f"The header {name} must be a number of bytes.")
    return None if text is None else int(text)
