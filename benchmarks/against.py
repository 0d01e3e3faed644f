"""This checkout against another commit, with default settings, as a user meets them.

    python -m benchmarks.against COMMIT M4_HOURLY_FILE [--only forecast streams]

Each side runs in processes of its own, with a warm compile cache, and they take turns.
The last column compares their total times, so that a stream's checkpoints count.
"""

import argparse
import inspect
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path
from subprocess import PIPE

import numpy as np

from benchmarks import large_files, streams
from benchmarks.http_load import TSBATCH, Client, forecast_requests, running
from benchmarks.race import markdown_table, race, spread
from tsbatch.streams.checkpoints import RECENT_STEPS

ROWS, REQUESTS, CONNECTIONS = 5_000_000, 1000, 64
CALLERS, HISTORY = 50, 200
ROOT = Path(__file__).parents[1]

# Each line of input has it make one call. Python imports tsbatch from the working folder.
_WORKER = """
import sys, numpy as np, pandas as pd, tsbatch
{prepare}
for _ in sys.stdin:
    print(len({call}), flush=True)
"""
_LONG_SERIES = f"""
steps = np.arange({ROWS})
values = np.sin(steps * np.pi / 720) + np.random.default_rng(0).normal(10, 0.1, len(steps))
table = pd.DataFrame(dict(ds=np.datetime64("2010-01-01T00:00", "s") + 60 * steps, y=values))
"""

_STREAMS = """
import itertools, tempfile
folder, hours = tempfile.TemporaryDirectory(), itertools.count({history})
streams = tsbatch.Streams(folder.name + "/state.db")
for first in range(0, {count}, 2000):
    streams.score(rows(range(first, min(first + 2000, {count})), range({history})))
"""
_ONE_POINT = "streams.score(rows(range({count}), range(hour := next(hours), hour + 1)))"

Turn = Callable[[], object]


@contextmanager
def library(prepare: str, call: str) -> Iterator[Turn]:
    command = [sys.executable, "-c", _WORKER.format(prepare=prepare, call=call)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as worker:

        def turn() -> int:
            print(file=worker.stdin, flush=True)
            return int(worker.stdout.readline())

        yield turn


@contextmanager
def command_line(source: Path) -> Iterator[Turn]:
    folder, result = Path.cwd(), source.with_name("result.csv")

    def turn() -> None:
        result.unlink(missing_ok=True)
        with chdir(folder):
            large_files.score(source, result)

    yield turn


@contextmanager
def service() -> Iterator[Turn]:
    with running(*TSBATCH) as server:
        requests = forecast_requests(REQUESTS)

        def turn() -> None:
            with Client(server, requests) as client:
                client.closed_loop(CONNECTIONS, 60, most=REQUESTS)

        yield turn


@contextmanager
def stream_service() -> Iterator[Turn]:
    """Each of some callers has a stream, and sends a point when it has the reply to its last."""

    def request(caller: int, first: int, count: int) -> bytes:
        values = [50.0 + (step * 7 + caller) % 24 for step in range(first, first + count)]
        start = str(np.datetime64("2026-01-01T00:00:00") + np.timedelta64(first, "h"))
        series = {"id": f"s{caller}", "values": values, "start": start, "freq": "h"}
        body = json.dumps({"series": [series]})
        head = f"POST /v1/streams/score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        return f"{head}\r\n\r\n{body}".encode()

    def turn() -> None:
        hours = list(islice(clock, RECENT_STEPS))
        requests = [[request(caller, hour, 1) for hour in hours] for caller in range(CALLERS)]
        client.in_order(requests)

    with (
        tempfile.TemporaryDirectory() as folder,
        running(*TSBATCH, "--state", f"{folder}/state.db") as server,
        Client(server, []) as client,
    ):
        clock = count(HISTORY)
        client.in_order([[request(caller, 0, HISTORY)] for caller in range(CALLERS)])
        yield turn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("m4_hourly", type=lambda name: Path(name).resolve())
    parser.add_argument(
        "--only", nargs="+", default=["forecast", "file", "series", "http", "streams", "appends"]
    )
    parser.add_argument("--streams", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", options.commit, "tsbatch"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        source = Path(scratch, "input.csv")
        if "file" in options.only:
            large_files.write_input(source, ROWS, "interleaved")
        read = f"table = pd.read_csv({str(options.m4_hourly)!r}, parse_dates=['ds'])"
        fill = inspect.getsource(streams.rows) + _STREAMS.format(
            count=options.streams, history=HISTORY
        )
        cases = {  # how to start each, and its number of rounds
            "forecast": (partial(library, read, "tsbatch.forecast(table, 48)"), 15),
            "file": (partial(command_line, source), 3),
            "series": (partial(library, _LONG_SERIES, "tsbatch.score(table)"), 3),
            "http": (service, 15),
            "streams": (
                partial(library, fill, _ONE_POINT.format(count=options.streams)),
                RECENT_STEPS,
            ),
            "appends": (stream_service, 7),
        }
        rows = []
        for name in options.only:
            start, rounds = cases[name]
            with ExitStack() as stack:
                turns = {}
                for folder in scratch, ROOT:
                    with chdir(folder):
                        turns[folder] = stack.enter_context(start())
                    turns[folder]()  # may compile
                theirs, ours = race(turns, rounds).values()
            rows.append([name, spread(theirs), spread(ours), f"{sum(theirs) / sum(ours):.2f}x"])
    print(markdown_table(["seconds", options.commit, "this checkout", "which is"], rows))


if __name__ == "__main__":
    main()
