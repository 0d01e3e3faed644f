"""The ASGI application. It leaves the process's GC, signals and threads to whoever runs it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tsbatch.server.http.auth import check_key
from tsbatch.server.http.endpoint import Endpoint
from tsbatch.server.http.origins import check_origin, with_cors
from tsbatch.server.logs import with_logs
from tsbatch.server.openapi import describe_api
from tsbatch.server.page.routes import PAGE_ROUTES
from tsbatch.server.routes import ROUTES
from tsbatch.server.runtime.peers import Peers, answer_peer
from tsbatch.server.runtime.service import Service
from tsbatch.server.settings import Settings

_STATIC = Path(__file__).with_name("static")
# plotly adds an empty style element, and fills it through the CSSOM. This is the hash of nothing.
# Its style for maps stays blocked, with a message in the console. The page draws no map.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_PAGE_POLICY = f"default-src 'self'; style-src 'self' {_EMPTY_STYLE}; frame-ancestors 'none'"
_UNWANTED_BODY = 1024  # the most bytes that a route without a body accepts


class _Text(PathConvertor):
    regex = "(?s:.*)"  # a plain path would drop a final line break, and so name another stream


register_url_convertor("text", _Text())


class Application(FastAPI):
    """Loads the models. Its lifespan opens and closes all else, so a server may fork first."""

    def __init__(self, settings: Settings, peers: Peers | None = None) -> None:
        service = self.service = Service(settings, peers)
        self._api_key, self._origins = settings.api_key, settings.origins
        self._entry: ASGIApp = self._dispatch
        if settings.origins:  # outermost, so that pages can read refusals too
            self._entry = with_cors(self._dispatch, settings.origins)
        self._entry = with_logs(self._entry, settings.access_log)
        self._shortcuts: dict[tuple[str, str], Endpoint] = {}
        routes: list[Any] = [Route("/", _page), Route("/docs", _viewer)]
        for route in *ROUTES, *PAGE_ROUTES:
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
            docs_url=None,
            redoc_url=None,
            root_path_in_servers=False,
        )
        self.mount("/static/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
        self.mount("/static/plotly", StaticFiles(packages=[("plotly", "package_data")]))
        self.mount("/static", StaticFiles(directory=_STATIC))

    def openapi(self) -> dict[str, Any]:
        return describe_api(ROUTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._entry(scope, receive, send)

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Fixed paths skip the router and its layers, which would double the cost of a refusal."""
        if scope["type"] == "http":
            if error := check_origin(scope, self._origins) or check_key(scope, self._api_key):
                return await self.service.outbox.send(self.service.error_reply(error), send)
            if endpoint := self._shortcuts.get((scope["method"], scope["path"])):
                return await endpoint(scope, receive, send)
        return await super().__call__(scope, receive, send)


@asynccontextmanager
async def _lifespan(service: Service, _: FastAPI) -> AsyncIterator[dict[str, float]]:
    with service:
        async with service.peers.serving(partial(answer_peer, service)):
            warming = asyncio.create_task(service.warm_up())
            yield {"deadline": service.limits.deadline}  # for Connection
            warming.cancel()


async def _page(_: Request) -> FileResponse:
    return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _PAGE_POLICY})


async def _viewer(_: Request) -> HTMLResponse:
    """Every address is relative, so that it works behind a path prefix."""
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="tsbatch",
        swagger_js_url="static/swagger/swagger-ui-bundle.js",
        swagger_css_url="static/swagger/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )


async def _no_route(_: Request, error: Any) -> JSONResponse:
    content = {"error": f"{error.detail}. /docs lists the routes and their methods."}
    return JSONResponse(content, error.status_code, error.headers)
