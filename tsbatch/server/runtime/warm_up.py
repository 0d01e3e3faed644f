"""Requests that the service sends itself, so that no caller's has to wait for a compiler."""

import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from tsbatch.engine.engine import Engine
from tsbatch.engine.task import complete
from tsbatch.errors import Notices
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.settings import Limits
from tsbatch.server.v1.requests import Reader, read_forecast, read_run, read_score
from tsbatch.server.v1.stream_requests import read_append, read_outlook
from tsbatch.streams.stores.sqlite import Store
from tsbatch.tables.options import TableOptions
from tsbatch.tasks.dispatch import Method

_VALUES = [float(step % 7) for step in range(16)]


def warm_up(engine: Engine) -> None:
    catalog = Catalog({"model": engine._core.model}, Limits())
    with closing(Store(None, engine._core.model)) as store, store.transaction(write=True):
        for reader, body in _requests(engine._core.model):
            order = reader(catalog, Message(json.dumps(body).encode()))
            task = order.task(store) if reader in (read_append, read_outlook) else order.task()
            order.write.open()(complete(task, engine), [])


def warm_up_tables(_: Catalog) -> None:
    """A worker has no engine, so any scores will do: only the reading and writing count."""
    catalog, zeros = Catalog({"model": Model.load()}, Limits()), np.zeros(len(_VALUES))
    scores = Scores(Prediction(zeros, zeros[None], zeros[None]), zeros, zeros > 0, zeros)
    rows = "".join(f"a,2026-01-{day + 1:02},{value}\n" for day, value in enumerate(_VALUES))
    for as_table in True, False:
        message = Message(f"unique_id,ds,y\n{rows}".encode(), True, as_table)
        read_score(catalog, message).write.open()(scores, [])


def _requests(model: Model) -> Iterator[tuple[Reader, dict[str, Any]]]:
    spec = model._spec
    if not isinstance(spec, NativeSpec):
        yield read_run, {"series": [{"values": [[0.0] * model._network.inputs]}]}
        if spec.predicts == "other" or (model._network.inputs > 1 and not spec.inputs):
            return
    names = Method.of(model, TableOptions(), Notices(), forecast=True).requirements.covariates
    horizon = min(2, model._network.outputs) if getattr(spec, "predicts", "") == "horizon" else 2
    covariates = dict.fromkeys(names, [0.0] * (len(_VALUES) + horizon))
    for times in {}, {"timestamps": [f"2026-01-{day + 1:02}" for day in range(len(_VALUES))]}:
        series = [{"id": "a", "values": _VALUES, "covariates": covariates, **times}]
        yield read_forecast, {"series": series, "horizon": horizon, "mean": True}
        yield read_score, {"series": series}
    yield read_append, {"series": series}
    future = {"a": dict.fromkeys(names, [0.0] * horizon)}
    yield read_outlook, {"ids": ["a"], "horizon": horizon, "covariates": future}
