"""The page's routes. They need the key and keep to the limits, but are no part of the API."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from tsbatch.server.http.messages import Message, Reply
from tsbatch.server.page import requests
from tsbatch.server.page.batching import placements
from tsbatch.server.routes import Route
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.prepared import PreparedRequest, Works
from tsbatch.server.runtime.served_model import SHORT_STEPS
from tsbatch.server.runtime.service import Service

_FilePreparer: TypeAlias = Callable[[Path, Catalog, Message], PreparedRequest[Works]]


async def _answer_upload(
    prepare: _FilePreparer, service: Service, message: Message, context: RequestContext
) -> Reply:
    loaded = await service.loaded(context, warm=True)
    message = replace(message, is_table=True, wants_table=True)
    # The folder is made here, since a helper that is killed could not remove it.
    with TemporaryDirectory(prefix="tsbatch-") as folder:
        preparer = partial(prepare, Path(folder, "upload"))
        request, model = await service.accept(loaded, preparer, message, context)
    results = []
    async with nullcontext() if request.steps <= SHORT_STEPS else model.long_requests:
        for work in request.work:
            # Someone at the page has no way to fill a static batch.
            results += await model.complete(
                [work], service.threads, context.first_jobs, at_once=True
            )
    return await service.write(request, results, message)


async def _batching(service: Service, _: Message, context: RequestContext) -> Reply:
    await service.loaded(context, warm=True)  # so that the planner is not compiled on the loop
    return Reply.of({mode: placements(mode) for mode in ("static", "continuous")})


def _upload(name: str, summary: str, prepare: _FilePreparer) -> Route:
    return Route("POST", f"/page/{name}", summary, partial(_answer_upload, prepare), body=bytes)


PAGE_ROUTES = [
    _upload("charts", "Score and forecast a file", requests.prepare_charts),
    _upload("forecasts", "Give its forecasts as CSV", requests.prepare_forecasts),
    _upload("scores", "Give its scores as CSV", requests.prepare_scores),
    _upload("columns", "Name its columns", requests.prepare_columns),
    Route("GET", "/page/batching", "Plan an example in two modes", _batching),
]
