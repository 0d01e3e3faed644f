"""A load generator for the HTTP benchmarks, and the servers that it is aimed at.

Requests are encoded beforehand and replies are only counted, so it leaves the cores to the server.
"""

import json
import math
import os
import random
import resource
import select
import selectors
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Self

import numpy as np

HORIZON = 24
NO_ANSWER = 0
TSBATCH = "tsbatch", "serve", "--device", "cpu"
_PATIENCE = 90.0
_BURST = 64


def forecast_requests(count: int = 2000) -> list[bytes]:
    """One hourly series each, of log-normal length with a median of 150."""
    rng = np.random.default_rng(0)
    requests = []
    for at, length in enumerate(np.clip(rng.lognormal(np.log(150), 1, count), 8, 4000).astype(int)):
        values = 50 + 10 * np.sin(np.arange(length) * np.pi / 12) + rng.normal(0, 2, length)
        series = {"id": f"s{at}", "values": values.round(3).tolist()}
        series |= {"start": "2026-01-01T00:00:00", "freq": "h"}
        body = json.dumps({"series": [series], "horizon": HORIZON, "level": [80]})
        head = "POST /v1/forecast HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        requests.append(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return requests


@dataclass(frozen=True)
class Server:
    port: int
    process: int

    def signal(self, number: int) -> None:
        """To all of its processes."""
        os.killpg(self.process, number)

    def memory(self) -> int:
        """Resident bytes of its main process. Linux only."""
        pages = Path(f"/proc/{self.process}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def running(*module: str) -> Iterator[Server]:
    """`python -m MODULE --port PORT`, once its /readyz passes."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):  # both ends need a file for each request in flight
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *module, "--port", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, start_new_session=True, **quiet)
    try:
        for _ in range(1500):
            if process.poll() is not None:
                raise RuntimeError(f"This failed to start: {' '.join(command)}")
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz"):
                break
            time.sleep(0.2)
        yield Server(port, process.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@dataclass
class LoadResult:
    seconds: float
    statuses: Counter[int] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)
    """Seconds taken by each request that was answered with 200."""
    lag: float = 0.0
    """The furthest that the generator fell behind its schedule."""

    def note(self, status: int, began: float) -> None:
        self.statuses[status] += 1
        if status == 200:
            self.latencies.append(time.perf_counter() - began)

    @property
    def rate(self) -> float:
        return self.statuses[200] / self.seconds

    def milliseconds(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile)) * 1000


class Client:
    """Keep-alive connections to one server, with as many opened as there are requests in flight."""

    def __init__(self, server: Server, requests: list[bytes]) -> None:
        self._port, self._supply = server.port, cycle(requests)
        self._selector = selectors.DefaultSelector()
        self._idle: list[socket.socket] = []
        self._busy: dict[socket.socket, tuple[LoadResult, float, bytearray]] = {}
        self._chance = random.Random(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in (*self._idle, *self._busy):
            connection.close()
        self._selector.close()

    def closed_loop(self, connections: int, seconds: float, most: float = math.inf) -> LoadResult:
        """Each connection sends its next request when it has the reply to its last."""
        result, began, left = LoadResult(seconds), time.perf_counter(), most
        while ((now := time.perf_counter()) < began + seconds and left) or self._busy:
            if now > began + seconds + _PATIENCE:
                raise RuntimeError("Some requests got no reply.")
            while now < began + seconds and left and len(self._busy) < connections:
                self._send(result, time.perf_counter())
                left -= 1
            self._collect(1.0)
        result.seconds = time.perf_counter() - began
        if set(result.statuses) != {200}:
            raise RuntimeError(f"Some requests failed: {dict(result.statuses)}")
        return result

    def in_order(self, callers: list[list[bytes]]) -> None:
        """Each caller sends its next request when it has the reply to its last."""
        results = [LoadResult(0) for _ in callers]
        sent, end = [0] * len(callers), time.perf_counter() + _PATIENCE
        while sum(sent) < sum(map(len, callers)) or self._busy:
            if time.perf_counter() > end:
                raise RuntimeError("Some requests got no reply.")
            for at, own in enumerate(callers):
                if len(results[at].latencies) == sent[at] < len(own):
                    self._supply, sent[at] = iter(own[sent[at] :]), sent[at] + 1
                    self._send(results[at], time.perf_counter())
            self._collect(1.0)

    def open_loop(self, rate: float, seconds: float) -> LoadResult:
        """Poisson arrivals that wait for nothing, each timed from the moment when it was due.

        They go on, uncounted, until the last counted one has its reply, as a static batch needs.
        """
        result, uncounted, offered = LoadResult(seconds), LoadResult(seconds), 0
        due = time.perf_counter()
        end = due + seconds
        while due < end or (result.statuses.total() < offered and due < end + _PATIENCE):
            now = time.perf_counter()
            result.lag = max(result.lag, now - due)
            for _ in range(_BURST):
                if due > now:
                    break
                self._send(result if due < end else uncounted, due)
                offered += due < end
                due += self._chance.expovariate(rate)
            self._collect(due - time.perf_counter())
        if unanswered := offered - result.statuses.total():
            result.statuses[NO_ANSWER] += unanswered
        return result

    def _send(self, result: LoadResult, began: float) -> None:
        try:
            connection = self._idle.pop() if self._idle else self._connect()
            connection.sendall(next(self._supply))
        except OSError:
            result.note(NO_ANSWER, began)
        else:
            self._busy[connection] = result, began, bytearray()

    def _connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self._port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._selector.register(connection, selectors.EVENT_READ)
        return connection

    def _collect(self, seconds: float) -> None:
        if seconds > 0:  # the selector's own timeout is rounded up to a millisecond
            select.select([self._selector], [], [], seconds)
        for key, _ in self._selector.select(0):
            self._read(key.fileobj)

    def _read(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(1 << 16)
        except OSError:
            data = b""
        if not data:
            self._selector.unregister(connection)
            connection.close()
            if connection in self._busy:
                result, began, _ = self._busy.pop(connection)
                result.note(NO_ANSWER, began)
            else:
                self._idle.remove(connection)
            return
        result, began, received = self._busy[connection]
        received += data
        head, found, body = received.partition(b"\r\n\r\n")
        if found and len(body) >= int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
            result.note(int(head[9:12]), began)
            del self._busy[connection]
            self._idle.append(connection)
