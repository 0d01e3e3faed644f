"""Measuring an engine on given series: in bulk, under arrivals, and slot by slot."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from tsbatch.arrays import Float32s, Float64s, Records
from tsbatch.engine.engine import Engine, core_of


@dataclass(frozen=True)
class BulkRun:
    outputs: Float32s
    seconds: float
    ticks: int
    occupancy: float


def run_in_bulk(engine: Engine, series: list[Float32s], repeats: int = 3) -> BulkRun:
    """The fastest of a few runs on a fresh engine."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        outputs = engine.run(series, last=True)
        seconds.append(time.perf_counter() - began)
    return BulkRun(outputs, min(seconds), engine.stats.ticks // repeats, engine.stats.occupancy)


def latencies(engine: Engine, series: list[Float32s], arrivals: Float64s) -> Float64s:
    """Each series' latency, timed from its planned arrival so that late sending counts too."""
    ends = np.empty(len(series))

    def note_end(index: int, _: object) -> None:
        ends[index] = time.perf_counter()

    began = time.perf_counter()
    for index, (rows, arrival) in enumerate(zip(series, arrivals, strict=True)):
        time.sleep(max(began + arrival - time.perf_counter(), 0))
        engine.submit(rows).add_done_callback(partial(note_end, index))
    engine.close()
    return ends - began - arrivals


def trace(engine: Engine, series: list[Float32s]) -> Records:
    """The segments of a bulk run on a fresh engine, with ticks counted from its start."""
    spans = []

    def note_span(first_tick: int, segments: Records) -> None:
        spans.append(segments.copy())
        spans[-1]["tick"] += first_tick

    core_of(engine).watch(note_span)
    engine.run(series, last=True)
    return np.concatenate(spans)
