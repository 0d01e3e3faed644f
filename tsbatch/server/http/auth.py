"""Who may use the service."""

from hmac import compare_digest

from starlette.types import Scope

from tsbatch.server.http.errors import HttpError, Reason

OPEN_PATHS = frozenset(
    {"/", "/docs", "/openapi.json", "/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
)
"""These and the page's files neither take nor show data. Any other path needs the key."""


def check_key(scope: Scope, api_key: str | None) -> HttpError | None:
    if api_key is None:
        return None
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    if path in OPEN_PATHS or path.startswith("/static/"):
        return None
    scheme, _, key = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer" and compare_digest(key.strip(), api_key.strip().encode()):
        return None
    return HttpError(Reason.unauthorized, "Send the service's key, as Authorization: Bearer KEY.")
