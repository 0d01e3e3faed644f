"""Streams under traffic from many callers."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tsbatch
from tests.server.support import SERVE, assert_same, frame_of, hourly, refusal, running, serving
from tests.server.test_streams import _piece
from tsbatch import InputError
from tsbatch.server.http.messages import Message
from tsbatch.server.runtime.context import RequestContext
from tsbatch.server.runtime.service import Service
from tsbatch.server.runtime.turns import Turns
from tsbatch.server.settings import Settings
from tsbatch.server.v1 import stream_routes
from tsbatch.streams import append
from tsbatch.streams.stores.sqlite import SqliteStore


async def send(service, *series):
    context = RequestContext()
    try:
        message = Message(json.dumps({"series": series}).encode())
        return json.loads(bytes((await stream_routes.append(service, message, context)).body))
    except InputError as error:
        return str(error)
    finally:
        context.release()


def in_a_service(play):
    async def warm_and_play():
        await service.warm_up()
        return await play(service)

    with Service(Settings(engine={"device": "cpu"})) as service:
        return asyncio.run(warm_and_play())


def test_callers_share_a_commit_and_each_gets_its_own_scores_and_warnings(monkeypatch):
    all_series, writes, write = [hourly(41, n) for n in range(20)], [], SqliteStore.write

    async def play(service):
        await send(service, *(_piece(one, 0, 40) for one in all_series))
        monkeypatch.setattr(
            SqliteStore, "write", lambda own, new: (writes.append(len(new)), write(own, new))
        )
        pieces = [_piece(one, 40 - (at == 3), 41) for at, one in enumerate(all_series)]
        return await asyncio.gather(*(send(service, piece) for piece in pieces))

    replies = in_a_service(play)
    assert writes == [20]
    assert [at for at, reply in enumerate(replies) if "warnings" in reply] == [3]
    for at, (one, reply) in enumerate(zip(all_series, replies, strict=True)):
        assert_same(reply["series"][0], tsbatch.score(frame_of(one))[40 - (at == 3) :])


def test_one_callers_error_is_not_the_others():
    async def play(service):
        await send(service, hourly(5, 0))
        clash = {"id": "s0", "values": [1], "start": 7, "freq": 1}
        return await asyncio.gather(send(service, hourly(5, 1)), send(service, clash))

    fine, error = in_a_service(play)
    assert fine["series"][0]["summary"]["points"] == 5
    assert "are whole numbers" in error


def test_a_small_request_does_not_overtake_a_large_one():
    series = hourly(20_002)

    async def play(service):
        cuts = (0, 20_000), (20_000, 20_001), (20_001, 20_002)
        return await asyncio.gather(*(send(service, _piece(series, *cut)) for cut in cuts))

    replies = in_a_service(play)
    assert not any("warnings" in reply for reply in replies)
    assert_same(replies[2]["series"][0], tsbatch.score(frame_of(series))[-1:])


def test_only_a_point_that_leaves_a_gap_waits_for_a_large_body_to_be_read():
    all_series = [hourly(20_001, n) for n in range(3)]

    async def play(service):
        async def accept(loaded, prepare, message, context):
            if len(message.body) > 100_000:
                await go_on.wait()
            return await usual(loaded, prepare, message, context)

        await send(service, *(_piece(one, 0, 40) for one in all_series))
        go_on, usual, service.accept = asyncio.Event(), service.accept, accept
        cuts = (0, 40, 20_000), (1, 40, 41), (0, 20_000, 20_001), (2, 40, 41)
        tasks = [
            asyncio.create_task(send(service, _piece(all_series[n], *cut))) for n, *cut in cuts
        ]
        await asyncio.wait(tasks[1::2], timeout=100)
        were_done = [task.done() for task in tasks]
        go_on.set()
        return were_done, await asyncio.gather(*tasks)

    were_done, replies = in_a_service(play)
    assert were_done == [False, True, False, True]
    assert_same(replies[2]["series"][0], tsbatch.score(frame_of(all_series[0]))[-1:])


def test_a_point_after_a_long_gap_is_applied_once():
    async def play(service):
        await send(service, {"id": "a", "values": [1, 2, 3], "start": 0, "freq": 1, "season": 1})
        far = {"id": "a", "values": [1, 2], "start": 50_000, "freq": 1}
        await asyncio.gather(send(service, far), send(service, hourly(5)))
        return service.metrics.registry.get_sample_value(
            "tsbatch_stream_points_total", {"model": "bundled", "outcome": "new"}
        )

    assert in_a_service(play) == 10


def test_a_request_that_leaves_before_its_turn_lets_nobody_overtake():
    async def request(name, seconds):
        with turns.arrive() as turn:
            await turn.wait(["stream"])
            await asyncio.sleep(seconds)
            done.append(name)

    async def play():
        tasks = [
            asyncio.create_task(request(*each)) for each in zip("abc", (0.05, 0, 0), strict=True)
        ]
        await asyncio.sleep(0.01)
        tasks[1].cancel()
        await asyncio.wait(tasks)

    turns, done = Turns(), []
    asyncio.run(play())
    assert (done, turns.last) == (["a", "c"], {})


def test_a_backfill_does_not_hold_up_other_streams(monkeypatch, tmp_path):
    def held_up(*arguments):
        if len(arguments[3].words) > 5000:
            began.set()
            assert go_on.wait(100)
        return run_log(*arguments)

    began, go_on, run_log = threading.Event(), threading.Event(), append.run_log
    monkeypatch.setattr(append, "run_log", held_up)
    with (
        running(Settings(state=tmp_path / "state.db")) as (_, server),
        ThreadPoolExecutor() as pool,
    ):
        backfill = pool.submit(server.ask, "streams/score", series=[hourly(6000)])
        try:
            assert began.wait(200)
            server.ask("streams/score", series=[hourly(30, 1)])
            assert [one["id"] for one in server.get("/v1/streams").json()["streams"]] == ["s1"]
        finally:
            go_on.set()
        assert backfill.result()["series"][0]["summary"]["points"] == 6000


@pytest.fixture(scope="module")
def own(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in "general", "next":
        models[name].save(folder / f"{name}.safetensors")
    with serving(*SERVE, "--model", folder, "--lateness=3", "--stream-ttl=30d") as server:
        yield server


def test_each_model_has_its_own_streams(own, models):
    series = hourly(60) | {"id": "shadowed"}
    for name, stop in ("general", 60), ("next", 50):
        own.ask("streams/score", model=name, series=[_piece(series, 0, stop)])
        (ahead,) = own.ask("streams/forecast", model=name, ids=["shadowed"], horizon=2)["series"]
        assert_same(ahead, tsbatch.forecast(frame_of(series)[:stop], 2, model=models[name]))
    assert own.get("/v1/streams/shadowed?model=next").json()["points"] == 50
    assert own.delete("/v1/streams/shadowed?model=next").status_code == 200
    assert own.get("/v1/streams/shadowed").json()["points"] == 60


def test_late_points_are_applied_counted_and_read_back(own):
    def counts():
        outcomes = "new", "late", "resent", "skipped"
        points = [own.metric("stream_points_total", outcome=each) for each in outcomes]
        return [*points, own.metric("stream_alarms_total"), own.metric("streams")]

    series, before = hourly(200) | {"id": "late"}, counts()
    series["values"][198] += 50
    for start, stop in (0, 198), (199, 200), (197, 199):
        own.ask("streams/score", series=[_piece(series, start, stop)])
    own.ask("streams/score", series=[_piece(series, 100, 101) | {"values": [0]}])
    assert [new - old for new, old in zip(counts(), before, strict=True)] == [199, 1, 1, 1, 1, 1]
    (entry,) = own.get("/v1/scores?id=late&level=90").json()["series"]
    whole = tsbatch.score(frame_of(series), 90)[-32:]
    assert_same(entry, whole)
    assert (entry["values"], entry["incident"][-2]) == (whole.y.tolist(), 1)


def test_a_page_is_whole_while_streams_come_and_go(own):
    def churn():
        for _ in range(60):
            own.ask("streams/score", series=[hourly(3) | {"id": "churn"}])
            own.delete("/v1/streams/churn")

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        for route in ["streams", "incidents", "scores"] * 60:
            assert own.get(f"/v1/{route}?prefix=ch").status_code == 200
        churning.result()


def test_streams_are_listed_and_deleted_by_prefix(own):
    own.ask("streams/score", series=[hourly(5) | {"id": name} for name in ("eu/a", "eu/b", "eux")])
    first = own.get("/v1/streams?prefix=eu/&limit=1").json()
    second = own.get("/v1/streams", params={"prefix": "eu/", "after": first["next"]}).json()
    assert [one["id"] for one in first["streams"] + second["streams"]] == ["eu/a", "eu/b"]
    assert "prefix" in refusal(own.delete("/v1/streams"), 422)
    assert own.delete("/v1/streams?prefix=eu/").json() == {"deleted": 2}
    assert [one["id"] for one in own.get("/v1/scores?prefix=eu").json()["series"]] == ["eux"]
