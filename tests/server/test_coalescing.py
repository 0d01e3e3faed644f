"""Short requests that arrive together."""

import asyncio
import json
import os
import signal
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.server.support import hourly, wave
from tsbatch import InputError
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.coalescer import Coalescer
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.service import Service
from tsbatch.server.settings import Settings
from tsbatch.server.v1.requests import prepare_forecast, prepare_score


def _reply_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return json.load(reply)


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX")
def test_requests_of_one_turn_get_what_each_gets_alone(server):
    kinds = [
        ("forecast", {"horizon": 3}),
        ("forecast", {"horizon": 2}),
        ("forecast", {"horizon": 3, "mean": True, "level": [50]}),
        ("forecast", {"horizon": 3, "model": "priced"}),
        ("score", {}),
        ("score", {"threshold": 0.1, "summary": True}),
    ]
    requests = []
    for seed, (route, options) in enumerate(kinds * 6):
        series = [hourly(9 * seed + 1, seed), {"values": wave(30, seed)}, {"values": []}]
        series = series[: 1 + seed % 3]
        for one in series if "model" in options else []:
            one["covariates"] = {"price": wave(len(one["values"]) + 3, seed + 1)}
        requests.append((route, {"series": series, **options}))
    alone = [server.ask(route, **body) for route, body in requests]
    started = server.metric("queue_time_seconds_count")

    with ExitStack() as stack:
        os.kill(server.process.pid, signal.SIGSTOP)
        try:
            callers = [stack.enter_context(server.begin(route, **body)) for route, body in requests]
        finally:
            os.kill(server.process.pid, signal.SIGCONT)
        assert list(map(_reply_on, callers)) == alone
    assert server.metric("queue_time_seconds_count") == started + len(requests)


@pytest.mark.parametrize(
    "odd",
    [{"values": wave(40)}, {"values": [*wave(40), -999]}, {"values": [1], "start": "soon"}],
    ids=["without an id", "with a warning", "with an error"],
)
@pytest.mark.parametrize(
    ("prepare", "options"), [(prepare_forecast, {"horizon": 2}), (prepare_score, {})]
)
def test_a_merged_request_is_told_what_it_is_told_alone(odd, prepare, options):
    series = [[hourly(40, n)] for n in range(4)] + [[hourly(30), odd]] * 2
    messages = [Message(json.dumps({"series": own, **options}).encode()) for own in series]

    async def answer(service, message):
        context = RequestContext()
        try:
            return await service.answer(prepare, message, context)
        except InputError as error:
            return str(error)
        finally:
            context.release()

    async def compare(service):
        await service.warm_up()
        together = await asyncio.gather(*(answer(service, each) for each in messages))
        assert together == [await answer(service, each) for each in messages]

    with Service(Settings(engine={"device": "cpu"})) as service:
        asyncio.run(compare(service))


@pytest.mark.parametrize(("mode", "submitted"), [("continuous", [1, 9]), ("dynamic", [1] * 10)])
def test_requests_that_wait_together_reach_the_engine_as_one(mode, submitted, monkeypatch):
    async def answer_all(service):
        await service.warm_up()
        engine, seen = service.models["bundled"].engine, []
        submit = engine.submit
        monkeypatch.setattr(
            engine,
            "submit",
            lambda jobs, flush: seen.append(len(jobs.lengths)) or submit(jobs, flush),
        )
        bodies = [json.dumps({"series": [hourly(40, n)], "horizon": 2}).encode() for n in range(10)]
        answers = (service.answer(prepare_forecast, Message(b), RequestContext()) for b in bodies)
        replies, submissions = await asyncio.gather(*answers), seen.copy()
        assert {reply.status for reply in replies} == {200}
        for body, reply in zip(bodies, replies, strict=True):
            assert reply == await service.answer(prepare_forecast, Message(body), RequestContext())
        return submissions

    with Service(Settings(engine={"device": "cpu", "mode": mode})) as service:
        assert asyncio.run(answer_all(service)) == submitted


class Stage:
    """A coalescer whose tasks answer each item with itself, once the gate is open."""

    def __init__(self):
        self.coalescer, self.gate = Coalescer(self.complete, most_steps=10), asyncio.Event()
        self.begun, self.cancelled = [], []

    async def complete(self, names):
        self.begun.append("".join(names))
        try:
            await self.gate.wait()
        except asyncio.CancelledError:
            self.cancelled.append("".join(names))
            raise
        if "!" in names:
            raise OSError("the engine has failed")
        return names

    def ask(self, name, steps=1, horizon=1):
        return asyncio.create_task(self.coalescer.result(horizon, name, steps))


async def _a_few_turns():
    for _ in range(5):
        await asyncio.sleep(0)


def test_a_group_holds_one_key_one_turn_and_few_steps():
    async def play():
        stage = Stage()
        callers = [stage.ask("a", 4), stage.ask("b", 1, 2), stage.ask("c", 6), stage.ask("d")]
        await _a_few_turns()
        callers.append(stage.ask("e"))
        stage.gate.set()
        assert await asyncio.gather(*callers) == list("abcde")
        assert stage.begun == ["ac", "b", "d", "e"]

    asyncio.run(play())


def test_a_group_ends_when_its_last_caller_leaves_and_no_sooner():
    async def play():
        stage = Stage()
        a, b, c, d = stage.ask("a"), stage.ask("b"), stage.ask("c", 9), stage.ask("d")
        await _a_few_turns()
        for caller in a, c, d:
            caller.cancel()
        await _a_few_turns()
        stage.gate.set()
        assert await b == "b"
        assert stage.cancelled == ["cd"]

    asyncio.run(play())


def test_a_group_that_waits_its_turn_takes_newcomers_unless_all_have_left():
    async def play():
        stage = Stage()
        running = [stage.ask(name, 10) for name in "abcd"]
        early = stage.ask("e")
        await _a_few_turns()
        early.cancel()
        await asyncio.sleep(0)
        running.append(stage.ask("f"))
        await _a_few_turns()
        running.append(stage.ask("g"))
        await _a_few_turns()
        assert stage.begun == list("abcd")
        stage.gate.set()
        assert await asyncio.gather(*running) == list("abcdfg")
        assert stage.begun == [*"abcd", "fg"]

    asyncio.run(play())


def test_a_failure_of_the_engine_reaches_every_caller():
    async def play():
        stage = Stage()
        stage.gate.set()
        outcomes = await asyncio.gather(stage.ask("a"), stage.ask("!"), return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [OSError, OSError]

    asyncio.run(play())
