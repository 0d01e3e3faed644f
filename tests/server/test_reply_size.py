"""The limit on a reply's bytes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.server.support import CSV, hourly, refusal, running
from tsbatch.server.http.errors import HttpError
from tsbatch.server.http.messages import Message
from tsbatch.server.kserve.inference import prepare_inference
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.settings import Limits, Settings
from tsbatch.server.v1.requests import prepare_forecast

NAMES = [f'={at}"é\t' + "字" * 200 for at in range(3)]
SERIES = [hourly(40, at) | {"id": name} for at, name in enumerate(NAMES)]
TABLE = "shop,item,ds,y\n" + "".join(
    f"{'s' * 120},{'字' * 120}{item},2026-01-{day // 3 + 1:02}T00:00+01:00,{day}\n"
    for item in range(2)
    for day in range(60)
)
LEVELS = np.linspace(1, 99, 20).tolist()
TENSOR = {"name": "input", "shape": [2, 300, 1], "datatype": "FP32", "data": [0.5] * 600}
REQUESTS = [
    ("/v1/forecast", {"series": SERIES, "horizon": 50, "level": LEVELS, "mean": True}),
    ("/v1/forecast?horizon=50", TABLE),
    ("/v1/score", {"series": SERIES, "level": LEVELS}),
    ("/v1/score", {"series": SERIES, "summary": True}),
    ("/v1/score?duplicates=sum", TABLE),
    ("/v1/run", {"series": [{"id": NAMES[0], "values": [0.5] * 300}]}),
    ("/v1/streams/score", {"series": SERIES}),
    ("/v1/streams/score?duplicates=sum", TABLE),
    ("/v1/streams/forecast", {"ids": NAMES, "horizon": 50}),
    ("/v2/models/next/infer", {"inputs": [TENSOR]}),
]


@pytest.fixture(scope="module")
def adjustable(models, tmp_path_factory):
    models["next"].save(path := tmp_path_factory.mktemp("model") / "next.safetensors")
    with running(Settings((path,), {"device": "cpu"})) as (app, server):
        server.ask("streams/score", series=[one | {"values": [1, 2, 3]} for one in SERIES])
        yield app.service, server


@pytest.mark.parametrize("accept", ["text/csv", "application/json"])
@pytest.mark.parametrize(("path", "body"), REQUESTS, ids=[path for path, _ in REQUESTS])
def test_the_estimate_is_above_the_real_size_but_not_far(
    adjustable, monkeypatch, path, body, accept
):
    service, server = adjustable
    estimates = []
    monkeypatch.setattr(service.outbox, "check_room", estimates.append)
    content, headers = (body, CSV) if body is TABLE else (json.dumps(body), {})
    reply = server.post(path, content=content, headers=headers | {"accept": accept})
    assert reply.status_code == 200, reply.text
    assert len(reply.content) <= estimates[0] <= 8 * len(reply.content)


def test_a_reply_past_the_limit_is_refused_before_any_work(impatient):
    steps, as_table = impatient.metric("steps_total"), {"accept": "text/csv"}
    long = [hourly(10_000) | {"id": name} for name in NAMES]
    for route, body in {
        "forecast": {"series": SERIES, "horizon": 10_000},
        "score": {"series": long},
        "streams/score": {"series": long},
        "streams/forecast": {"ids": NAMES, "horizon": 10_000},
    }.items():
        reply = impatient.post(f"/v1/{route}", json=body, headers=as_table)
        assert "20,000,000 (max_reply)" in refusal(reply, 413)
    assert impatient.metric("steps_total") == steps
    assert impatient.get("/v1/streams").json()["streams"] == []


def test_a_tensor_is_limited_too(models):
    catalog = Catalog({"next": models["next"]}, Limits(max_reply=5000))
    body = {"inputs": [TENSOR], "parameters": {"binary_data_output": True}}
    binary = Message(json.dumps(body).encode(), path={"name": "next"})
    assert prepare_inference(catalog, binary).reply_size < 5000
    with pytest.raises(HttpError, match="max_reply"):
        prepare_inference(catalog, replace(binary, body=json.dumps({"inputs": [TENSOR]}).encode()))


def test_the_default_allows_the_most_steps_and_numbers_unless_the_ids_are_long(models):
    def prepare(id_length):
        series = [{"id": f"{at:0{id_length}}", "values": [1]} for at in range(499)]
        body = {"series": series, "horizon": 10_000, "level": [50, 80, 90, 95]}
        catalog = Catalog(models, Limits(), models["general"])
        return prepare_forecast(catalog, Message(json.dumps(body).encode(), wants_table=True))

    assert prepare(36).steps > 0.99 * Limits.max_steps
    with pytest.raises(HttpError, match="max_reply"):
        prepare(256)
