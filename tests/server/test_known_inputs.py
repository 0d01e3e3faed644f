"""Covariates, holidays, bounds, quantiles, totals and samples: the same through every front end."""

import json

import dask
import numpy as np
import pandas as pd
import pytest

import tsbatch
from tests.cli.conftest import cli  # noqa: F401
from tests.cluster.frames import split
from tests.server.support import CSV, hourly, read_csv, refusal
from tests.tasks.native import run
from tests.tasks.shops import past_and_future, shops, with_effects
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.settings import Limits
from tsbatch.server.v1.requests import prepare_forecast
from tsbatch.tasks.operation import together

SALES = with_effects(shops(2, 130))
PAST, FUTURE = past_and_future(SALES, 7)
KNOWN = {"covariates": ["display", "price", "promo"], "holidays": "ES-MD", "bounds": (0, 400)}
FLAGS = "--covariates display,price --covariates promo --holidays ES-MD --bounds 0,400"
OUTPUTS = {
    "--quantiles 0.5,0.95": {"quantiles": [0.5, 0.95]},
    "--total --mean --quantiles 0.95": {"total": True, "mean": True, "quantiles": [0.95]},
    "--samples 3 --seed 4": {"samples": 3, "seed": 4},
}
AS_CSV = {"accept": "text/csv"}


def as_json(rows, horizon=0):
    return [
        {
            "id": name,
            "values": own.y[: len(own) - horizon].tolist(),
            "start": str(own.ds.iloc[0].date()),
            "freq": "D",
            "covariates": own[KNOWN["covariates"]].to_dict("list"),
        }
        for name, own in rows.groupby("unique_id")
    ]


def assert_same(table, expected):
    assert list(table) == list(expected)
    assert pd.to_datetime(table.ds).tolist() == expected.ds.tolist()
    numbers = expected.select_dtypes("number").columns
    np.testing.assert_allclose(table[numbers].astype(float), expected[numbers], rtol=1e-12)


@pytest.mark.parametrize("flags", OUTPUTS)
def test_a_forecast(server, cli, flags):  # noqa: F811
    arguments = KNOWN | OUTPUTS[flags]
    expected = tsbatch.forecast(PAST, 7, future=FUTURE, **arguments)
    PAST.to_parquet("past.parquet")
    FUTURE.to_csv("future.csv", index=False)
    line = f"forecast past.parquet --horizon 7 --future future.csv {FLAGS} {flags}"
    assert_same(cli(line).table, expected)
    assert_same(cli(f"{line} --state state.db").table, expected)

    body = {"series": as_json(SALES, 7), "horizon": 7, **arguments}
    assert_same(read_csv(server.post("/v1/forecast", json=body, headers=AS_CSV).content), expected)
    with dask.config.set(scheduler="synchronous"):
        lazy = tsbatch.forecast(split(PAST), 7, future=FUTURE, **arguments)
        assert_same(lazy.compute(), expected)


def test_a_history_and_its_future_give_one_warning(server):
    series = [{"values": [1, 2, 3, 4, 5], "start": "1850-01-01", "freq": "D"}]
    reply = server.post("/v1/forecast", json={"series": series, "horizon": 2, "holidays": "DE"})
    assert ["are known from" in each for each in reply.json()["warnings"]] == [True]


def test_scores_and_backtests(server, cli):  # noqa: F811
    SALES.to_parquet("sales.parquet")
    expected = tsbatch.score(SALES, **KNOWN)
    assert_same(cli(f"score sales.parquet {FLAGS}").table, expected)
    query, body = KNOWN | {"bounds": "0,400"}, SALES.to_csv(index=False)
    reply = server.post("/v1/score", params=query, content=body, headers=CSV | AS_CSV)
    assert_same(read_csv(reply.content), expected)

    arguments = {"total": True, "quantiles": 0.9, "cutoff": "2023-05-01"}
    outcome = cli(
        f"backtest sales.parquet --horizon 7 {FLAGS} --total --quantiles .9 --cutoff 2023-05-01"
    )
    assert_same(outcome.table, expected := tsbatch.backtest(SALES, 7, **KNOWN, **arguments))
    assert "seasonal naive" in outcome.err
    with dask.config.set(scheduler="synchronous"):
        assert_same(tsbatch.backtest(split(SALES), 7, **KNOWN, **arguments).compute(), expected)


def test_json_uses_the_covariates_that_it_is_given_and_has_fields_for_the_rest(server):
    body = {"series": as_json(SALES, 7)[:1], "horizon": 7}
    known = {"covariates": KNOWN["covariates"], "future": FUTURE}
    (entry,) = server.ask("forecast", **body, quantiles=0.95, total=True)["series"]
    expected = tsbatch.forecast(PAST, 7, quantiles=0.95, total=True, **known)
    assert entry["quantiles"] == {"95": [expected["forecast-q-95"][0]]}
    assert entry["timestamps"] == [str(FUTURE.ds.max().date())]
    (entry,) = server.ask("forecast", **body, samples=2)["series"]
    expected = tsbatch.forecast(PAST, 7, samples=2, **known).forecast[:14]
    assert entry["samples"] == expected.to_numpy().reshape(2, 7).tolist()
    (warning,) = server.ask("forecast", **body | {"horizon": 8})["warnings"]
    assert "does not take these covariates" in warning


def test_streams_over_http(server):
    rows = [one | {"id": f"known {one['id']}"} for one in as_json(PAST)]
    ahead = {f"known {one['id']}": one["covariates"] for one in as_json(FUTURE)}
    server.ask("streams/score", series=rows, holidays="ES-MD", covariates=KNOWN["covariates"])
    reply = server.ask("streams/forecast", ids=list(ahead), horizon=7, covariates=ahead, total=True)
    expected = tsbatch.forecast(PAST, 7, future=FUTURE, total=True, **KNOWN | {"bounds": None})
    assert [entry["forecast"][0] for entry in reply["series"]] == expected.forecast.tolist()
    for name in ahead:
        assert server.delete(f"/v1/streams/{name}").status_code == 200


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"holidays": "XX"}, 422, "No holidays are known"),
        ({"quantiles": [0.5] * 21}, 422, "quantiles has 21 items"),
        ({"bounds": [1, 0]}, 422, "bounds are the lowest"),
        ({"covariates": ["cost"]}, 422, "0 items of covariate 'cost'"),
        ({"samples": 100_000, "horizon": 100}, 413, "max_steps"),
        ({"total": True, "model": "next"}, 422, "cannot give a total"),
    ],
)
def test_refusals(server, fields, status, message):
    body = {"series": as_json(SALES, 7), "horizon": 7} | fields
    assert message in refusal(server.post("/v1/forecast", json=body), status)


def test_requests_for_samples_can_share_a_task():
    catalog = Catalog({"": tsbatch.Model.load()}, Limits(), tsbatch.Model.load())
    series = [{"id": name, "values": [1.5, 2, 4, 3, 5]} for name in "aab"]
    bodies = [json.dumps({"series": [one], "horizon": 2, "samples": 3}).encode() for one in series]
    works = [prepare_forecast(catalog, Message(body)).work[0] for body in bodies]
    assert len({work.key for work in works}) == 1
    for work, result in zip(works, run(together(works, slots=24)), strict=True):
        np.testing.assert_array_equal(result.median, run(work(slots=24)).median)


def test_covariates_that_are_not_named_never_make_a_request_fail(server):
    gappy = hourly(30) | {"id": "unnamed", "covariates": {"p": [1.0] * 31 + [None]}}
    many = hourly(30) | {"covariates": {f"p{at}": [1.0] * 32 for at in range(101)}}
    for series in gappy, many:
        assert "name them" in server.ask("forecast", series=[series], horizon=2)["warnings"][0]
    assert "name them" in server.ask("streams/score", series=[gappy])["warnings"][0]
    assert server.ask("streams/forecast", ids=["unnamed"], horizon=2)
    assert server.delete("/v1/streams/unnamed").status_code == 200


def test_a_small_append_cannot_store_gigabytes(server):
    names = [f"p{at}" for at in range(13)]
    wide = {"covariates": dict.fromkeys(names, (1,))}
    series = [hourly(1, at) | wide | {"id": f"wide {at}"} for at in range(600)]
    reply = server.post("/v1/streams/score", json={"series": series, "covariates": names})
    assert "max_steps" in refusal(reply, 413)


def test_the_first_bundled_model_has_a_name(cli):  # noqa: F811
    PAST.to_parquet("past.parquet")
    expected = tsbatch.forecast(PAST, 7, model=tsbatch.Model.bundled(1))
    assert_same(cli("forecast past.parquet --horizon 7 --model bundled-1").table, expected)
    assert "The bundled models are 1 to 2" in cli("score past.parquet --model bundled-3").err
