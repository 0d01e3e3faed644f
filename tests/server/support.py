"""Real servers on loopback, and requests for them."""

import io
import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from pyarrow import csv

from tsbatch.server.app import Application

ROOT = Path(__file__).parents[2]
KEY = "open sesame"
CSV = {"content-type": "text/csv"}
SERVE = "tsbatch", "serve", "--device=cpu"
needs_proc = pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="reads /proc")


def eventually(condition, seconds=240):
    """The condition's first true value."""
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.02)
    return value


class Server(httpx.Client):
    def __init__(self, port, process=None, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        self.port, self.process, self.url = port, process, f"http://127.0.0.1:{port}"
        super().__init__(base_url=self.url, headers=headers, timeout=200, trust_env=False)

    def passes(self, path):
        assert self.process is None or self.process.poll() is None, "the server has exited"
        with suppress(httpx.TransportError):
            return self.get(path).status_code == 200

    def ask(self, route, **body):
        reply = self.post(f"/v1/{route}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"tsbatch_{name}" and labels.items() <= sample.labels.items()
        )

    def begin(self, route, **body):
        """Send a request, and return the socket on which its reply will come."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=200)
        connection.sendall(wire(route, **body))
        return connection

    def children(self):
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(child) for children in lists for child in children.read_text().split()]


def wire(route, **body):
    """The bytes of a JSON request."""
    content = json.dumps(body).encode()
    head = f"POST /v1/{route} HTTP/1.1\r\nhost: x\r\ncontent-length: {len(content)}\r\n"
    return f"{head}\r\n".encode() + content


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def serving(*command, until="/readyz", **variables):
    """`python -m COMMAND --port PORT`, with TSBATCH_* variables."""
    environment = {name: value for name, value in os.environ.items() if "TSBATCH_" not in name}
    environment |= {f"TSBATCH_{name.upper()}": str(value) for name, value in variables.items()}
    port = free_port()
    arguments = [sys.executable, "-m", *map(str, command), f"--port={port}"]
    with subprocess.Popen(arguments, cwd=ROOT, env=environment) as process:
        try:
            with Server(port, process, variables.get("api_key")) as server:
                eventually(lambda: server.passes(until))
                yield server
        finally:
            process.kill()


@contextmanager
def running(settings):
    """The application on a thread of this process, so that a test can reach into it."""
    app, listener = Application(settings), socket.create_server(("127.0.0.1", 0))
    runner = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with ThreadPoolExecutor(1) as thread, Server(listener.getsockname()[1]) as server:
        thread.submit(runner.run, [listener])
        try:
            yield app, server
        finally:
            runner.should_exit = True


def read_csv(content):
    """With every digit of each number, and with times as text."""
    texts = dict.fromkeys(["unique_id", "ds", "quarter", "max_score_at"], "string")
    options = csv.ParseOptions(newlines_in_values=True), csv.ConvertOptions(column_types=texts)
    return csv.read_csv(io.BytesIO(content), None, *options).to_pandas()


def refusal(reply, status):
    assert reply.status_code == status, reply.text
    assert reply.json().keys() == {"error"}
    return reply.json()["error"]


def wave(steps, seed=0):
    noise = np.random.default_rng(seed).normal(0, 1, steps)
    return (50 + 10 * np.sin(np.arange(steps) * np.pi / 12) + noise).round(3).tolist()


def hourly(steps, seed=0):
    return {"id": f"s{seed}", "values": wave(steps, seed), "start": "2026-01-01", "freq": "h"}


def frame_of(series):
    """One JSON series as the library takes it."""
    frame = pd.DataFrame({"unique_id": series["id"], "y": np.array(series["values"], float)})
    if "start" in series:
        frame["ds"] = pd.date_range(series["start"], periods=len(frame), freq=series["freq"])
    elif "timestamps" in series:
        times = series["timestamps"]
        frame["ds"] = times if isinstance(times[0], int) else pd.to_datetime(times)
    for name, values in series.get("covariates", {}).items():
        frame[name] = values[: len(frame)]
    return frame


def assert_same(entry, frame):
    """A reply's series has exactly the numbers of the library's frame."""
    centre = "forecast" if "forecast" in entry else "expected"
    columns = {
        name: entry[name] for name in (centre, "mean", "anomaly_score", "anomaly") if name in entry
    }
    for side in "lo", "hi":
        columns |= {f"{centre}-{side}-{level}": bound for level, bound in entry[side].items()}
    assert set(frame.columns[2:]) - {"y"} == columns.keys()
    for name, values in columns.items():
        np.testing.assert_array_equal(np.array(values, float), frame[name].to_numpy(float), name)
    if "timestamps" in entry:
        times = frame.iloc[:, 1].tolist()
        assert [type(times[0])(time) for time in entry["timestamps"]] == times
