"""A request's body and a reply's, apart from the connection that carries them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from pickle import PickleBuffer
from typing import Any, TypeVar
from urllib.parse import parse_qs

import msgspec
from msgspec import inspect

from tsbatch.errors import InputError
from tsbatch.server.http.errors import HttpError, Reason

Parsed = TypeVar("Parsed")
Buffer = bytes | bytearray | memoryview

JSON, CSV = "application/json", "text/csv; charset=utf-8"
JSON_LENGTH = "inference-header-content-length"
DEEPEST_NESTING = 8
NUMBER_BYTES = len("-1.2345678901234567e-100,")
_LONGEST_MESSAGE = 1000
_LONGEST_HEADER = 3000  # proxies refuse replies whose headers pass 4 KB
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_ENCODER = msgspec.json.Encoder()


class _BodyHolder:
    """A dataclass whose first field, its body, goes to and from a helper without being copied."""

    def __reduce__(self) -> tuple[Any, ...]:
        body, *rest = vars(self).values()
        return type(self), (PickleBuffer(body), *rest)


@dataclass
class Message(_BodyHolder):
    body: Buffer
    is_table: bool = False
    wants_table: bool = False
    query: str = ""
    path: Mapping[str, str] = field(default_factory=dict)
    json_length: int | None = None
    """Where binary tensors follow the JSON."""

    def parse(self, json_kind: type[Parsed]) -> Parsed:
        if self.query:
            raise InputError(
                "Options in the URL are for a CSV body. Put them in the JSON, or if the body is "
                "CSV, send it with Content-Type: text/csv."
            )
        return from_json(self.body, json_kind)


@dataclass
class Reply(_BodyHolder):
    body: Buffer
    content_type: str = JSON
    status: int = 200
    headers: Sequence[tuple[str, str]] = ()

    @staticmethod
    def of(content: object) -> "Reply":
        """NaN and infinity become null."""
        return Reply(_ENCODER.encode(content))

    @staticmethod
    def of_table(body: Buffer, warnings: Sequence[str]) -> "Reply":
        shown = [_shortened(warning) for warning in warnings]
        while len(json.dumps(shown)) > _LONGEST_HEADER:
            longest = max(shown, key=len)
            shown[shown.index(longest)] = _shortened(longest, len(longest) // 2)
        return Reply(body, CSV, headers=[("tsbatch-warnings", json.dumps(shown))] if shown else ())

    @staticmethod
    def of_error(status: int, message: str) -> "Reply":
        headers = {401: [("www-authenticate", "Bearer")], 503: [("retry-after", "1")]}
        body = json.dumps({"error": _shortened(message)}).encode()
        return Reply(body, JSON, status, headers.get(status, ()))


def raw(content: object) -> msgspec.Raw:
    """Encoded at once, so that a large reply is never held as Python floats."""
    return msgspec.Raw(_ENCODER.encode(content))


def from_json(body: Buffer, kind: type[Parsed]) -> Parsed:
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        _check_nesting(body)
        raise InputError(f"{error}. /docs describes the body.") from None
    except RecursionError:
        raise _too_deep() from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HttpError(
            Reason.malformed,
            f"The body is not valid JSON ({error}). Write a missing value as null, not NaN, and "
            "send CSV with Content-Type: text/csv.",
        ) from None


def from_query(query: str, kind: type[Parsed]) -> Parsed:
    options: dict[str, object] = {}
    struct: type = kind
    for name, values in parse_qs(query, keep_blank_values=True).items():
        if item := _list_items(struct).get(name):
            is_numeric = isinstance(item, inspect.FloatType)  # a name may hold a comma
            options[name] = ",".join(values).split(",") if is_numeric else values
        elif len(values) > 1:
            raise InputError(f"The URL gives {name!r} {len(values)} times. Give it once.")
        else:
            options[name] = values[0]
    try:
        return msgspec.convert(options, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The URL's options cannot be used: {error}. /docs lists them.") from None


@cache
def _list_items(kind: type) -> dict[str, inspect.Type]:
    """The type of the items of each field that takes a list."""
    struct, items = inspect.type_info(kind), {}
    assert isinstance(struct, inspect.StructType)
    for one in struct.fields:
        bare = one.type.type if isinstance(one.type, inspect.Metadata) else one.type
        for choice in bare.types if isinstance(bare, inspect.UnionType) else [bare]:
            if isinstance(choice, inspect.ListType):
                items[one.name] = choice.item_type
    return items


def _check_nesting(body: Buffer) -> None:
    """No schema allows deep nesting, so this only finds the better message."""
    brackets = re.findall(rb"[][{}]", _STRINGS.sub(b"", body[:65536]))
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    if any(depth > DEEPEST_NESTING for depth in depths):
        raise _too_deep()


def _too_deep() -> InputError:
    return InputError(f"The JSON's nesting passes the limit of {DEEPEST_NESTING} levels.")


def _shortened(text: str, length: int = _LONGEST_MESSAGE) -> str:
    """Messages quote the request, which can be of any size."""
    half = length // 2
    return text if len(text) <= length else f"{text[:half]}...{text[len(text) - half :]}"
