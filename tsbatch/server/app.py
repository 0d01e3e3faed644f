"""The ASGI application."""

import asyncio
import gc
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tsbatch.server.http.auth import objection
from tsbatch.server.http.endpoint import Endpoint, send_reply
from tsbatch.server.openapi import describe_api
from tsbatch.server.routes import ROUTES
from tsbatch.server.runtime.service import Service
from tsbatch.server.settings import Settings

_STATIC = Path(__file__).with_name("static")
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
_UNWANTED_BODY = 1024  # bytes that a route without a body puts up with
# The engine's thread needs the GIL for a moment between spans, and by default waits 5 ms for it.
_SWITCH_INTERVAL = 0.0005
# Requests in flight hold more objects than the default of 700, and would be walked again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


class _Text(PathConvertor):
    regex = "(?s:.*)"  # a plain path would drop a final line break, and so name another stream


register_url_convertor("text", _Text())


class Application(FastAPI):
    """Loads the models and opens their engines, which its shutdown closes."""

    def __init__(self, settings: Settings) -> None:
        service = self.service = Service(settings)
        self._api_key = settings.api_key
        self._shortcuts: dict[tuple[str, str], Endpoint] = {}
        routes: list[Any] = [Route("/", _page)]
        for route in ROUTES:
            max_body = settings.limits.max_body if route.body else _UNWANTED_BODY
            endpoint = Endpoint(service, route.path, partial(route.action, service), max_body)
            routes.append(Route(route.path, endpoint, methods=[route.method]))
            if "{" not in route.path:
                self._shortcuts[route.method, route.path] = endpoint
        super().__init__(
            title="tsbatch",
            routes=routes,
            lifespan=partial(_lifespan, service),
            exception_handlers={HTTPException: _no_route},
            redoc_url=None,
        )
        self.mount("/static", StaticFiles(directory=_STATIC))

    def openapi(self) -> dict[str, Any]:
        return describe_api(ROUTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Fixed paths skip the router and its layers, which would double the cost of a refusal."""
        if scope["type"] == "http":
            if refusal := objection(scope, self._api_key):
                return await send_reply(self.service.refuse(refusal), send)
            if endpoint := self._shortcuts.get((scope["method"], scope["path"])):
                return await endpoint(scope, receive, send)
        return await super().__call__(scope, receive, send)


@asynccontextmanager
async def _lifespan(service: Service, _: FastAPI) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    service.callback(sys.setswitchinterval, sys.getswitchinterval())
    service.callback(gc.unfreeze)
    service.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_SWITCH_INTERVAL)
    warming = asyncio.create_task(service.warm_up())
    # A full collection would walk all of Numba, and stall every request for a tenth of a second.
    warming.add_done_callback(lambda _: gc.freeze())
    with service, _on_shutdown_signal(lambda: loop.call_soon_threadsafe(service.drain)):
        yield
        warming.cancel()


@contextmanager
def _on_shutdown_signal(action: Callable[[], object]) -> Iterator[None]:
    """ASGI tells of a shutdown only once all requests have ended, which in static mode they might
    never do. So listen in on the server's own signal handlers."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    is_main = threading.current_thread() is threading.main_thread()
    handlers: dict[int, Any] = {n: signal.getsignal(n) for n in numbers if is_main}

    def relay(number: int, frame: object) -> None:
        action()
        handlers[number](number, frame)

    for number, handler in handlers.items():
        if callable(handler):
            signal.signal(number, relay)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is relay:
                signal.signal(number, handler)


async def _page(_: Request) -> FileResponse:
    return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _PAGE_POLICY})


async def _no_route(_: Request, error: Any) -> JSONResponse:
    content = {"error": f"{error.detail}. /docs lists the routes and their methods."}
    return JSONResponse(content, error.status_code, error.headers)
