"""Every route: what it does, takes and gives. The app and its OpenAPI schema come from here."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib.metadata import version
from typing import Any, TypeAlias

from msgspec import Struct
from prometheus_client import CONTENT_TYPE_LATEST

from tsbatch.server.http.messages import Message, Reply, from_query
from tsbatch.server.kserve import inference, repository, sequences
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.prepared import Preparer, Works
from tsbatch.server.runtime.scrape import scrape
from tsbatch.server.runtime.service import Service
from tsbatch.server.runtime.trace import Slots
from tsbatch.server.v1 import schemas, stream_routes
from tsbatch.server.v1.requests import prepare_forecast, prepare_run, prepare_score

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


async def _models(service: Service, _: Message, context: RequestContext) -> Reply:
    models = [model.describe() for model in (await service.loaded(context)).models.values()]
    return Reply.of(schemas.ModelList(models, asdict(service.limits)))


async def _slots(service: Service, message: Message, context: RequestContext) -> Reply:
    query = from_query(message.query, SlotsQuery)
    return Reply.of((await service.loaded(context)).find(query.model).trace.look(query.after))


async def _health(state: str, content: object, service: Service, *_: object) -> Reply:
    fault = getattr(service, state)
    return Reply.of(content) if fault is None else Reply.of_error(503, fault)


async def _metrics(service: Service, *_: object) -> Reply:
    return Reply(await scrape(service), CONTENT_TYPE_LATEST)


async def _server_metadata(*_: object) -> Reply:
    extensions = ["binary_tensor_data", "model_repository", "sequence", "sequence(string_id)"]
    return Reply.of({"name": "tsbatch", "version": version("tsbatch"), "extensions": extensions})


def _catalog(service: Service) -> Catalog:
    """Of the files, which are known while the engines still compile."""
    return Catalog(
        {name: it.model for name, it in service.repository.files.items()}, service.limits
    )


async def _model_metadata(service: Service, message: Message, _: RequestContext) -> Reply:
    model = inference.find_version(_catalog(service), **message.path)
    return Reply.of(inference.describe(message.path["name"], model))


async def _model_readiness(service: Service, message: Message, _: RequestContext) -> Reply:
    inference.find_version(_catalog(service), **message.path)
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
        stream_routes.append,
        schemas.ScoreReply,
        schemas.ScoreRequest,
        schemas.ScoreQuery,
        {"series": [_SHOP]},
    ),
    Route(
        "POST",
        "/v1/streams/forecast",
        "Forecast streams, without advancing them",
        stream_routes.forecast,
        schemas.ForecastReply,
        schemas.StreamForecastRequest,
        example={"ids": ["shop"], "horizon": 7},
    ),
    Route(
        "GET",
        "/v1/streams",
        "List the streams, in the order of their ids",
        stream_routes.page,
        schemas.StreamPage,
        query=schemas.PageQuery,
    ),
    Route(
        "DELETE",
        "/v1/streams",
        "Forget the streams with a prefix",
        stream_routes.delete_some,
        schemas.DeletedCount,
        query=schemas.PrefixQuery,
    ),
    Route(
        "GET",
        "/v1/streams/{id:text}",
        "Describe a stream",
        stream_routes.inspect,
        schemas.Stream,
        query=schemas.StreamQuery,
    ),
    Route(
        "DELETE",
        "/v1/streams/{id:text}",
        "Forget a stream",
        stream_routes.delete,
        schemas.Deleted,
        query=schemas.StreamQuery,
    ),
    Route(
        "GET",
        "/v1/scores",
        "Give the latest scores of streams",
        stream_routes.scores,
        schemas.ScorePage,
        query=schemas.RecentQuery,
    ),
    Route(
        "GET",
        "/v1/incidents",
        "List the latest incidents of streams",
        stream_routes.incidents,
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
    Route(
        "POST",
        "/v2/repository/index",
        "List the model files",
        repository.index,
        list[repository.IndexEntry],
        repository.IndexRequest,
    ),
    Route(
        "POST",
        "/v2/repository/models/{name}/load",
        "Load or replace a model",
        repository.load,
        body=repository.ChangeRequest,
    ),
    Route(
        "POST",
        "/v2/repository/models/{name}/unload",
        "Unload a model",
        repository.unload,
        body=repository.ChangeRequest,
    ),
]
for _model in "/v2/models/{name}", "/v2/models/{name}/versions/{version}":
    ROUTES += [
        Route("GET", _model, "Model metadata", _model_metadata),
        Route("GET", f"{_model}/ready", "Model readiness", _model_readiness),
        Route(
            "POST",
            f"{_model}/infer",
            "Run a network on a tensor. The example needs a model with two inputs",
            sequences.infer,
            inference.InferReply,
            inference.InferRequest,
            example={"inputs": [_TENSOR]},
        ),
    ]
