"""Several workers on one address: starting them, replacing those that die, and stopping them."""

import logging
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Self

from tsbatch.backends.choice import visible_gpus
from tsbatch.backends.threads import usable_cores
from tsbatch.server.runtime.model_files import read_all
from tsbatch.server.runtime.peers import Peers
from tsbatch.server.runtime.stream_store import check_state
from tsbatch.server.settings import Settings

BAD_SETTINGS = 2
"""A worker's exit status, as for the command."""
_START = "import sys; sys.path[:] = sys.argv[1:]; from tsbatch.server.worker import work; work()"
_POLL, _SHORTEST_LIFE = 0.05, 5.0  # seconds; a worker that ends sooner waits out the rest
_log = logging.getLogger("tsbatch")


class Supervisor(ExitStack):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        threads = settings.engine.get("threads") or max(usable_cores() // settings.workers, 1)
        self._settings = replace(settings, engine={**settings.engine, "threads": threads})
        is_free = settings.engine.get("device", "auto") in ("auto", "cuda")
        self._gpus = visible_gpus() if is_free else []
        self._is_stopping = False

    def __enter__(self) -> Self:
        """Reads the models once, so that every worker has the same, and checks the state."""
        settings = self._settings
        files = read_all(settings.models)
        stands_for = check_state(settings.state, [file.model for file in files.values()])
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tsbatch-")))
        (peers := Peers(self._folder, 0, settings.workers)).publish(files)
        peers.write("stands-for", stands_for)
        return self

    def run(self, listener: socket.socket) -> None:
        """Until SIGTERM or Ctrl-C, and then until every worker has answered what it accepted."""
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self._stop)
        workers = [self._start(at, listener, False) for at in range(self._settings.workers)]
        firsts, started = workers.copy(), [-_SHORTEST_LIFE] * len(workers)
        try:
            while not self._is_stopping:
                time.sleep(_POLL)
                for at, worker in enumerate(workers):
                    if worker.poll() == BAD_SETTINGS and worker is firsts[at]:
                        sys.exit(BAD_SETTINGS)
                    is_due = time.monotonic() > started[at] + _SHORTEST_LIFE
                    if worker.returncode is not None and is_due and not self._is_stopping:
                        _log.error(
                            "Worker %d ended with status %d, and is replaced.",
                            worker.pid,
                            worker.returncode,
                        )
                        _dismiss(worker)
                        workers[at], started[at] = self._start(at, listener, True), time.monotonic()
        finally:
            listener.close()
            for worker in workers:
                _dismiss(worker)
            for worker in workers:
                worker.wait()

    def _start(self, index: int, listener: socket.socket, replaces: bool) -> Popen[bytes]:
        environment = dict(os.environ)
        if self._gpus:
            environment["CUDA_VISIBLE_DEVICES"] = self._gpus[index % len(self._gpus)]
        command = [sys.executable, "-c", _START, *sys.path]
        worker = Popen(command, stdin=PIPE, env=environment, pass_fds=[listener.fileno()])
        assert worker.stdin is not None
        peers = Peers(self._folder, index, self._settings.workers)
        worker.stdin.write(pickle.dumps((self._settings, peers, listener.fileno(), replaces)))
        worker.stdin.flush()
        _log.info("Worker %d has started.", worker.pid)
        return worker

    def _stop(self, *_: object) -> None:
        self._is_stopping = True


def _dismiss(worker: Popen[bytes]) -> None:
    assert worker.stdin is not None
    with suppress(OSError):
        worker.stdin.close()
