import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from urllib.parse import quote

import httpx
import pandas as pd
import pytest

import tsbatch
from tests.anomalies.machines import machine
from tests.server.support import CSV, SERVE, hourly, read_csv, refusal, serving
from tsbatch import Model
from tsbatch.server.http.errors import HttpError
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.settings import Limits
from tsbatch.server.v1.stream_requests import prepare_append
from tsbatch.streams.service import StreamService


def _piece(series, start, stop):
    times = pd.date_range(series["start"], periods=stop, freq=series["freq"])[start:]
    return series | {"values": series["values"][start:stop], "start": times[0].isoformat()}


@pytest.fixture(autouse=True)
def _starts_without_streams(server):
    for stream in server.get("/v1/streams?limit=1000").json()["streams"]:
        server.delete(f"/v1/streams/{quote(stream['id'], safe='')}").raise_for_status()


def test_no_time_passes_the_year_9999(server):
    late = {"id": "late", "start": "9999-12-29", "freq": "D"}
    too_long = {"series": [late | {"values": [1, 2, 3, 4]}]}
    assert "year 9999" in refusal(server.post("/v1/streams/score", json=too_long), 422)
    server.ask("streams/score", series=[late | {"values": [1, 2]}])
    server.ask("streams/forecast", ids=["late"], horizon=1)
    too_far = {"ids": ["late"], "horizon": 2}
    assert "year 9999" in refusal(server.post("/v1/streams/forecast", json=too_far), 422)


def test_pieces_give_what_the_whole_gives(server):
    daily = hourly(90, 1) | {"start": "2026-03-01T00:00+01:00", "freq": "D", "season": 5}
    series = [hourly(90), daily, hourly(90, 2)]
    whole = server.ask("score", series=series)["series"]
    for start, stop in (0, 1), (1, 60), (60, 90):
        pieces = [_piece(one, start, stop) for one in series]
        for entry, all_of_it in zip(
            server.ask("streams/score", series=pieces)["series"], whole, strict=True
        ):
            assert entry["expected"] == all_of_it["expected"][start:stop]
            assert entry["anomaly_score"] == all_of_it["anomaly_score"][start:stop]
    options = {"horizon": 4, "level": 90, "mean": True}
    reply = server.ask("streams/forecast", ids=["s0", "s1", "s2"], **options)
    assert reply == server.ask("forecast", series=series, **options)


def test_timestamps_in_any_order_and_tables(server):
    series = hourly(60)
    times = pd.date_range("2026-01-01", periods=60, freq="h").astype(str).tolist()
    expected = server.ask("score", series=[series])["series"][0]["expected"]
    backwards = {"id": "s0", "timestamps": times[39::-1], "values": series["values"][39::-1]}
    assert (
        server.ask("streams/score", series=[backwards])["series"][0]["expected"] == expected[39::-1]
    )
    rows = pd.DataFrame({"unique_id": "s0", "ds": times, "y": series["values"]})[40:]
    reply = server.post("/v1/streams/score", content=rows.to_csv(index=False), headers=CSV)
    table = read_csv(reply.content)
    assert table["expected"].tolist() == expected[40:]


def test_one_row_is_read_as_the_table_before_it_was(server):
    history = "".join(
        f"{meter},2026-01-{day},{day}.5\n" for meter in (7, 8) for day in range(10, 30)
    )
    for rows in history, "7,2026-01-30,30.5\n":
        reply = server.post("/v1/streams/score", content=f"meter,day,load\n{rows}", headers=CSV)
        assert reply.status_code == 200
    streams = server.get("/v1/streams").json()["streams"]
    assert [(one["id"], one["points"]) for one in streams] == [("7", 21), ("8", 20)]


def test_the_order_of_dates_is_remembered_and_a_header_alone_is_no_error(server):
    def append(rows, **headers):
        content = f"meter;day;load\n{rows}"
        return server.post("/v1/streams/score", content=content, headers=CSV | headers)

    full = append("".join(f"7;{day}.01.2026;{day},5\n" for day in range(10, 32)) + "8;31.01.2026;1")
    assert append("").text == full.text.splitlines(keepends=True)[0]
    assert append("", accept="application/json").json()["series"] == []
    assert append("7;01.02.2026;1,250\n").text.splitlines()[1].startswith("7,2026-02-01,1.25,")


@pytest.mark.parametrize(
    ("accept", "for_json", "for_csv"),
    [
        ("*/*", "json", "csv"),
        ("text/csv, application/json", "csv", "csv"),
        ("text/csv;q=0.1, application/json", "json", "json"),
        ("application/json; Q=.5, text/csv; charset=utf-8; q=0.9", "csv", "csv"),
        ("text/csv;q=0, */*", "json", "json"),
        ("application/json;q=0.2, text/*;q=0.3", "csv", "csv"),
        ("*/*, application/json", "json", "json"),
        ("text/csv;q=0", "json", "csv"),
        ("text/html, text/csv;q=x", "csv", "csv"),
    ],
)
def test_accept_chooses_the_form_of_the_reply(server, accept, for_json, for_csv):
    headers = {"accept": accept}
    replies = (
        server.post("/v1/streams/score", json={"series": [hourly(5)]}, headers=headers),
        server.post("/v1/streams/score", content="ds,y\n", headers=CSV | headers),
    )
    for reply, form in zip(replies, (for_json, for_csv), strict=True):
        assert (reply.status_code, form in reply.headers["content-type"]) == (200, True)


def test_a_batch_is_applied_once_however_often_it_comes(server):
    server.ask("streams/score", series=[_piece(hourly(90), 0, 70)])
    with ThreadPoolExecutor(4) as callers:
        body = {"series": [_piece(hourly(90), 70, 90)]}
        replies = list(callers.map(lambda _: server.ask("streams/score", **body), range(4)))
    assert all(reply["series"] == replies[0]["series"] for reply in replies)
    assert sum("warnings" in reply for reply in replies) == 3
    assert server.get("/v1/streams/s0").json() == {
        "id": "s0",
        "points": 90,
        "last_timestamp": "2026-01-04T17:00:00",
        "frequency": "h",
        "season": [24, 168],
    }


def test_any_id_can_be_listed_inspected_and_deleted(server):
    ids = sorted(["a", "a\n", "a/b/c", "/a/", "score", "forecast", "", "é ?#%2F", "' OR 1=1"])
    server.ask("streams/score", series=[hourly(5) | {"id": name} for name in ids])
    pages = [server.get("/v1/streams?limit=4").json()]
    while pages[-1]["next"] is not None:
        pages.append(
            server.get("/v1/streams", params={"limit": 4, "after": pages[-1]["next"]}).json()
        )
    assert [[one["id"] for one in page["streams"]] for page in pages] == [
        ids[:4],
        ids[4:8],
        ids[8:],
    ]
    for name in reversed(ids):
        path = f"/v1/streams/{quote(name)}"
        assert server.get(path).json()["id"] == name
        assert server.delete(path).json() == {"deleted": name}
        assert "no stream" in refusal(server.get(path), 404)
    assert "no stream" in refusal(server.delete("/v1/streams/a"), 404)
    unknown = server.post("/v1/streams/forecast", json={"ids": ["a"], "horizon": 1})
    assert "no stream 'a'" in refusal(unknown, 404)


@pytest.mark.parametrize(
    ("series", "words"),
    [
        ({"id": "b", "values": [1]}, "timestamps or start"),
        ({"values": [1], "start": 0}, "needs an id"),
        (hourly(5), "comes 2 times"),
        ({"id": "dated", "values": [1], "start": 9}, "whole numbers"),
    ],
)
def test_a_refused_call_changes_nothing(server, series, words):
    server.ask("streams/score", series=[hourly(5) | {"id": "dated"}])
    before = server.get("/v1/streams").json()
    reply = server.post("/v1/streams/score", json={"series": [hourly(5), series]})
    assert words in refusal(reply, 422)
    assert server.get("/v1/streams").json() == before


def test_the_number_of_streams_and_their_gaps_are_limited(narrow):
    narrow.ask("streams/score", series=[hourly(5, seed) for seed in range(2)])
    more = {"series": [hourly(9, seed) for seed in range(4)]}
    assert "3 (max_streams)" in refusal(narrow.post("/v1/streams/score", json=more), 413)
    later = {"series": [hourly(5) | {"start": "2027-06-01"}]}
    assert "max_steps" in refusal(narrow.post("/v1/streams/score", json=later), 413)
    assert [one["points"] for one in narrow.get("/v1/streams").json()["streams"]] == [5, 5]


def test_gaps_are_limited_for_a_model_with_a_window(models):
    model = Model(models["next"]._network, replace(models["next"]._spec, window=6))
    catalog = Catalog({"windowed": model}, Limits(max_steps=3000))
    body = {"series": [{"id": "a", "values": [1, 2, 3, 4], "timestamps": [0, 1, 4000, 4001]}]}
    request = prepare_append(catalog, Message(json.dumps(body).encode()))
    with (
        closing(StreamService.open(None, model)) as streams,
        streams.store.transaction(write=True),
        pytest.raises(HttpError, match="4,002 steps"),
    ):
        next(request.work(streams))


def test_appends_survive_kills_at_random_moments(server, tmp_path):
    series = [hourly(3000, seed) for seed in range(5)]
    chance, replies, batches = random.Random(0), [], []

    def append(to):
        start = 3 * len(replies)
        batches[len(replies) :] = [[_piece(one, start, start + 3) for one in series]]
        replies.append(to.ask("streams/score", series=batches[-1])["series"])

    for lives_left in reversed(range(4)):
        with serving(*SERVE, "--state", tmp_path / "state.db", until="/healthz") as own:
            for _ in range(6):
                append(own)
            if not lives_left:
                forecasts = own.ask("streams/forecast", ids=[s["id"] for s in series], horizon=24)
                break
            threading.Timer(chance.uniform(0, 0.1), own.process.kill).start()
            with suppress(httpx.TransportError):
                while True:
                    append(own)

    assert replies == [server.ask("streams/score", series=own)["series"] for own in batches]
    whole = [_piece(one, 0, 3 * len(replies)) for one in series]
    assert forecasts["series"] == server.ask("forecast", series=whole, horizon=24)["series"]


@pytest.mark.parametrize("joint", [False, True])
def test_details_and_incidents_are_the_librarys(server, joint):
    frame = machine(700) if joint else machine(700)[["ds", "load"]]
    frame.loc[400:420, "load"] += 200
    frame.loc[690:, "load"] -= 500
    columns, options = frame.drop(columns="ds").to_dict("list"), {"details": True, "joint": joint}
    values = columns if joint else columns["load"]
    series = {"id": "a/b", "values": values, "start": "2026-01-01T00:00", "freq": "min"}
    expected = tsbatch.score(frame, **options).astype(object)
    expected = expected.where(expected.notna(), None)
    table = {"content": frame.to_csv(index=False), "headers": CSV | {"Accept": "application/json"}}
    for entry in (
        server.ask("score", series=[series], **options)["series"][0],
        server.post("/v1/score", params=options, **table).json()["series"][0],
        server.ask("streams/score", series=[series], **options)["series"][0],
    ):
        for name in ["reason", "incident", "anomaly", "blame"][: 3 + joint]:
            assert entry[name] == expected[name].tolist()
        assert entry["severity"] == pytest.approx(expected.severity.tolist())

    server.ask("streams/score", series=[hourly(90) | {"id": "0"}])
    listed, found = server.get("/v1/incidents").json(), tsbatch.incidents(frame, joint=joint)
    assert [pd.Timestamp(each["start"]) for each in listed["incidents"]] == found.start.tolist()
    (lasting,) = server.get("/v1/incidents", params={"id": "a/b", "open": True}).json()["incidents"]
    assert (lasting["end"], lasting["reason"], "blame" in lasting) == (None, "shift", joint)
    assert server.get("/v1/incidents?limit=1").json() == {"incidents": [], "next": "0"}
    assert server.get("/v1/incidents?limit=1&after=0").json() == listed
    assert "no stream 'x'" in refusal(server.get("/v1/incidents?id=x"), 404)


@pytest.mark.parametrize(
    ("values", "joint", "words"),
    [
        ([1, 2], True, "lists by name"),
        ({"a": [1]}, False, "as a list"),
        ({}, True, "lists by name"),
        ({"a": [1], "b": [1, 2]}, True, "all of one length"),
    ],
)
def test_columns_must_suit_joint(server, values, joint, words):
    body = {"series": [{"values": values}], "joint": joint}
    assert words in refusal(server.post("/v1/score", json=body), 422)
