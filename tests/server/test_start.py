"""From the command to the first reply."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.server.support import (
    CSV,
    ROOT,
    SERVE,
    Server,
    eventually,
    free_port,
    hourly,
    needs_proc,
    refusal,
    running,
    serving,
)
from tsbatch.backends.cpu.host import INTEGER_BITS
from tsbatch.server.runtime import helper
from tsbatch.server.settings import Settings

UVICORN = "-m uvicorn api.asgi:app --http tsbatch.server.http.connection:Connection --port {}"
COMMANDS = [f"-m {' '.join(SERVE)} --port {{}}", "api/asgi.py 127.0.0.1 {}", UVICORN]
FORKING = """
import os, signal, sys, threading
from api.asgi import app
from tsbatch.server.launcher import listen, run

assert threading.active_count() == 1 and not os.path.exists(os.environ["TSBATCH_STATE"])
if child := os.fork():
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
run(app, listen("127.0.0.1", int(sys.argv[1])))
"""


@contextmanager
def _started(*arguments, **variables):
    port = free_port()
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TSBATCH_DEVICE": "cpu"} | variables
    command = [sys.executable, *(argument.format(port) for argument in arguments)]
    options = {"cwd": ROOT, "env": environment, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process, Server(port, process) as server:
        try:
            yield server
        finally:
            process.terminate()


@pytest.mark.parametrize("command", COMMANDS, ids=["serve", "asgi.py", "uvicorn"])
def test_the_port_answers_and_a_signal_is_obeyed_while_it_compiles(command, tmp_path):
    with _started(*command.split(), NUMBA_CACHE_DIR=str(tmp_path)) as server:
        eventually(lambda: server.passes("/healthz"))
        assert not list(tmp_path.rglob("*run_shard*"))
        assert "warming up" in refusal(server.get("/readyz"), 503)
        assert server.passes("/metrics")
        server.process.terminate()
        assert "Traceback" not in server.process.communicate(timeout=120)[1]
        assert not list(tmp_path.rglob("*run_shard*"))


@pytest.mark.parametrize(
    ("command", "variables", "words"),
    [
        (f"{COMMANDS[0]} --mode fast", {}, "error: There is no mode"),
        (f"{COMMANDS[0]} --model README.md", {}, "README.md"),
        (f"{COMMANDS[0]} --state README.md/state.db", {}, "error: Cannot use"),
        (COMMANDS[1], {"TSBATCH_BACKEND": "abacus"}, "no backend 'abacus'"),
        (UVICORN, {"TSBATCH_SLOTS": "-1"}, "slots must be"),
    ],
    ids=["mode", "model", "state", "backend", "slots"],
)
def test_bad_settings_stop_the_start(command, variables, words, tmp_path):
    with _started(*command.split(), NUMBA_CACHE_DIR=str(tmp_path), **variables) as server:
        assert words in server.process.communicate(timeout=120)[1]
        assert server.process.returncode > 0


@needs_proc
def test_a_server_may_fork_after_the_import(tmp_path):
    state = tmp_path / "state.db"
    with _started("-c", FORKING, "{}", TSBATCH_STATE=str(state)) as server:
        eventually(lambda: server.passes("/readyz"))
        server.ask("streams/score", series=[hourly(9)])
        server.process.terminate()
        assert server.process.wait(60) == 0
    with running(Settings(engine={"device": "cpu"}, state=state)) as (_, later):
        assert later.get("/v1/streams/s0").json()["points"] == 9


@pytest.mark.parametrize(
    ("start", "words", "printed"),
    [
        ("import no_such_module", "status 1", "No module named 'no_such_module'"),
        ("import os; os.kill(os.getpid(), 15)", f"signal {signal.SIGTERM:d}", ""),
        (None, "No such file", ""),
    ],
)
def test_a_helper_that_cannot_start_says_why(start, words, printed, monkeypatch, capfd, caplog):
    if start:
        monkeypatch.setattr(helper, "_START", start)
    else:
        monkeypatch.setattr(sys, "executable", str(ROOT / "no-such-python"))
    with running(Settings(engine={"device": "cpu"})) as (_, server):
        error = refusal(server.post("/v1/score", content="y\n1\n2\n", headers=CSV), 503)
        eventually(lambda: not server.passes("/healthz"))
        for text in error, refusal(server.get("/healthz"), 503), caplog.text:
            assert "could not start" in text
            assert words in text
            assert "memory" not in text
    assert printed in capfd.readouterr().err


@pytest.mark.skipif(16 not in INTEGER_BITS, reason="this processor has no int16")
def test_precision_reaches_the_engine():
    with serving(*SERVE, "--precision=int16", "--device=cpu") as server:
        assert server.get("/v1/models").json()["models"][0]["precision"] == "int16"
