"""Every route: what it does, takes and gives. The app and its OpenAPI schema come from here."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any, TypeAlias

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from tsbatch.server.http.messages import Message, Reply, from_query
from tsbatch.server.kserve import inference
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.prepared import Preparer, Works
from tsbatch.server.runtime.service import Service
from tsbatch.server.runtime.trace import Slots
from tsbatch.server.v1 import schemas
from tsbatch.server.v1.requests import prepare_forecast, prepare_run, prepare_score
from tsbatch.server.v1.stream_requests import prepare_append, prepare_stream_forecast
from tsbatch.streams.tables import NOTHING_SAVED

Action: TypeAlias = Callable[[Service, Message, RequestContext], Awaitable[Reply]]


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    summary: str
    action: Action
    reply: Any = dict
    """The type of a JSON reply, or None for plain text."""
    body: type | None = None
    query: type | None = None
    """With a body, these are the options of its CSV form."""
    example: Mapping[str, object] = field(default_factory=dict)


class SlotsQuery(schemas.Strict):
    model: schemas.ModelName = None
    after: int = 0


class Status(Struct):
    status: str


def _computing(prepare: Preparer[Works]) -> Action:
    return lambda service, message, context: service.answer(prepare, message, context)


async def _append(service: Service, message: Message, context: RequestContext) -> Reply:
    saved = await service.streams.saved_format() if message.is_table else NOTHING_SAVED
    prepare = partial(prepare_append, saved=saved)
    return await service.on_streams(prepare, message, context, writes=True)


async def _forecast_streams(service: Service, message: Message, context: RequestContext) -> Reply:
    return await service.on_streams(prepare_stream_forecast, message, context, writes=False)


async def _list_streams(service: Service, message: Message, _: RequestContext) -> Reply:
    query = from_query(message.query, schemas.PageQuery)
    return Reply.of(await service.streams.page(query.after, query.limit))


async def _list_incidents(service: Service, message: Message, _: RequestContext) -> Reply:
    query = from_query(message.query, schemas.IncidentQuery)
    return Reply.of(await service.streams.incidents(query))


async def _inspect_stream(service: Service, message: Message, _: RequestContext) -> Reply:
    return Reply.of(await service.streams.inspect(message.path["id"]))


async def _delete_stream(service: Service, message: Message, _: RequestContext) -> Reply:
    await service.streams.delete(message.path["id"])
    return Reply.of(schemas.Deleted(message.path["id"]))


async def _models(service: Service, *_: object) -> Reply:
    await service.engines_open()
    models = [model.describe() for model in service.models.values()]
    return Reply.of(schemas.ModelList(models, asdict(service.limits)))


async def _slots(service: Service, message: Message, _: RequestContext) -> Reply:
    query = from_query(message.query, SlotsQuery)
    await service.engines_open()
    model = service.models[service.catalog.find(query.model)[0]]
    return Reply.of(model.trace.look(query.after))


async def _health(state: str, content: object, service: Service, *_: object) -> Reply:
    fault = getattr(service, state)
    return Reply.of(content) if fault is None else Reply.of_error(503, fault)


async def _metrics(service: Service, *_: object) -> Reply:
    return Reply(generate_latest(service.metrics.registry), CONTENT_TYPE_LATEST)


async def _server_metadata(*_: object) -> Reply:
    extensions = ["binary_tensor_data"]
    return Reply.of({"name": "tsbatch", "version": version("tsbatch"), "extensions": extensions})


async def _model_metadata(service: Service, message: Message, _: RequestContext) -> Reply:
    model = inference.find_version(service.catalog, **message.path)
    return Reply.of(inference.describe(message.path["name"], model))


async def _model_readiness(service: Service, message: Message, _: RequestContext) -> Reply:
    inference.find_version(service.catalog, **message.path)
    return await _health("not_ready_reason", {"name": message.path["name"], "ready": True}, service)


_WEEKS = [12, 15, 14, 16, 21, 30, 26, 13, 14, None, 17, 22, 32, 27, 14, 16, 15, 17, 23, 33, 28]
_SHOP = {"id": "shop", "values": _WEEKS, "start": "2026-01-05", "freq": "D"}
_TENSOR = {"name": "input", "shape": [1, 2, 2], "datatype": "FP32", "data": [0.1, 7, 0.2, 6]}
_alive, _ready = partial(_health, "failure"), partial(_health, "not_ready_reason")

ROUTES = [
    Route(
        "POST",
        "/v1/forecast",
        "Forecast series, with intervals",
        _computing(prepare_forecast),
        schemas.ForecastReply,
        schemas.ForecastRequest,
        schemas.ForecastQuery,
        {"series": [_SHOP], "horizon": 7, "level": [80]},
    ),
    Route(
        "POST",
        "/v1/score",
        "Judge how unusual every value is",
        _computing(prepare_score),
        schemas.ScoreReply,
        schemas.ScoreRequest,
        schemas.ScoreQuery,
        {"series": [_SHOP]},
    ),
    Route(
        "POST",
        "/v1/run",
        "Give an imported model's own outputs. The example needs a model rul with two inputs",
        _computing(prepare_run),
        schemas.RunReply,
        schemas.RunRequest,
        schemas.RunQuery,
        {"model": "rul", "series": [{"id": "a", "values": [[0.1, 7], [0.2, 6]]}], "last": True},
    ),
    Route(
        "POST",
        "/v1/streams/score",
        "Score new points, and advance their streams",
        _append,
        schemas.ScoreReply,
        schemas.ScoreRequest,
        schemas.ScoreQuery,
        {"series": [_SHOP]},
    ),
    Route(
        "POST",
        "/v1/streams/forecast",
        "Forecast streams, without advancing them",
        _forecast_streams,
        schemas.ForecastReply,
        schemas.StreamForecastRequest,
        example={"ids": ["shop"], "horizon": 7},
    ),
    Route(
        "GET",
        "/v1/streams",
        "List the streams, in the order of their ids",
        _list_streams,
        schemas.StreamPage,
        query=schemas.PageQuery,
    ),
    Route("GET", "/v1/streams/{id:text}", "Describe a stream", _inspect_stream, schemas.Stream),
    Route("DELETE", "/v1/streams/{id:text}", "Forget a stream", _delete_stream, schemas.Deleted),
    Route(
        "GET",
        "/v1/incidents",
        "List the latest incidents of streams",
        _list_incidents,
        schemas.IncidentPage,
        query=schemas.IncidentQuery,
    ),
    Route("GET", "/v1/models", "List the models and the limits", _models, schemas.ModelList),
    Route("GET", "/v1/slots", "Show what the slots are doing", _slots, Slots, query=SlotsQuery),
    Route("GET", "/healthz", "Fails if an engine has died", partial(_alive, Status("ok")), Status),
    Route("GET", "/readyz", "Passes after the warm-up", partial(_ready, Status("ready")), Status),
    Route("GET", "/metrics", "Prometheus metrics", _metrics, None),
    Route("GET", "/v2", "Server metadata", _server_metadata),
    Route("GET", "/v2/health/live", "Server liveness", partial(_alive, {"live": True})),
    Route("GET", "/v2/health/ready", "Server readiness", partial(_ready, {"ready": True})),
]
for _model in "/v2/models/{name}", "/v2/models/{name}/versions/{version}":
    ROUTES += [
        Route("GET", _model, "Model metadata", _model_metadata),
        Route("GET", f"{_model}/ready", "Model readiness", _model_readiness),
        Route(
            "POST",
            f"{_model}/infer",
            "Run a network on a tensor. The example needs a model with two inputs",
            _computing(inference.prepare_inference),
            inference.InferReply,
            inference.InferRequest,
            example={"inputs": [_TENSOR]},
        ),
    ]
