"""Many callers, huge requests and callers that leave.

Where a test needs work that lasts, it asks the slow model for minutes of it, and then hangs up.
"""

import asyncio
import json
import os
import select
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.server.support import eventually, hourly, needs_proc, refusal, wave
from tsbatch.predictors.imported.predictor import ROUND_STEPS
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.service import Service
from tsbatch.server.settings import Settings
from tsbatch.server.v1.requests import prepare_forecast

SHORT = {"model": "slow", "series": [{"values": [0.5] * 10}], "last": True}


def _busy(server, series, steps):
    return server.begin("run", **SHORT | {"series": [{"values": [0] * steps}] * series})


def _is_idle(server):
    return not any(map(server.metric, ["running_series", "waiting_series", "queued_steps"]))


@pytest.fixture(autouse=True)
def _leaves_the_server_idle(server):
    yield
    eventually(lambda: _is_idle(server), 20)


@pytest.mark.parametrize(("series", "steps"), [(10_000, 6), (4, ROUND_STEPS // 4)])
def test_a_short_request_passes_many_series_and_long_ones(server, series, steps):
    expected, before = server.ask("run", **SHORT), server.metric("steps_total", model="slow")
    with _busy(server, series, steps) as long:
        eventually(lambda: server.metric("running_series", model="slow") == 4)
        assert server.ask("run", **SHORT) == expected
        assert server.metric("steps_total", model="slow") - before < series * steps / 2
        assert not select.select([long], [], [], 0)[0]


def test_a_caller_that_leaves_frees_its_slots(server):
    left = server.metric("rejections_total", reason="disconnected")
    before = server.metric("steps_total", model="slow")
    with _busy(server, 8, 8000):
        eventually(lambda: server.metric("waiting_series", model="slow") == 4)
        assert server.metric("queued_steps", model="slow") == 64_000
    eventually(lambda: _is_idle(server))
    assert server.metric("steps_total", model="slow") - before < 32_000
    assert server.metric("rejections_total", reason="disconnected") == left + 1


def test_a_storm_of_cancellations_changes_nothing(server):
    expected = server.ask("run", **SHORT)
    for number in range(12):
        with ExitStack() as callers:
            for steps in (30, 700, 4000, 6000) * 3:
                callers.enter_context(_busy(server, 1, steps))
            time.sleep(0.005 * number)  # so that they are caught at every stage
            if number % 4 == 3:
                assert server.ask("run", **SHORT) == expected
    eventually(lambda: _is_idle(server))
    assert server.ask("run", **SHORT) == expected
    assert server.passes("/readyz")


def test_every_caller_gets_its_own_result_among_bad_requests(server):
    bodies = [
        {"series": [hourly(20 + 7 * seed, seed)], "horizon": 1 + seed % 5} for seed in range(48)
    ]
    for body in bodies[::3]:
        body["series"].append({"values": [1e308, -1e308, 0, 5e-324]})
    for body in bodies[::4]:
        body["series"].append({"values": [1], "start": "yesterday", "freq": "D"})

    def send(body):
        reply = server.post("/v1/forecast", json=body)
        return reply.status_code, reply.json()

    alone = list(map(send, bodies))
    assert [status for status, _ in alone] == [422, 200, 200, 200] * 12
    with ThreadPoolExecutor(16) as callers:
        assert list(callers.map(send, bodies * 2)) == alone * 2


def test_long_requests_fill_their_queue_and_leave_room_for_short_ones(server):
    with _busy(server, 3, 99_000):
        eventually(lambda: server.metric("queued_steps", model="slow"))
        reply = server.post("/v1/run", json=SHORT | {"series": [{"values": [0] * 6000}]})
        assert "300,000 timesteps (max_queue)" in refusal(reply, 503)
        assert reply.headers["retry-after"] == "1"
        assert server.ask("run", **SHORT)


def test_the_queue_is_bounded_in_timesteps(narrow):
    def forecast(steps):
        return narrow.post("/v1/forecast", json={"series": [hourly(steps - 1)], "horizon": 1})

    full = narrow.metric("rejections_total", reason="queue_full")
    with ThreadPoolExecutor(1) as caller:
        waiting = caller.submit(forecast, 900)
        eventually(lambda: narrow.metric("waiting_series") == 1)
        assert "1,000 timesteps (max_short_queue)" in refusal(forecast(101), 503)
        assert forecast(100).status_code == waiting.result().status_code == 200
    assert narrow.metric("rejections_total", reason="queue_full") == full + 1


def test_a_score_counts_against_the_queue_too(narrow):
    with ThreadPoolExecutor(1) as caller:
        body = {"series": [hourly(899)], "horizon": 1}
        waiting = caller.submit(narrow.post, "/v1/forecast", json=body)
        eventually(lambda: narrow.metric("waiting_series") == 1)
        reply = narrow.post("/v1/score", json={"series": [hourly(101)]})
        assert "1,000 timesteps (max_short_queue)" in refusal(reply, 503)
        reply = narrow.post("/v1/score", json={"series": [hourly(100)]})
        assert reply.status_code == waiting.result().status_code == 200


def test_a_static_batch_that_never_fills_says_so(narrow):
    error = refusal(narrow.post("/v1/score", json={"series": [hourly(9)]}), 504)
    assert "deadline of 3 seconds" in error
    assert "batch never filled" in error
    eventually(lambda: _is_idle(narrow))
    assert len(narrow.ask("score", series=[hourly(9)] * 3)["series"]) == 3


def test_a_large_request_gives_what_each_of_its_series_gives_alone(server):
    large = server.ask("forecast", series=[hourly(1000)] * 2000, horizon=24)["series"]
    assert large == server.ask("forecast", series=[hourly(1000)], horizon=24)["series"] * 2000


@pytest.mark.parametrize(("series", "is_on_loop"), [(1, True), (100, False)])
def test_only_a_small_request_is_read_computed_and_written_on_the_event_loop(series, is_on_loop):
    """A large one would keep health checks and short requests waiting."""
    body = json.dumps({"series": [hourly(1000)] * series, "horizon": 24}).encode()
    stages, called = {"read_series", "forecast_panel", "_forecasts"}, set()

    async def answer(service):
        await service.warm_up()
        sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))  # of this thread alone
        try:
            return await service.answer(prepare_forecast, Message(body), RequestContext())
        finally:
            sys.setprofile(None)

    with Service(Settings(engine={"device": "cpu"})) as service:
        reply = asyncio.run(answer(service))
    assert len(json.loads(bytes(reply.body))["series"]) == series
    assert stages & called == (stages if is_on_loop else set())


@needs_proc
@pytest.mark.parametrize(
    "body",
    [
        {"series": [{"values": wave(20_000)}], "horizon": 1},
        {"series": [{"values": [1, 2, 3, 4]}], "horizon": 9000},
    ],
    ids=["reading", "writing"],
)
def test_nothing_waits_for_a_large_body_or_reply(server, body):
    helpers = server.children()
    with ThreadPoolExecutor(1) as caller, ExitStack() as frozen:
        for helper in helpers:
            os.kill(helper, signal.SIGSTOP)
            frozen.callback(os.kill, helper, signal.SIGCONT)
        large = caller.submit(server.ask, "forecast", **body)
        for _ in range(10):
            assert server.passes("/healthz")
            assert server.ask("score", series=[hourly(20)])
            time.sleep(0.05)
        assert not large.done()
    assert len(large.result()["series"][0]["forecast"]) == body["horizon"]


def test_metrics_follow_a_request(server):
    names = "steps_total", "queue_time_seconds_count"
    answered = {"route": "/v1/forecast", "status": "200"}
    before = [server.metric(name, model="general") for name in names]
    count = server.metric("request_latency_seconds_count", **answered)
    server.ask("forecast", series=[hourly(30), hourly(50)], horizon=10)
    assert [server.metric(name, model="general") for name in names] == [
        before[0] + 100,
        before[1] + 1,
    ]
    assert server.metric("request_latency_seconds_count", **answered) == count + 1
    assert 0 < server.metric("slot_occupancy", model="general") <= 1


def test_slots_are_traced_while_someone_looks(server):
    start = server.get("/v1/slots?model=next").json()["ticks"]
    lengths = [1, 1, 1, 31, 5, 3, 7, 5, 7]
    server.ask("run", model="next", series=[{"values": [0] * length} for length in lengths])
    state = server.get(f"/v1/slots?model=next&after={start}").json()
    ends = {job: tick + steps - start for job, _, tick, steps in state["segments"]}
    assert [ends[job] for job in sorted(ends)] == [1, 1, 1, 31, 6, 4, 8, 9, 13]
