"""A client for Prometheus's query API. Its errors never show credentials."""

import re
from base64 import b64encode
from contextlib import suppress
from http.client import HTTPException
from typing import Any, Generic, TypeAlias, TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import unquote_to_bytes, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from tsbatch.errors import InputError

Labels: TypeAlias = dict[str, str]
_Result = TypeVar("_Result")

_TIMEOUT_SECONDS = 130  # Prometheus gives up after 120 by default, and says why
_MOST_BYTES = 64 << 20
_REFUSALS = 400, 422  # the query does not parse, or cannot be evaluated


class UnavailableError(OSError):
    """Prometheus gave no answer, and may give one later."""


class QueryError(InputError):
    """The query has no usable result for these times."""


class Series(msgspec.Struct):
    metric: Labels
    values: list[tuple[float, str]] = []
    """Times and samples. A series that has only native histograms has none."""


class _Data(msgspec.Struct, Generic[_Result]):
    result: _Result


class _Reply(msgspec.Struct, Generic[_Result]):
    data: _Data[_Result]
    warnings: list[str] | None = None


class _Failure(msgspec.Struct):
    error: str


class _NoRedirects(HTTPRedirectHandler):
    """urllib would drop the query, and hand the credentials to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Prometheus:
    def __init__(self, url: str, token: str | None = None) -> None:
        self.url, self._headers = _address_and_headers(url, token)
        self._opener = build_opener(_NoRedirects)

    def now(self) -> float:
        """By Prometheus's clock, since ours may be ahead of its samples."""
        return self._ask("query", _Reply[tuple[float, str]], query="time()").data.result[0]

    def query_range(
        self, query: str, start: int, end: int, step: int
    ) -> tuple[list[Series], list[str]]:
        """The series from `start` to `end` inclusive, in seconds, and any warnings."""
        kind = _Reply[list[Series]]
        reply = self._ask("query_range", kind, query=query, start=start, end=end, step=step)
        return reply.data.result, reply.warnings or []

    def _ask(self, route: str, kind: type[_Reply[_Result]], **form: object) -> _Reply[_Result]:
        status, body = self._post(route, urlencode(form).encode())
        if len(body) > _MOST_BYTES:
            raise QueryError(f"The query's result is over {_MOST_BYTES >> 20} MiB. Narrow it.")
        text = body.decode(errors="replace")  # a label's value can hold any bytes
        with suppress(msgspec.DecodeError):
            if status == 200:
                return msgspec.json.decode(text, type=kind)
            message = msgspec.json.decode(text, type=_Failure).error
            if status in _REFUSALS:
                raise QueryError(f"Prometheus refused the query: {message}")
            raise UnavailableError(f"{self.url} answered with status {status}: {message}")
        # Any other body is left out, since a proxy's page may repeat the request's headers.
        raise UnavailableError(f"{self.url} answered with status {status}, and no query result.")

    def _post(self, route: str, form: bytes) -> tuple[int, bytes]:
        request = Request(f"{self.url}/api/v1/{route}", form, self._headers)
        try:
            try:
                reply = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
            except HTTPError as error:
                reply = error
            with reply:
                return reply.status, reply.read(_MOST_BYTES + 1)
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise UnavailableError(f"Cannot reach {self.url}: {cause}") from error


def _address_and_headers(url: str, token: str | None) -> tuple[str, dict[str, str]]:
    """The URL without its user and password, and the header that carries them or the token."""
    try:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        address = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        is_usable = bool(
            re.fullmatch(r"https?://[!-?A-~]+", address)  # an @ here would be a password's end
            and (parts.hostname or "").encode("idna")
            and parts.port != 0
            and not (parts.query or parts.fragment)
        )
    except ValueError:
        is_usable = False
    if not is_usable:
        raise InputError(
            "--prometheus must be of the form http[s]://[user:password@]host[:port][/path], "
            "with any special character of the password percent-encoded."
        )
    token = (token or "").strip()
    if parts.username is not None:
        if token:
            raise InputError("Give Prometheus a user in the URL or a token, not both.")
        pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        return address, {"Authorization": f"Basic {b64encode(pair).decode()}"}
    if not re.fullmatch(r"[ -~]*", token):
        raise InputError("The token for Prometheus must be one line of ASCII.")
    return address, {"Authorization": f"Bearer {token}"} if token else {}
