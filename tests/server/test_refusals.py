"""Bad input, limits and the API key."""

import gzip
import json
import socket

import httpx
import pytest

from tests.server.support import CSV, KEY, hourly, refusal
from tsbatch.server.http.auth import OPEN_PATHS
from tsbatch.server.routes import ROUTES

GOOD = {"series": [{"values": [1, 2, 3, 4]}], "horizon": 2}


def _with(**series):
    return GOOD | {"series": [{"id": "x", "values": [1, 2]} | series]}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"series": GOOD["series"]}, "horizon"),
        (GOOD | {"horizon": 0}, "horizon"),
        (GOOD | {"horzon": 1}, "horzon"),
        (GOOD | {"level": [0.8]}, "percentage"),
        (GOOD | {"level": list(range(1, 30))}, "limit is 20"),
        (GOOD | {"series": []}, "series"),
        (GOOD | {"model": "rul"}, "use run"),
        (_with(values=[1, "2"]), "series[0].values[1]"),
        (_with(start="2026-01-01"), "Series 'x': start needs a freq"),
        (_with(start="01/02/2026", freq="D"), "Cannot read the time"),
        (_with(start="2026-01-01", freq="fortnightly"), "Cannot use freq"),
        (_with(start="9999-12-29", freq="D"), "year 9999"),
        (_with(timestamps=[1]), "2 values and 1 timestamps"),
        (_with(timestamps=[1, 2], start=1), "both"),
        (_with(timestamps=[1, "2026-01-01"]), "Series 'x'"),
        (_with(season=1.5), "season"),
        (_with(id="x" * 300), "256"),
    ],
)
def test_a_bad_request_is_told_what_to_fix(server, body, words):
    assert words in refusal(server.post("/v1/forecast", json=body), 422)


@pytest.mark.parametrize(
    ("content", "headers", "status", "words"),
    [
        (b"", {}, 400, "not valid JSON"),
        (b'{"series": [{"values": [NaN]}]}', {}, 400, "null, not NaN"),
        (b'{"series": [{"values": [1e999]}]}', {}, 422, "out of range"),
        (b'{"series": [{"id": "\xff", "values": [1]}]}', {}, 400, "not valid JSON"),
        (b"ds,y\n1,2\n", {}, 400, "text/csv"),
        (b"[" * 200_000, {}, 422, "limit of 8 levels"),
        (b'{"series": [{"values": ' + b"[" * 50_000, {}, 422, "limit of 8 levels"),
        (b"{}", {"content-encoding": "gzip"}, 400, "unpacked"),
        (gzip.compress(b"{}", mtime=0)[:-4], {"content-encoding": "gzip"}, 400, "cut short"),
        (b"{}", {"content-encoding": "br"}, 415, "gzip"),
        (b"--x", {"content-type": "multipart/form-data; boundary=x"}, 415, "--data-binary"),
        (b"ds,y\n1,2\n2,inf\n", CSV, 422, "line 3"),
        (b"{}", {"sec-fetch-site": "cross-site"}, 403, "other sites"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body(server, content, headers, status, words):
    assert words in refusal(server.post("/v1/score", content=content, headers=headers), status)


def test_options_in_the_url_are_never_ignored(server):
    assert "CSV" in refusal(server.post("/v1/forecast?model=next", json=GOOD), 422)
    for query, words in ("horizon=2&levle=80", "levle"), ("horizon=1&horizon=2", "once"):
        reply = server.post(f"/v1/forecast?{query}", content="y\n1\n2\n", headers=CSV)
        assert words in refusal(reply, 422)


def test_rows_of_the_wrong_width(server):
    for values in [[1, 2], [3]], [[1, 2, 3]], [1, 2], [1, [2, 3]]:
        reply = server.post("/v1/run", json={"model": "rul", "series": [{"values": values}]})
        assert "a row of 2 values" in refusal(reply, 422)


def test_a_model_is_a_name_and_never_a_path(server, models, tmp_path):
    models["next"].save(path := tmp_path / "other.safetensors")
    for name in str(path), str(path.with_suffix("")), "./next", "next.safetensors":
        assert "'general'" in refusal(server.post("/v1/forecast", json=GOOD | {"model": name}), 404)


def test_unknown_routes_and_methods(server):
    assert "/docs" in refusal(server.get("/v1/nothing"), 404)
    assert "/docs" in refusal(server.get("/v1/forecast"), 405)
    assert "/docs" in refusal(server.get("/static/%2e%2e/app.py"), 404)


@pytest.mark.parametrize(
    ("body", "status", "limit"),
    [
        (GOOD | {"series": GOOD["series"] * 11}, 413, "10 (max_series)"),
        (_with(values=[1] * 3001), 413, "3,000 (max_length)"),
        (_with(values=[1, 2, 3], timestamps=[0, 1, 5000], freq=1), 413, "3,000 (max_length)"),
        (GOOD | {"series": [{"values": [1] * 2700}] * 3}, 413, "8,000 (max_steps)"),
        (GOOD | {"horizon": 51}, 422, "50 (max_horizon)"),
    ],
)
def test_limits_are_named(narrow, body, status, limit):
    assert limit in refusal(narrow.post("/v1/forecast", json=body), status)


def test_limits_hold_for_tables_and_replies(narrow):
    def table(series, times):
        rows = "".join(f"s{one},{time},1\n" for one in range(series) for time in times)
        return narrow.post("/v1/score?freq=1", content=f"id,ds,y\n{rows}", headers=CSV)

    assert "max_series" in refusal(table(11, range(3)), 413)
    assert "max_steps" in refusal(table(9, [0, 1, 2500]), 413)
    body = {"series": [{"values": [1] * 3000}] * 2, "level": list(range(10, 20))}
    assert "10 x max_steps" in refusal(narrow.post("/v1/score", json=body), 413)


def test_a_body_is_limited_however_it_is_sent(narrow):
    content = json.dumps(GOOD).encode() + b" " * 100_000
    replies = [
        narrow.post("/v1/forecast", content=content),
        narrow.post("/v1/forecast", content=iter([content[:60_000], content[60_000:]])),
        narrow.post(
            "/v1/forecast", content=gzip.compress(content), headers={"content-encoding": "gzip"}
        ),
    ]
    for reply in replies:
        assert "100,000 (max_body)" in refusal(reply, 413)


@pytest.mark.parametrize(("announced", "status"), [(10**12, b"413"), (100, b"408")])
def test_a_body_that_never_comes(narrow, announced, status):
    head = f"POST /v1/score HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {KEY}\r\n"
    with socket.create_connection(("127.0.0.1", narrow.port), timeout=60) as connection:
        connection.sendall(f"{head}content-length: {announced}\r\n\r\n{{".encode())
        assert connection.recv(4096).split()[1] == status


@pytest.mark.parametrize(
    "header", [None, "Bearer wrong", f"Basic {KEY}", f"Bearer {KEY}x", "Bearer"]
)
def test_every_route_with_data_needs_the_key(narrow, header):
    headers = {"authorization": header} if header else {}
    with httpx.Client(base_url=narrow.url, headers=headers, trust_env=False) as stranger:
        for route in ROUTES:
            if route.path not in OPEN_PATHS:
                reply = stranger.request(route.method, route.path, json=route.example)
                assert "Bearer" in refusal(reply, 401)
        for path in (*OPEN_PATHS, "/static/page.js"):
            assert stranger.get(path).status_code == 200
    assert len(narrow.ask("score", series=[hourly(9), hourly(9)])["series"]) == 2
