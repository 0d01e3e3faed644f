"""One new point for each of many hourly streams, durably, beside rescoring their histories.

    python benchmarks/streams.py [--streams 100000] [--history 1000] [--folder DIR]

Series are generated and fed in blocks, so that the histories need not fit in memory. Rescoring is
`tsbatch.score` on the same frames and the same engine. Both are timed from frame to frame.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import tsbatch

BLOCK = 2000


def rows(streams: range, hours: range) -> pd.DataFrame:
    ids, steps = np.repeat(streams, len(hours)), np.tile(hours, len(streams))
    noise = np.random.default_rng([streams.start, hours.start]).normal(0, 1, len(ids))
    times = np.datetime64("2026-01-01T00", "us") + steps.astype("m8[h]")
    values = 50 + 10 * np.sin((steps + ids) * np.pi / 12) + noise
    return pd.DataFrame({"unique_id": ids, "ds": times, "y": values})


def seconds(call: Callable[..., object], frame: pd.DataFrame, **arguments: object) -> float:
    began = time.perf_counter()
    call(frame, **arguments)
    return time.perf_counter() - began


def append_times(streams: tsbatch.Streams, count: int, history: int, repeats: int) -> list[float]:
    hours = range(history, history + repeats)
    return [seconds(streams.score, rows(range(count), range(hour, hour + 1))) for hour in hours]


def against_rescoring(engine: tsbatch.Engine, path: Path, count: int, history: int) -> None:
    rescoring = 0.0
    with tsbatch.Streams(path, engine=engine) as streams:
        for first in range(0, count, BLOCK):
            block = rows(range(first, min(first + BLOCK, count)), range(history))
            streams.score(block)
            rescoring += seconds(tsbatch.score, block, engine=engine)
        times = append_times(streams, count, history, repeats=3)
    typical = statistics.median(times)
    print(f"{count:,} streams of {history:,} points")
    print(f"  rescoring     {rescoring:7.2f} s")
    print(f"  one new point {typical:7.2f} s ({min(times):.2f} to {max(times):.2f})")
    print(f"  ratio         {rescoring / typical:7.1f}x")
    print(f"  file          {path.stat().st_size / count / 1000:7.1f} KB a stream")


def against_history(engine: tsbatch.Engine, folder: Path, count: int = 200) -> None:
    print(f"One new point for {count} streams, by the length of their history")
    for history in 200, 2000, 20_000:
        with tsbatch.Streams(folder / f"{history}.db", engine=engine) as streams:
            streams.score(rows(range(count), range(history)))
            typical = statistics.median(append_times(streams, count, history, repeats=21))
        print(f"  {history:6,} points {1000 * typical:7.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", type=int, default=100_000)
    parser.add_argument("--history", type=int, default=1000)
    parser.add_argument("--folder", help="on the disk to measure; the temporary folder by default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, tsbatch.Engine() as engine:
        tsbatch.score(rows(range(2), range(100)), engine=engine)  # compiles, if need be
        against_rescoring(engine, Path(folder, "state.db"), options.streams, options.history)
        against_history(engine, Path(folder))


if __name__ == "__main__":
    main()
