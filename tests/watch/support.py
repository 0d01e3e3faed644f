"""Prometheus, things for it to scrape, and `tsbatch watch`, all on loopback."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.server.support import ROOT, Server, eventually, free_port

RULES = ROOT / "api" / "alerts.yml"


def promtool(*arguments):
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("prometheus and promtool are not installed")
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def noise(steps, seed=0):
    return np.random.default_rng(seed).normal(100, 1, steps)


def selector(name, **labels):
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in labels.items())
    return f"{name}{{{','.join(pairs)}}}"


class RealPrometheus(Server):
    """`history` has each series' samples by time, as in {'up{job="a"}': {1700000000: 1.0}}."""

    def __init__(self, folder, history, *flags, config=None):
        super().__init__(free_port())
        lines = [f"{one} {y} {time}\n" for one in history for time, y in history[one].items()]
        (folder / "history").write_text("".join([*lines, "# EOF\n"]))
        promtool("tsdb", "create-blocks-from", "openmetrics", folder / "history", folder / "data")
        (folder / "config.yml").write_text(json.dumps(config or {}))
        self._command = [
            "prometheus",
            f"--config.file={folder / 'config.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--log.level=error",
            *flags,
        ]

    def start(self):
        self.process = subprocess.Popen(self._command)
        eventually(lambda: self.passes("/-/ready"))

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def query(self, text):
        return self.get("/api/v1/query", params={"query": text}).json()["data"]["result"]

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)


@contextmanager
def answering(answer):
    """An HTTP server whose `answer(request)` gives a status and a text. Yields host:port."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            status, text = answer(self)
            self.send_response(status)
            self.send_header("content-type", "text/plain; version=0.0.4")
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def watch_command(url, query, port, *flags):
    given = f"--prometheus={url}", f"--query={query}", f"--port={port}", *flags
    return [sys.executable, "-m", "tsbatch", "watch", "--step=1s", "--delay=1s", *given]


@contextmanager
def watching(url, query, *flags, port=None, log=None, token=""):
    port, variables = port or free_port(), os.environ | {"TSBATCH_PROMETHEUS_TOKEN": token}
    command = watch_command(url, query, port, *flags)
    with subprocess.Popen(command, cwd=ROOT, env=variables, stderr=log) as process:
        try:
            with Server(port, process) as server:
                eventually(lambda: server.passes("/metrics"))
                yield server
        finally:
            process.kill()


def samples(text, name):
    found = (one for family in text_string_to_metric_families(text) for one in family.samples)
    return [(one.labels, one.value) for one in found if one.name == f"tsbatch_{name}"]
