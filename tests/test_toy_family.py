"""A family that the package has never heard of works through every front end."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tsbatch
from tests.cli.conftest import cli  # noqa: F401
from tests.networks import reference
from tests.server.support import CSV, assert_same, frame_of, hourly, read_csv, serving
from tests.toy_family import toy_model

MODEL = toy_model()
SERIES = [hourly(120, 0), hourly(90, 1)]
SERIES[0]["values"][100] += 80
ROWS = pd.concat(map(frame_of, SERIES), ignore_index=True)[["unique_id", "ds", "y"]]
EARLY = ROWS.groupby("unique_id").cumcount() < 60


@pytest.fixture(scope="module")
def results():
    return {
        "forecast": tsbatch.forecast(ROWS, 4, model=MODEL),
        "score": tsbatch.score(ROWS, model=MODEL),
        "backtest": tsbatch.backtest(ROWS, 4, model=MODEL),
    }


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "toy.safetensors"
    MODEL.save(path)
    return path


def assert_same_numbers(result, expected):
    assert list(result) == list(expected)
    np.testing.assert_array_equal(
        *(it.select_dtypes(["number", "bool"]).astype(float) for it in (result, expected))
    )


def test_the_library(results):
    values = np.array(SERIES[0]["values"])
    changes = reference(MODEL, np.diff(values, prepend=0)[:, None])[:, 0]
    line = values[-1] + changes[-1] * np.arange(1, 5)
    np.testing.assert_allclose(results["forecast"].forecast[:4], line, atol=1e-4)
    np.testing.assert_allclose(results["score"].expected[1:120], (values + changes)[:-1], atol=1e-4)
    assert np.flatnonzero(results["score"].anomaly).tolist() == [100]
    for (name, cutoff), window in results["backtest"].groupby(["unique_id", "cutoff"]):
        past = ROWS[(ROWS.unique_id == name) & (ROWS.ds <= cutoff)]
        assert_same_numbers(
            window.drop(columns=["cutoff", "y"]), tsbatch.forecast(past, 4, model=MODEL)
        )


def test_streams_that_are_closed_and_opened(results, path, tmp_path):
    for rows in EARLY, ~EARLY:
        with tsbatch.Streams(tmp_path / "state.db", model=tsbatch.Model.load(path)) as streams:
            assert_same_numbers(streams.score(ROWS[rows]), results["score"][rows])
            ahead = streams.forecast(4)
    assert_same_numbers(ahead, results["forecast"])


def test_dask_frames(results):
    frame = dd.from_pandas(ROWS, npartitions=3)
    for name, arguments in {"forecast": [4], "score": [], "backtest": [4]}.items():
        computed = getattr(tsbatch, name)(frame, *arguments, model=MODEL).compute()
        assert_frame_equal(
            computed.reset_index(drop=True), results[name], check_dtype=False, check_exact=True
        )


def test_the_command_line(results, path, cli):  # noqa: F811
    def run(line):
        outcome = cli(f"{line} --model {path}")
        assert outcome.status == 0, outcome.err
        return read_csv(outcome.out.encode())

    ROWS.to_csv("rows.csv", index=False)
    assert_same_numbers(run("forecast rows.csv --horizon 4"), results["forecast"])
    assert_same_numbers(run("backtest rows.csv --horizon 4"), results["backtest"])
    assert_same_numbers(run("score rows.csv"), results["score"])
    assert_same_numbers(run("score rows.csv --state s.db"), results["score"])
    assert_same_numbers(run("forecast --horizon 4 --state s.db"), results["forecast"])


def test_the_service(results, path):
    with serving("tests.toy_family", "serve", "--device=cpu", "--model", path) as server:
        assert server.get("/v1/models").json()["models"][0]["kind"] == "toy"
        replies = {
            "forecast": [server.ask("forecast", series=SERIES, horizon=4)],
            "score": [server.ask(route, series=SERIES) for route in ("score", "streams/score")],
        }
        replies["forecast"].append(server.ask("streams/forecast", ids=["s0", "s1"], horizon=4))
        for name, own in replies.items():
            for entry in (entry for reply in own for entry in reply["series"]):
                assert_same(entry, results[name][results[name].unique_id == entry["id"]])
        for name, query in {"forecast": "?horizon=4", "score": ""}.items():
            reply = server.post(f"/v1/{name}{query}", content=ROWS.to_csv(index=False), headers=CSV)
            assert_same_numbers(read_csv(reply.content), results[name])
