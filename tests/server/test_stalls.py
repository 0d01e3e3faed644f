"""Callers that stop sending, stop reading, or leave their work behind."""

import os
import select
import signal
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from http.client import HTTPResponse
from pathlib import Path

import pytest

from tests.server.support import (
    CSV,
    SERVE,
    eventually,
    hourly,
    needs_proc,
    refusal,
    serving,
    wave,
    wire,
)
from tsbatch import Model

pytestmark = needs_proc

TABLE = "ds,y\n" + "".join(f"{step},{step % 7}\n" for step in range(30))
HEALTH = b"GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n"
BULKY = {"series": [hourly(9)], "horizon": 4000}


def _connect(server):
    """With a small window, so that unread replies soon stay in the service."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(60)
    connection.connect(("127.0.0.1", server.port))
    return connection


def _is_open(server, connection):
    """Whether the service still has its end, which a caller cannot tell without reading."""
    ports = f":{server.port:04X}", f":{connection.getsockname()[1]:04X}"
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any((row[1][-5:], row[2][-5:]) == ports and row[3] == "01" for row in rows)


def _settled(read):
    """A figure, once it has stopped changing."""
    earlier = None
    while (now := read()) != earlier:
        earlier = now
        time.sleep(0.5)
    return now


def _post_table(server):
    return server.post("/v1/score", content=TABLE, headers=CSV)


def test_callers_that_never_read_hold_no_room_in_the_queue(server):
    with ExitStack() as callers:
        for _ in range(3):
            callers.enter_context(_connect(server)).sendall(wire("forecast", **BULKY) * 40)
        answered = server.metric("request_latency_seconds_count", route="/v1/forecast")
        _settled(lambda: server.metric("request_latency_seconds_count", route="/v1/forecast"))
        assert server.metric("queued_steps") == 0
        now = server.metric("request_latency_seconds_count", route="/v1/forecast")
        assert now - answered < 100, "the replies should not all fit in the kernel"


@pytest.mark.parametrize(
    "requests",
    [
        wire("forecast", **BULKY) * 40,
        wire("forecast", series=[hourly(9)] * 8, horizon=10_000),
        b"GET /openapi.json HTTP/1.1\r\nhost: x\r\n\r\n" * 400,
    ],
    ids=["short", "large", "outside the endpoints"],
)
def test_a_caller_that_never_reads_is_dropped(impatient, requests):
    with _connect(impatient) as caller:
        caller.sendall(requests)
        assert _is_open(impatient, caller)
        eventually(lambda: not _is_open(impatient, caller), 30)
    assert impatient.ask("forecast", **BULKY)


def test_unread_replies_are_limited_and_make_way_for_others():
    signed = hourly(9) | {"values": [-1.5, *wave(8)]}  # bounds that are cut off at 0 would be short
    large = {"series": [signed] * 8, "horizon": 10_000}
    with serving(*SERVE, "--max-reply=15000000", "--deadline=250") as own, ExitStack() as callers:
        for _ in range(2):
            caller = callers.enter_context(_connect(own))
            caller.sendall(wire("forecast", **large))
            assert caller.recv(12) == b"HTTP/1.1 200"
        assert "max_reply" in refusal(own.post("/v1/forecast", json=large), 503)
        assert own.ask("score", series=[hourly(9)])
        eventually(lambda: own.post("/v1/forecast", json=large).is_success, 30)


def test_unfinished_requests_are_closed_and_idle_connections_kept(impatient):
    refused = b"POST /v1/score HTTP/1.1\r\nhost: x\r\ncontent-length: 999999999999\r\n\r\n"
    starts = b"", b"GET / HTTP/1.1\r\nhost", b"GET / HTTP/1.1\r\nx: ", HEALTH + b"GET /", refused
    with ExitStack() as stack:
        idle, *callers = (stack.enter_context(_connect(impatient)) for _ in range(6))
        idle.sendall(HEALTH)
        for caller, start in zip(callers, starts, strict=True):
            caller.sendall(start)

        def trickle():
            for caller in callers[2:]:
                with suppress(OSError):
                    caller.send(b"a")
            return not any(_is_open(impatient, caller) for caller in callers)

        eventually(trickle, 30)
        assert _is_open(impatient, idle)


def test_headers_are_limited(server):
    with _connect(server) as caller:
        caller.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"a" * 140_000)
        assert b"131,072 bytes" in caller.recv(4096)


def test_a_long_pipeline_is_answered_in_order(server):
    paths = [b"/healthz", b"/v2/health/live"] * 1000
    with server.begin("score", series=[hourly(9)]) as caller, caller.makefile("rb") as replies:
        caller.sendall(b"".join(HEALTH.replace(b"/healthz", path) for path in paths))
        caller.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        bodies = [reply.split(b"\r\n\r\n")[1] for reply in replies.read().split(b"HTTP/1.1")[2:-1]]
    assert bodies == [b'{"status":"ok"}', b'{"live":true}'] * 1000


def test_a_pipeline_is_read_no_faster_than_it_is_answered(server):
    slow = wire("run", model="slow", series=[{"values": [0] * 20}], last=True)
    with _connect(server) as caller:
        caller.settimeout(2)
        with pytest.raises(TimeoutError):
            caller.sendall(slow * (16_000_000 // len(slow)))


def test_work_stops_when_a_caller_leaves_its_pipeline(server):
    left = server.metric("rejections_total", reason="disconnected")
    with server.begin("run", model="slow", series=[{"values": [0] * 200_000}]) as caller:
        caller.sendall(HEALTH)
        eventually(lambda: server.metric("running_series", model="slow"))
    eventually(lambda: server.metric("rejections_total", reason="disconnected") > left, 10)


def test_a_queue_that_is_full_and_not_moving_is_not_ready():
    with serving(*SERVE, "--mode=static", "--max-short-queue=100") as own:
        with own.begin("score", series=[hourly(100)]):
            eventually(lambda: own.metric("queued_steps"))
            refusal(own.post("/v1/score", json={"series": [hourly(9)]}), 503)
            eventually(lambda: not own.passes("/readyz"), 30)
            assert "queue is full" in refusal(own.get("/readyz"), 503)
            assert own.passes("/healthz")
        eventually(lambda: own.passes("/readyz"), 30)


@pytest.mark.parametrize("leaves", [True, False], ids=["disconnect", "deadline"])
def test_a_helper_is_ended_with_its_request(impatient, leaves):
    """A frozen helper stands for any work that takes too long."""
    eventually(lambda: _post_table(impatient).is_success)
    frozen = {*impatient.children()}
    with ExitStack() as stack:
        for helper in frozen:
            stack.callback(_signal, helper, signal.SIGCONT)
            os.kill(helper, signal.SIGSTOP)
        with impatient.begin("score", series=[hourly(20_000)]) as caller:
            assert not select.select([caller], [], [], 0.5)[0]
            if not leaves:
                with HTTPResponse(caller) as reply:
                    reply.begin()
                    assert reply.status == 504
        eventually(lambda: frozen - {*impatient.children()}, 30)
    eventually(lambda: _post_table(impatient).is_success, 60)


def _signal(process, number):
    with suppress(ProcessLookupError):
        os.kill(process, number)


def test_tables_pass_one_that_takes_long():
    with serving(*SERVE) as own:
        (helper,) = own.children()
        os.kill(helper, signal.SIGSTOP)
        try:
            with own.begin("score", series=[hourly(20_000)]) as long:
                assert not select.select([long], [], [], 0.5)[0]
                assert _post_table(own).is_success
                assert not select.select([long], [], [], 0)[0]
        finally:
            _signal(helper, signal.SIGCONT)


def test_a_call_on_streams_stops_within_its_round(models, tmp_path):
    spec = replace(models["next"]._spec, window=50)
    Model(models["slow"]._network, spec).save(tmp_path / "slow.safetensors")
    with serving(*SERVE, "--model", tmp_path) as own:
        before = own.metric("steps_total")
        with own.begin("streams/score", series=[hourly(4000)]):
            eventually(lambda: own.metric("running_series"))
        assert own.get("/v1/streams").json()["streams"] == []
        assert own.metric("steps_total") - before < 4000 * 50 / 2
