"""Requests that the service sends itself, so that no caller's has to wait for a compiler."""

import json
import logging
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from tsbatch.anomalies.scores import Scores
from tsbatch.engine.core import EngineCore
from tsbatch.engine.task import complete
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.registry import predictor_for
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.prepared import Preparer
from tsbatch.server.settings import Limits
from tsbatch.server.v1.requests import prepare_forecast, prepare_run, prepare_score
from tsbatch.server.v1.stream_requests import Appended, prepare_append, prepare_stream_forecast
from tsbatch.streams.service import StreamService
from tsbatch.tasks.operation import together

_VALUES = [float(step % 7) for step in range(16)]
_log = logging.getLogger("tsbatch")


def warm_up(engine: EngineCore) -> None:
    catalog = _catalog(engine.model)
    with (
        closing(StreamService.open(None, engine.model)) as streams,
        streams.transaction(write=True),
    ):
        for prepare, body in _requests(predictor_for(engine.model)):
            try:
                request = prepare(catalog, Message(json.dumps(body).encode()))
                work = request.work
                task = work(streams) if callable(work) else together(work, engine.slots)
                result = complete(task, engine)
            except InputError as error:  # a model may refuse made-up values, and take real ones
                _log.warning("A request of the warm-up was refused, and is skipped. %s", error)
                continue
            request.write.open()(result.scores if isinstance(result, Appended) else result, [])


def warm_up_tables(_: object) -> None:
    """A helper has no engine, so any scores will do: only the reading and writing count."""
    catalog, scores = _catalog(Model.load()), Scores.empty(len(_VALUES), levels=1)
    rows = "".join(f"a,2026-01-{day + 1:02},{value}\n" for day, value in enumerate(_VALUES))
    for as_table in True, False:
        message = Message(f"unique_id,ds,y\n{rows}".encode(), True, as_table)
        prepare_score(catalog, message).write.open()([scores], [])


def _catalog(model: Model) -> Catalog:
    return Catalog({"model": model}, Limits())


def _requests(predictor: Predictor[Any]) -> Iterator[tuple[Preparer[Any], dict[str, Any]]]:
    name = next(iter(predictor.known_ids), "a")
    if "run" in predictor.tasks:
        yield prepare_run, {"series": [{"id": name, "values": [[0.0] * predictor.input_width]}]}
    try:
        predictor.require("score")
    except InputError:
        return
    forecasts = "forecast" in predictor.tasks
    covariates = dict.fromkeys(predictor.covariates, [0.0] * (len(_VALUES) + 1))
    dated = {"timestamps": [f"2026-01-{day + 1:02}" for day in range(len(_VALUES))]}
    for times in [dated] if predictor.holidays or predictor.uses_times else [{}, dated]:
        series = [{"id": name, "values": _VALUES, "covariates": covariates, **times}]
        if forecasts:
            yield prepare_forecast, {"series": series, "horizon": 1, "mean": True}
        yield prepare_score, {"series": series}
    if not ((predictor.target and predictor.covariates) or predictor.known_ids):
        columns = [series[0] | {"values": dict.fromkeys("ab", _VALUES)}]
        yield prepare_score, {"series": columns, "joint": True}
    yield prepare_append, {"series": series}
    if forecasts:
        future = {name: dict.fromkeys(predictor.covariates, (0.0,))}
        yield prepare_stream_forecast, {"ids": [name], "horizon": 1, "covariates": future}
