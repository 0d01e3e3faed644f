"""The service's log, and the id that ties a line of it to a reply."""

import json
import logging
import random
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tsbatch.logs import log_to_stderr
from tsbatch.server.settings import Settings

_HEADER = b"x-request-id"
_USABLE_ID = re.compile(rb"[!-~]{1,200}")
_log, _access_log = logging.getLogger("tsbatch"), logging.getLogger("tsbatch.access")


def set_up_logging(settings: Settings) -> None:
    log_to_stderr("tsbatch", settings.log_level)
    log_to_stderr("uvicorn", "warning")
    _access_log.setLevel("INFO")


def with_logs(app: ASGIApp, access_log: bool) -> ASGIApp:
    async def logged(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        given = dict(scope["headers"]).get(_HEADER, b"")
        own = given if _USABLE_ID.fullmatch(given) else b"%016x" % random.getrandbits(64)
        scope["request_id"], began, status = own.decode(), time.perf_counter(), 0

        async def send_with_id(event: Message) -> None:
            nonlocal status
            if event["type"] == "http.response.start":
                status, event["headers"] = event["status"], [*event["headers"], (_HEADER, own)]
            elif not event.get("more_body") and (access_log or status >= 400):
                _write(
                    scope, status, time.perf_counter() - began, event.get("body", b""), access_log
                )
            await send(event)

        return await app(scope, receive, send_with_id)

    return logged


def _write(scope: Scope, status: int, seconds: float, body: bytes, access_log: bool) -> None:
    path, caller = json.dumps(scope["path"][:500]), (scope.get("client") or "-")[0]
    line = (
        f"{scope['request_id']} {caller} {scope['method']} {path} {status} {1000 * seconds:.1f} ms"
    )
    if status >= 400 and not scope["path"].endswith(("/ready", "/readyz")):
        level = logging.ERROR if status >= 500 else logging.WARNING
        if _log.isEnabledFor(level):
            _log.log(level, "%s %s", line, body.decode())  # JSON, or a fixed text
            return
    if access_log:
        _access_log.info(line)
