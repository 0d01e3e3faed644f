"""Starting, failing and stopping."""

import asyncio
import gc
import inspect
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path

import pytest
import uvicorn
from starlette.responses import PlainTextResponse

from tests.server.support import (
    SERVE,
    eventually,
    hourly,
    needs_proc,
    refusal,
    running,
    serving,
)
from tsbatch import InputError
from tsbatch.cli.flags import EngineFlags
from tsbatch.cli.serve import serve
from tsbatch.server.app import Application
from tsbatch.server.launcher import EagerServer, listen
from tsbatch.server.runtime import service
from tsbatch.server.runtime.model_files import read_all
from tsbatch.server.settings import Limits, Settings

BODY = {"series": [hourly(30)], "horizon": 2}


def test_readiness_follows_the_warm_up_and_health_the_engine(monkeypatch, server):
    go_on, warm_up = threading.Event(), service.warm_up_model
    monkeypatch.setattr(service, "warm_up_model", lambda model: go_on.wait(60) and warm_up(model))
    settings = Settings(engine={"device": "cpu", "mode": "dynamic"})
    with ThreadPoolExecutor(1) as threads, running(settings) as (app, own):
        try:
            early = threads.submit(own.ask, "forecast", **BODY)
            assert own.passes("/healthz")
            for path in "/readyz", "/v2/health/ready", "/v2/models/bundled/ready":
                assert "warming up" in refusal(own.get(path), 503)
            go_on.set()
            assert early.result()["series"] == server.ask("forecast", **BODY)["series"]
            eventually(lambda: own.passes("/readyz"))

            backend = app.service.models["bundled"].engine.backend
            monkeypatch.setattr(backend, "execute", lambda plan: 1 / 0)
            for _ in range(2):
                assert "has failed" in refusal(own.post("/v1/forecast", json=BODY), 503)
            for path in "/healthz", "/readyz", "/v2/health/live":
                assert "ZeroDivisionError" in refusal(own.get(path), 503)
        finally:
            go_on.set()


def test_the_application_leaves_its_process_as_it_is():
    def process_state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return gc.get_threshold(), gc.get_freeze_count(), sys.getswitchinterval(), handlers

    async def during_its_life(app):
        async with app.router.lifespan_context(app):
            await app.service.warmed_up.wait()
            await asyncio.sleep(0)
            return process_state()

    with closing(asyncio.new_event_loop()) as loop:  # asyncio.run would set a handler of its own
        before, app = process_state(), Application(Settings(engine={"device": "cpu"}))
        assert loop.run_until_complete(during_its_life(app)) == before


@needs_proc
def test_sigterm_finishes_accepted_work_even_in_a_batch_that_is_not_full(server):
    with serving(*SERVE, "--mode=static") as own, ThreadPoolExecutor(2) as callers:
        bodies = BODY, BODY | {"series": [hourly(20_000)]}
        replies = [callers.submit(own.ask, "forecast", **body) for body in bodies]
        eventually(lambda: own.metric("waiting_series") == 2)
        (helper,) = own.children()
        for process in own.process.pid, helper:  # as a service manager does
            os.kill(process, signal.SIGTERM)
        for reply, body in zip(replies, bodies, strict=True):
            assert reply.result()["series"] == server.ask("forecast", **body)["series"]
        assert own.process.wait(60) == 0
        assert not Path(f"/proc/{helper}").exists()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_just_before_uvicorn_takes_over_is_not_lost(name):
    script = f"""
import signal, uvicorn
from tsbatch.cli.app import main
run = uvicorn.Server.run
uvicorn.Server.run = lambda *given: signal.raise_signal(signal.{name}) or run(*given)
main()
"""
    command = [sys.executable, "-c", script, *SERVE[1:], "--port=0"]
    assert subprocess.run(command, timeout=60).returncode == 0


@needs_proc
def test_a_helper_that_dies_fails_one_request_and_is_replaced(server):
    body = {"series": [{"values": [1, 2, 3, 4]}], "horizon": 9000}
    expected, helpers = server.ask("forecast", **body), server.children()
    for helper in helpers:
        os.kill(helper, signal.SIGSTOP)
    with ThreadPoolExecutor(1) as caller:
        steps = server.metric("steps_total")
        reply = caller.submit(server.post, "/v1/forecast", json=body)
        eventually(lambda: server.metric("steps_total") == steps + 9004)
        assert not wait([reply], timeout=1).done
        for helper in helpers:
            os.kill(helper, signal.SIGKILL)
        assert "died" in refusal(reply.result(), 503)
    assert server.ask("forecast", **body) == expected


def test_waiting_connections_are_all_accepted_in_a_few_turns_of_the_loop_without_nagle():
    runner = EagerServer(uvicorn.Config(PlainTextResponse(), lifespan="off", log_config=None))
    connections = runner.server_state.connections

    async def count_turns(listener):
        serving, turns = asyncio.create_task(runner.serve([listener])), 0
        while len(connections) < 100 and turns < 1000:
            turns += 1
            await asyncio.sleep(0)
        accepted = [one.transport.get_extra_info("socket") for one in connections]
        flags = [one.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) for one in accepted]
        runner.should_exit = True
        await serving
        return turns, flags

    with listen("127.0.0.1", 0) as listener, ExitStack() as callers:
        for _ in range(100):
            callers.enter_context(socket.create_connection(listener.getsockname()))
        turns, flags = pytest.importorskip("uvloop").run(count_turns(listener))
    assert turns < 20
    assert len(flags) == 100
    assert all(flags)


def test_it_listens_on_loopback_by_default():
    assert inspect.signature(serve).parameters["host"].default == "127.0.0.1"


def test_every_option_is_a_variable_too():
    names = [option.name for group in (EngineFlags, Limits) for option in fields(group)]
    variables = {f"TSBATCH_{name.upper()}": "7" for name in names}
    variables |= {"TSBATCH_MODEL": f"a{os.pathsep}b", "TSBATCH_STATE": "s.db"}
    settings = Settings.from_environment(variables)
    given = settings.engine | vars(settings.limits)
    assert {name: float(value) for name, value in given.items()} == dict.fromkeys(names, 7)
    assert (settings.models, settings.state) == ((Path("a"), Path("b")), Path("s.db"))


@pytest.mark.parametrize(
    "variable", [{"TSBATCH_SLOTS": "many"}, {"TSBATCH_DEADLINE": "0"}, {"TSBATCH_API_KEY": ""}]
)
def test_bad_variables_are_named(variable):
    with pytest.raises(InputError, match=f"(?i){min(variable).removeprefix('TSBATCH_')}"):
        Settings.from_environment(variable)


def test_models_are_named_after_their_files(models, tmp_path):
    for path in "one/b", "one/a", "two/a", "empty/.hidden":
        (tmp_path / path).parent.mkdir(exist_ok=True)
        models["next"].save(tmp_path / f"{path}.safetensors")
    assert list(read_all([tmp_path / "one"])) == ["a", "b"]
    assert list(read_all([tmp_path / "one/b.safetensors", tmp_path / "one"])) == ["b", "a"]
    with pytest.raises(InputError, match="both be named 'a'"):
        read_all([tmp_path / "one", tmp_path / "two"])
    with pytest.raises(InputError, match="holds no"):
        read_all([tmp_path / "empty"])
