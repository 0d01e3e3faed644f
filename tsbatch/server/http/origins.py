"""Which web pages may use the service.

Any page that the user visits could otherwise post to a service on their own machine or network.
"""

import re
from collections.abc import Collection, Mapping

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Scope

from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import JSON_LENGTH

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
# A browser lets a page add a header only for its own origin, or for one that allows it by CORS.
_OWN_PAGE = b"tsbatch-page"
_FORWARDED_HOST = re.compile(rb'\bhost="?([^";,]+)', re.IGNORECASE)


def check_origin(scope: Scope, allowed: Collection[str]) -> HttpError | None:
    if scope["method"] in _SAFE_METHODS:
        return None
    headers = dict(scope["headers"])
    site, origin = headers.get(b"sec-fetch-site"), headers.get(b"origin")
    # Browsers omit Sec-Fetch-Site on plain HTTP, unless the host is localhost.
    is_foreign = site == b"cross-site" if site else origin and not _is_own(origin, headers)
    if not is_foreign or (origin or b"").decode("latin-1") in allowed:
        return None
    remedy = "To allow one, serve with --allow-origin."
    return HttpError(Reason.cross_site, f"Pages of other sites may not use this service. {remedy}")


def with_cors(app: ASGIApp, allowed: Collection[str]) -> ASGIApp:
    return CORSMiddleware(
        app,
        allow_origins=list(allowed),
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["*"],
        expose_headers=["tsbatch-warnings", "retry-after", "x-request-id", JSON_LENGTH],
    )


def _is_own(origin: bytes, headers: Mapping[bytes, bytes]) -> bool:
    """The scheme is not compared, since a proxy may have ended TLS."""
    hosts = [
        headers.get(b"host", b""),
        *headers.get(b"x-forwarded-host", b"").split(b","),
        *_FORWARDED_HOST.findall(headers.get(b"forwarded", b"")),
    ]
    scheme, _, host = origin.lower().partition(b"://")
    spellings = host, host + (b":443" if scheme == b"https" else b":80")
    is_named = any(one.strip().lower() in spellings for one in hosts if one)
    return is_named or _OWN_PAGE in headers
