"""Every form of request gives exactly the library's numbers."""

import gzip
import json
import zlib

import numpy as np
import pandas as pd
import pytest

import tsbatch
from tests.server.support import CSV, ROOT, assert_same, frame_of, hourly, read_csv, refusal, wave

pytestmark = pytest.mark.filterwarnings("ignore::tsbatch.InputWarning")


def _texts(start, freq, count):
    return [time.isoformat() for time in pd.date_range(start, periods=count, freq=freq)]


def _untidy():
    """Newest first, with a gap, a repeated time at a spike, and a mistyped year."""
    times, values = _texts("2026-01-01", "h", 200), wave(200)
    del times[40:45], values[40:45]
    values[150] = 900
    return {
        "timestamps": [times[150], "2062-01-01T00:00:00", *times[::-1]],
        "values": [800, 1, *values[::-1]],
    }


SERIES = {
    "gaps": {"values": [*wave(60), None, None, *wave(9)], "start": "2026-01-01", "freq": "D"},
    "month ends": {"values": wave(30), "start": "2020-01-31", "freq": "ME"},
    "weekdays": {"values": wave(30), "start": "2026-01-02", "freq": "B"},
    "zoned": {"values": wave(80), "start": "2026-01-01T00:00+05:30", "freq": "15min"},
    "no times": {"values": wave(120)},
    "only a frequency": {"values": wave(120), "freq": "h"},
    "a season": {"values": wave(120), "season": [6, 24]},
    "stamped": {"values": wave(50), "timestamps": _texts("2026-01-05", "W-MON", 50)},
    "numbered": {"values": wave(50), "timestamps": list(range(10, 110, 2))},
    "untidy": _untidy(),
    "long": hourly(6000),
}
SERIES = [one | {"id": name} for name, one in SERIES.items()]


def _options(series):
    return {name: series[name] for name in ("freq", "season") if name in series}


def _table(reply):
    assert reply.headers["content-type"].startswith("text/csv"), reply.text
    return read_csv(reply.content)


@pytest.mark.parametrize("series", SERIES, ids=lambda series: series["id"])
def test_one_series(server, engine, series):
    frame, options = frame_of(series), _options(series) | {"engine": engine}
    reply = server.ask("forecast", series=[series], horizon=5, level=[50, 99.5], mean=True)
    assert reply["model"] == "general"
    assert_same(reply["series"][0], tsbatch.forecast(frame, 5, [50, 99.5], True, **options))

    (scores,) = server.ask("score", series=[series])["series"]
    assert_same(scores, tsbatch.score(frame, **options))
    (summary,) = tsbatch.score(frame, summary=True, **options).iloc[:, 1:].to_dict("records")
    peak = type(summary["max_score_at"])(scores["summary"]["max_score_at"])
    assert scores["summary"] | {"max_score_at": peak} == summary


@pytest.mark.parametrize("route", ["forecast", "score"])
def test_a_series_does_not_depend_on_the_others_or_on_where_it_is_read(server, route):
    options = {"horizon": 3} if route == "forecast" else {}
    alone = [server.ask(route, series=[one], **options)["series"][0] for one in SERIES]
    assert server.ask(route, series=SERIES * 4, **options)["series"] == alone * 4


def test_a_repeated_time_raises_its_alarm_once_and_warns(server):
    reply = server.ask("score", series=[_untidy()], duplicates="last")
    flags = reply["series"][0]["anomaly"]
    assert (flags[0], flags[2 + 194 - 150]) == (True, False)
    assert reply["series"][0]["expected"][1] is None
    assert ["year" in text for text in reply["warnings"]] == [True, False]
    assert "year" in refusal(
        server.post("/v1/score", json={"series": [_untidy()], "strict": True}), 422
    )


@pytest.mark.parametrize("model", ["general", "next"])
def test_series_without_values_stop_no_others(server, model):
    series = [{"values": []}, hourly(30), {"id": 7, "values": [None, None]}]
    reply = server.ask("forecast", model=model, series=series, horizon=2)
    empty, good, missing = reply["series"]
    assert (empty["id"], missing["id"]) == ("0", 7)
    assert empty["forecast"] == missing["forecast"] == [None, None]
    assert [good] == server.ask("forecast", model=model, series=series[1:2], horizon=2)["series"]
    assert "no usable value, so the results are empty: '0', '7'" in reply["warnings"][0]
    scores = server.ask("score", model=model, series=series)["series"]
    assert [len(one["anomaly"]) for one in scores] == [0, 30, 2]


@pytest.mark.parametrize("name", ["earth", "us_economy"])
def test_tables(server, engine, name):
    path = ROOT / "data" / f"{name}.csv"
    frame = read_csv(path.read_bytes())
    calls = {
        "forecast?horizon=4&level=80,90": tsbatch.forecast(frame, 4, [80, 90], engine=engine),
        "score?threshold=2": tsbatch.score(frame, threshold=2, engine=engine),
        "score?summary=true": tsbatch.score(frame, summary=True, engine=engine),
    }
    for route, expected in calls.items():
        table = _table(server.post(f"/v1/{route}", content=path.read_bytes(), headers=CSV))
        times = expected.select_dtypes("datetime").columns
        table[times] = table[times].astype(expected.dtypes[times])
        pd.testing.assert_frame_equal(table, expected, check_exact=True, check_dtype=False)
        if "summary" not in route:
            headers = CSV | {"accept": "application/json"}
            reply = server.post(f"/v1/{route}", content=path.read_bytes(), headers=headers)
            groups = expected.groupby("unique_id", sort=False)
            for entry, (label, own) in zip(reply.json()["series"], groups, strict=True):
                assert entry["id"] == label
                assert_same(entry, own)


def test_interleaved_rows_come_back_by_series_in_json(server):
    rows = "".join(
        f"{name},{day},{day * sign}\n" for day in (3, 1, 2) for name, sign in (("b", 1), ("a", -1))
    )
    headers = CSV | {"accept": "application/json"}
    reply = server.post("/v1/score", content=f"unique_id,ds,y\n{rows}", headers=headers).json()
    assert [(one["id"], one["timestamps"], one["values"]) for one in reply["series"]] == [
        ("b", [3, 1, 2], [3, 1, 2]),
        ("a", [3, 1, 2], [-3, -1, -2]),
    ]


def test_json_in_and_csv_out(server):
    series = [hourly(60) | {"id": "=cmd()"}, _untidy() | {"id": 'é\r\n"'}]
    reply = server.post("/v1/score", json={"series": series}, headers={"accept": "text/csv"})
    table, entries = _table(reply), server.ask("score", series=series)["series"]
    assert table["unique_id"].unique().tolist() == ["'=cmd()", 'é\r\n"']
    assert table["y"].tolist() == series[0]["values"] + series[1]["values"]
    assert table["ds"][60:].tolist() == series[1]["timestamps"]
    assert_same(entries[1], table[60:])
    assert 'é\\r\\n"' in json.loads(reply.headers["tsbatch-warnings"])[0]


def test_summaries_alone_are_ranked(server):
    spiked = hourly(300, 1)
    spiked["values"][250] = 500
    body = {"series": [{"values": [None]}, hourly(300), spiked], "summary": True}
    ranked = server.ask("score", **body)["series"]
    assert [one["id"] for one in ranked] == ["s1", "s0", "0"]
    assert ranked[0].keys() == {"id", "summary"}
    assert ranked[0]["summary"]["max_score_at"] == "2026-01-11T10:00:00"
    table = _table(server.post("/v1/score", json=body, headers={"accept": "text/csv"}))
    assert table["unique_id"].tolist() == ["s1", "s0", "0"]


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("gzip", lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:])),
    ],
)
def test_compressed_bodies(server, encoding, pack):
    body = {"series": [hourly(50)], "horizon": 2}
    content = pack(json.dumps(body).encode() + b" " * 600_000)
    reply = server.post("/v1/forecast", content=content, headers={"content-encoding": encoding})
    assert reply.json() == server.ask("forecast", **body)


def test_covariates(server, models):
    series = hourly(40) | {"covariates": {"price": np.linspace(1, 2, 43).tolist()}}
    frame, future = frame_of(series), pd.DataFrame({"price": series["covariates"]["price"][40:]})
    (entry,) = server.ask("forecast", model="priced", series=[series], horizon=3)["series"]
    assert_same(entry, tsbatch.forecast(frame, 3, future=future, model=models["priced"]))
    (entry,) = server.ask("score", model="priced", series=[series])["series"]
    assert_same(entry, tsbatch.score(frame, model=models["priced"]))
    body = {"model": "priced", "series": [series], "horizon": 4}
    assert "needs 44" in refusal(server.post("/v1/forecast", json=body), 422)
    assert "'price'" in server.ask("score", model="next", series=[series])["warnings"][0]


def test_an_imported_model_forecasts(server, models):
    (entry,) = server.ask("forecast", model="next", series=[hourly(70)], horizon=6)["series"]
    assert_same(entry, tsbatch.forecast(frame_of(hourly(70)), 6, model=models["next"]))


@pytest.mark.parametrize("last", [False, True])
def test_run(server, models, last):
    frame = pd.DataFrame({"unique_id": list("aaabb"), "heat": wave(5), "flow": wave(5, 1)})
    expected = tsbatch.run(frame, models["rul"], last)[["life", "risk"]]
    series = [
        {"id": n, "values": own.iloc[:, 1:].to_numpy().tolist()}
        for n, own in frame.groupby("unique_id")
    ]
    entries = server.ask("run", model="rul", series=series, last=last)["series"]
    assert np.shape(entries[1]["outputs"]) == ((2,) if last else (2, 2))
    np.testing.assert_array_equal(np.vstack([one["outputs"] for one in entries]), expected)

    route, content = f"/v1/run?model=rul&last={last}", frame.to_csv(index=False)
    table = _table(server.post(route, content=content, headers=CSV))
    np.testing.assert_array_equal(table[["life", "risk"]], expected)
    reply = server.post(route, content=content, headers=CSV | {"accept": "application/json"})
    assert reply.json()["series"] == entries
    body = {"model": "rul", "series": series, "last": last}
    crossed = _table(server.post("/v1/run", json=body, headers={"accept": "text/csv"}))
    pd.testing.assert_frame_equal(crossed, table)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        ([1_700_000_000 + 3600 * hour for hour in range(120)], "2023-11-19T22:13:20"),
        ([int(f"{day:%Y%m%d}") for day in pd.date_range("2024-01-01", "2024-03-31")], "2024-04-01"),
    ],
    ids=["Unix times", "digits"],
)
def test_whole_numbers_are_dates_where_a_table_takes_them_so(server, times, following):
    values = [float(step % 24 + step % 7) for step in range(len(times))]
    reply = server.post(
        "/v1/forecast", json={"series": [{"values": values, "timestamps": times}], "horizon": 3}
    )
    (series,) = reply.json()["series"]
    expected = tsbatch.forecast(pd.DataFrame({"ds": times, "y": values}), 3)
    assert (series["timestamps"][0], series["forecast"]) == (following, expected.forecast.tolist())
