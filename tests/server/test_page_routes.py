"""The routes behind the page: formats, limits and times."""

import asyncio
import bz2
import gzip
import io
import lzma
import tempfile
import zipfile

import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.networks import dense, lstm
from tests.server.support import read_csv, refusal, running, wave
from tsbatch import Model
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.network import Network
from tsbatch.server.page.routes import PAGE_ROUTES
from tsbatch.server.settings import Settings

DAYS = pd.DataFrame({"ds": pd.date_range("2024-01-01", periods=20), "y": wave(20)})


def _zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", content)
    return file.getvalue()


def _workbook(rows):
    rows.to_excel(file := io.BytesIO(), index=False)
    return file.getvalue()


def _packed(pack):
    return lambda rows: pack(rows.to_csv(index=False).encode())


BINARY = {
    "gzip": _packed(gzip.compress),
    "bzip2": _packed(bz2.compress),
    "xz": _packed(lzma.compress),
    "zstd": _packed(lambda content: pa.compress(content, "zstd", asbytes=True)),
    "zip": _packed(_zipped),
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": _workbook,
}
FORMATS = BINARY | {
    "csv": _packed(bytes),
    "json": lambda rows: rows.to_json(orient="records", date_format="iso"),
    "jsonl": lambda rows: rows.to_json(orient="records", date_format="iso", lines=True),
}


def send(server, content, route="charts", **options):
    return server.post(f"/page/{route}", params={"horizon": 2, **options}, content=content)


def charts(server, content, **options):
    reply = send(server, content, **options)
    assert reply.status_code == 200, reply.text
    return reply.json()


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_read(server, kind):
    content = FORMATS[kind](DAYS)
    (series,) = charts(server, content)["series"]
    assert series["values"] == DAYS.y.tolist()
    assert pd.to_datetime(series["times"][:-2], unit="ms").tolist() == DAYS.ds.tolist()
    assert send(server, content, "columns").json() == ["ds", "y"]


@pytest.mark.parametrize("kind", BINARY)
def test_a_file_may_not_unpack_past_the_limit_of_a_body(narrow, kind):
    rows = 3000 if kind == "xlsx" else 60_000
    content = BINARY[kind](pd.DataFrame({"y": np.ones(rows, int)}))
    assert len(content) < 100_000
    for route in "charts", "columns":
        assert "The file unpacks to" in refusal(send(narrow, content, route), 413)


@pytest.mark.parametrize("kind", BINARY)
def test_a_damaged_file_is_refused_without_naming_a_path(server, kind):
    message = refusal(send(server, BINARY[kind](DAYS)[:-30]), 422)
    assert "the file" in message
    assert tempfile.gettempdir() not in message


def test_the_other_limits_hold(narrow):
    many = pd.DataFrame({"unique_id": list("abcdefghijk"), "y": 1})
    assert "max_series" in refusal(send(narrow, many.to_parquet()), 413)
    assert "max_horizon" in refusal(send(narrow, DAYS.to_parquet(), horizon=51), 422)


def test_they_need_the_key_and_are_no_part_of_the_api(narrow):
    with httpx.Client(base_url=narrow.url, trust_env=False) as stranger:
        for route in PAGE_ROUTES:
            refusal(stranger.request(route.method, route.path), 401)
    assert "/page" not in narrow.get("/openapi.json").text


def test_a_page_of_another_site_cannot_post(server):
    for route in filter(lambda route: route.body, PAGE_ROUTES):
        refusal(server.post(route.path, headers={"sec-fetch-site": "cross-site"}), 403)


def test_a_small_table_does_not_wait_behind_long_requests(models, tmp_path):
    models["next"].save(path := tmp_path / "next.safetensors")
    with running(Settings((path,), {"device": "cpu"})) as (app, server):
        assert server.passes("/v1/models")
        app.service.models["next"].long_requests = asyncio.Semaphore(0)
        assert charts(server, DAYS.to_parquet())["series"]


def test_one_series_does_not_wait_for_a_static_batch_to_fill(narrow):
    assert len(charts(narrow, DAYS.to_parquet())["series"]) == 1


def test_a_download_holds_no_formula(server):
    for route in "forecasts", "scores":
        assert "\n'=1+1," in send(server, DAYS.assign(unique_id="=1+1").to_parquet(), route).text


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("freq", ["h", "D"])
def test_times_follow_the_tables_own_clock_through_a_clock_change(server, kind, freq):
    times = pd.date_range("2024-03-29", periods=82, freq=freq, tz="Europe/Madrid")
    content = FORMATS[kind](pd.DataFrame({"ds": times[:80], "y": wave(80)}))
    (series,) = charts(server, content)["series"]
    assert pd.to_datetime(series["times"], unit="ms").tolist() == times.tz_localize(None).tolist()


@pytest.mark.parametrize("freq", ["ms", "33333us", "B", "SMS", "QE"])
def test_dates_stay_dates(server, freq):
    times = pd.date_range("2024-01-01", periods=30, freq=freq)
    reply = charts(server, pd.DataFrame({"ds": times, "y": 1.0}).to_parquet())
    drawn = pd.to_datetime(reply["series"][0]["times"][:30], unit="ms").round("us")
    assert (reply["dated"], drawn.tolist()) == (True, times.tolist())


@pytest.mark.parametrize(
    ("times", "drawn"),
    [
        ([10, 20, 40], [10, 20, 30, 40, 50, 60]),
        ([0.5, 0.75, 1.0], [0.5, 0.75, 1, 1.25, 1.5]),
        (pd.to_timedelta([0, 1, 2], "min"), [0, 60, 120, 180, 240]),
    ],
)
def test_times_that_are_no_dates_stay_numbers(server, times, drawn):
    reply = charts(server, pd.DataFrame({"ds": times, "y": 1.0}).to_parquet())
    assert (reply["dated"], reply["series"][0]["times"]) == (False, drawn)


@pytest.mark.parametrize(("model", "least"), [("general", 49), ("next", 50)])
def test_a_series_counts_as_scored_once_a_value_has_a_score(server, model, least):
    for steps in least - 1, least:
        content = pd.DataFrame({"y": wave(steps)}).to_parquet()
        (series,) = charts(server, content, model=model)["series"]
        scores = read_csv(send(server, content, "scores", model=model).content).anomaly_score
        assert series["is_scored"] == (scores > 0).any() == (steps == least)


def test_each_series_gets_its_own_incidents(server):
    values = np.array([wave(400, seed) for seed in range(3)])
    values[0, 300] = values[2, 200] = 500
    reply = charts(server, pd.DataFrame(values.T, columns=list("abc")).to_parquet())
    alarms = [[one["alarms"] for one in series["incidents"]] for series in reply["series"]]
    assert alarms == [[[300]], [], [[200]]]


def test_an_imported_model_is_charted(server):
    (series,) = charts(server, DAYS.to_parquet(), model="next")["series"]
    assert np.isfinite(series["forecast"]).sum() == 2


def test_a_model_that_needs_future_covariates_gives_no_forecasts(server):
    reply = send(server, DAYS.assign(price=1.5).to_parquet(), "forecasts", model="priced")
    assert "Choose another model" in refusal(reply, 422)


def test_a_model_that_cannot_forecast_gives_its_scores(tmp_path):
    rng, spec = np.random.default_rng(0), ImportedSpec(predicts="window", targets=(0,), window=4)
    model = Model(Network(1, (lstm(rng, 1, 4), dense(rng, 4, 2))), spec)
    model.save(path := tmp_path / "autoencoder.safetensors")
    with running(Settings((path,), {"device": "cpu"})) as (_, server):
        reply = charts(server, DAYS.to_parquet())
    (series,) = reply["series"]
    assert (len(series["times"]), series["forecast"]) == (len(DAYS), [])
    assert reply["warnings"] == ["This model cannot forecast. Only its scores are shown."]
