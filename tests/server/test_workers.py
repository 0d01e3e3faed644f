"""Several workers, and several replicas."""

import asyncio
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

import tsbatch
from tests.server.support import (
    SERVE,
    Server,
    assert_same,
    eventually,
    frame_of,
    hourly,
    needs_proc,
    refusal,
    serving,
)
from tests.server.test_streams import _piece
from tsbatch.server import supervisor
from tsbatch.server.runtime.peers import Peers
from tsbatch.server.settings import Settings

pytestmark = needs_proc


def is_gone(process):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" in Path(f"/proc/{process}/status").read_text()
    return True


def test_metrics_are_merged_and_outlast_a_worker_which_is_replaced():
    def ask_alone(worker):
        (other,) = {*server.children()} - {worker}
        os.kill(other, signal.SIGSTOP)
        try:
            with Server(server.port) as client:
                client.ask("forecast", series=[hourly(30)], horizon=1)
        finally:
            os.kill(other, signal.SIGCONT)

    def answered():
        with Server(server.port) as client:
            return client.metric("request_latency_seconds_count", route="/v1/forecast")

    with serving(*SERVE, "--workers=2", "--slots=4") as server:
        assert "--state" in refusal(
            server.post("/v1/streams/score", json={"series": [hourly(5)]}), 422
        )
        first, second = server.children()
        for worker in first, second, second:
            ask_alone(worker)
        assert (answered(), server.metric("slots")) == (3, 8)
        os.kill(second, signal.SIGKILL)
        (third,) = eventually(lambda: {*server.children()} - {first, second})
        ask_alone(third)
        assert answered() == 4
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert is_gone(first)


def test_a_worker_is_replaced_after_its_model_and_while_the_database_is_down(
    postgres, models, tmp_path
):
    models["next"].save(file := tmp_path / "own.safetensors")
    options = "--workers=2", f"--model={tmp_path}", f"--state={postgres.new_database()}"
    with serving(*SERVE, *options) as server:
        postgres.crash()
        try:
            models["general"].save(file)
            assert server.post("/v2/repository/models/own/load").status_code == 200
            for worker in server.children():
                os.kill(worker, signal.SIGKILL)
            eventually(lambda: server.passes("/readyz"))
            assert server.get("/v1/models").json()["models"][0]["kind"] == "native"
            refusal(server.get("/v1/streams"), 503)
        finally:
            postgres.start()
        server.ask("streams/score", series=[hourly(5)])


def test_a_call_on_another_worker_ends_when_its_caller_leaves(tmp_path):
    async def answer(*_):
        began.set()
        try:
            await asyncio.sleep(100)
        finally:
            ended.set()

    async def play():
        async with Peers(tmp_path, 1, 2).serving(answer), asyncio.timeout(50):
            asking = asyncio.create_task(Peers(tmp_path, 0, 2).ask(1, print))
            await began.wait()
            asking.cancel()
            return await ended.wait()

    began, ended = asyncio.Event(), asyncio.Event()
    assert asyncio.run(play())


def test_workers_end_with_their_supervisor():
    with serving(*SERVE, "--workers=2", until="/healthz") as server:
        workers = server.children()
    eventually(lambda: all(map(is_gone, workers)))


def test_settings_that_only_a_worker_can_check_stop_the_service():
    command = [sys.executable, "-m", *SERVE, "--workers=2", "--port=0", "--mode=sideways"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, "sideways" in done.stderr) == (2, True)


def test_workers_are_spread_over_the_gpus(monkeypatch):
    def noting(command, env, **options):
        seen.append(env["CUDA_VISIBLE_DEVICES"])
        return subprocess.Popen(["cat"], stdout=subprocess.DEVNULL, **options)

    seen = []
    monkeypatch.setattr(supervisor, "visible_gpus", lambda: ["2", "5"])
    monkeypatch.setattr(supervisor, "Popen", noting)
    with supervisor.Supervisor(Settings(workers=3)) as own, open(os.devnull) as listener:  # noqa: PTH123
        for index in range(3):
            own._start(index, listener, False).communicate()
    assert seen == ["2", "5", "2"]


def test_kills_and_resends_change_no_result(address, request):
    """Two workers on SQLite, or two replicas on PostgreSQL, which also crashes once."""
    all_series, rng, calm = [hourly(100, n) for n in range(6)], random.Random(0), threading.Event()
    is_shared = address.startswith("postgresql")

    def deliver(series, seed):
        own, scores = random.Random(seed), []
        for step in range(100):
            for _ in range(1 + (own.random() < 0.3)):
                body = {"series": [_piece(series, max(step - own.randrange(3), 0), step + 1)]}
                reply = eventually(lambda body=body: attempt(own.choice(ports), body))
            scores.append(reply["series"][0]["anomaly_score"][-1])
            calm.wait(0.1)
        return scores

    def attempt(port, body):
        with suppress(httpx.TransportError):
            reply = client.post(f"http://127.0.0.1:{port}/v1/streams/score", json=body)
            assert reply.status_code in (200, 503), reply.text
            return reply.status_code == 200 and reply.json()

    def start():
        return stack.enter_context(
            serving(*SERVE, f"--state={address}", f"--workers={2 - is_shared}")
        )

    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        servers = [start() for _ in range(1 + is_shared)]
        ports, client = [one.port for one in servers], stack.enter_context(Server(0))
        senders = [pool.submit(deliver, one, seed) for seed, one in enumerate(all_series)]
        for round_ in range(3):
            calm.wait(rng.uniform(0.1, 0.6))
            if not is_shared:
                os.kill(victim := rng.choice(servers[0].children()), signal.SIGKILL)
                eventually(lambda victim=victim: len({*servers[0].children()} - {victim}) == 2)
                continue
            servers[at := rng.randrange(2)].process.kill()
            servers[at] = start()
            ports[at] = servers[at].port
            if round_ == 0:
                request.getfixturevalue("postgres").crash()
                request.getfixturevalue("postgres").start()
        calm.set()
        scores = [sender.result() for sender in senders]
        with Server(ports[0]) as last:
            ahead = last.ask("streams/forecast", ids=[one["id"] for one in all_series], horizon=5)
    for series, own, entry in zip(all_series, scores, ahead["series"], strict=True):
        assert_same(entry, tsbatch.forecast(frame_of(series), 5))
        assert own == tsbatch.score(frame_of(series)).anomaly_score.tolist()
