"""The three modes side by side, as tables and as a picture of the slots."""

import string
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from rich.text import Text

from tsbatch.arrays import Float32s, Ints, Records
from tsbatch.cli.flags import EngineFlags
from tsbatch.cli.plots import Picture
from tsbatch.cli.terminal import console, show_table
from tsbatch.engine.engine import Engine
from tsbatch.engine.trial import latencies, run_in_bulk, trace
from tsbatch.errors import InputError
from tsbatch.model.model import Model, require_one_network
from tsbatch.predictors.protocol import Predictor
from tsbatch.predictors.registry import predictor_for
from tsbatch.tables.options import Requirements
from tsbatch.tables.table import SeriesTable

_MODES = "static", "dynamic", "continuous"
_MOST_STEPS = 400_000
_ARRIVAL_SECONDS = 2.0
_MOST_ARRIVALS_PER_SECOND = 2000  # beyond this the test would measure its own sender
_PICTURE_SLOTS, _PICTURE_SERIES = 6, 24
_COLOURS = "#1976d2", "#ef6c00", "#2e7d32", "#c2185b", "#7b1fa2", "#00838f", "#9e9d24"


class Comparison:
    """Times the network alone, on the rows that it would be given for the user's series."""

    def __init__(
        self,
        model: Model,
        flags: EngineFlags,
        read: Callable[[Requirements], Iterable[SeriesTable]],
    ) -> None:
        require_one_network(model)
        self._model, self._flags, self._predictor = model, flags, predictor_for(model)
        self._series: list[Float32s] = []
        self._steps = total = 0
        for table in read(_requirements(self._predictor)):
            total += len(table)
            self._take(table)
        if not self._series:
            raise InputError("The input has no series to compare the modes on.")
        with self._open("continuous") as engine:
            part = "" if len(self._series) == total else f" (the first of {total:,})"
            lengths = [len(rows) for rows in self._series]
            _print(
                f"{len(lengths):,} series{part} of {min(lengths):,} to {max(lengths):,} steps; "
                f"{engine.stats.slots} slots; {engine.backend} on {engine.device}"
            )
            if len(lengths) <= engine.stats.slots:
                _print("Every series has a slot, so none is swapped. Try more, or fewer --slots.")
        self._best_seconds = np.inf

    def show_bulk(self) -> None:
        runs = {}
        for mode in _MODES:
            with self._open(mode) as engine:
                runs[mode] = run_in_bulk(engine, self._series)
        self._best_seconds = min(run.seconds for run in runs.values())
        _print("\nAll at once", "bold")
        rows = [
            [mode, f"{self._steps / run.seconds:,.0f}", f"{run.ticks:,}", f"{run.occupancy:.0%}"]
            for mode, run in runs.items()
        ]
        show_table(["mode", "throughput, steps/s", "ticks", "slot occupancy"], rows)
        apart = np.nanmax(np.ptp([run.outputs for run in runs.values()], axis=0), initial=0)
        _print(
            f"Their results differ by up to {apart:.1g}." if apart else "Their results are equal."
        )

    def show_arrivals(self, load: float) -> None:
        rate = min(load * len(self._series) / self._best_seconds, _MOST_ARRIVALS_PER_SECOND)
        rng, count = np.random.default_rng(0), max(int(rate * _ARRIVAL_SECONDS), 10)
        arrivals = rng.exponential(1 / rate, count).cumsum()
        series = [self._series[index] for index in rng.integers(len(self._series), size=count)]
        rows = []
        for mode in _MODES:
            with self._open(mode) as engine:
                waits = 1000 * np.percentile(latencies(engine, series, arrivals), [50, 99])
                rows.append([mode, *map("{:,.1f}".format, waits), f"{engine.stats.occupancy:.0%}"])
        _print(f"\nArriving one by one, at random, {rate:,.0f} a second", "bold")
        show_table(["mode", "median latency, ms", "p99 latency, ms", "slot occupancy"], rows)

    def show_slots(self) -> dict[str, Records]:
        series, traces = self._series[:_PICTURE_SERIES], {}
        for title, mode in {"static and dynamic": "static", "continuous": "continuous"}.items():
            slots = min(self._flags.slots or _PICTURE_SLOTS, _PICTURE_SLOTS)
            with self._open(mode, slots) as engine:
                traces[title] = trace(engine, series)
        longest = max(map(_ticks, traces.values()))
        stride = -(-longest // max(console(stderr=False).width - 9, 10))
        _print(
            f"\nThe first {len(series)} series, a letter each. Ticks per column: {stride}", "bold"
        )
        for title, segments in traces.items():
            _print(f"\n{title}: {_ticks(segments):,} ticks")
            for slot, jobs in enumerate(_occupants(segments, stride)):
                console(stderr=False).print(Text.assemble(f"slot {slot}  ", *map(_letter, jobs)))
        return traces

    def _take(self, table: SeriesTable) -> None:
        """As many series as fit in the budget of steps, and at least one."""
        panel, room = table.panel, _MOST_STEPS - self._steps
        count = max(int(np.searchsorted(panel.offsets, room, "right")) - 1, not self._series)
        if count > 0:
            head = panel[:count]
            rows = np.split(self._predictor.network_rows(head), head.offsets[1:-1])
            self._series += [series for series in rows if len(series)]
            self._steps += len(head.values)

    def _open(self, mode: str, slots: int | None = None) -> Engine:
        flags = replace(self._flags, mode=mode, slots=slots or self._flags.slots)
        return Engine(self._model, **asdict(flags))


class SlotPlot(Picture):
    def save(self, traces: dict[str, Records]) -> None:
        with self._axes([1.7] * len(traces), sharex=True) as plots:
            for axes, (title, segments) in zip(plots, traces.items(), strict=True):
                for job in np.unique(segments["job"]):
                    own = segments[segments["job"] == job]
                    place = own["slot"][0], own["steps"].sum(), 0.8, own["tick"][0]
                    axes.barh(*place, color=_COLOURS[job % len(_COLOURS)], ec="white", lw=0.8)
                axes.set(title=f"{title}: {_ticks(segments):,} ticks", ylabel="slot")
                axes.set_yticks(np.unique(segments["slot"]))
                axes.invert_yaxis()
            plots[-1].set_xlabel("tick")


def _requirements(predictor: Predictor[Any]) -> Requirements:
    """A network that `run` serves takes rows as they come, and any other a regular grid."""
    if "run" not in predictor.tasks:
        return Requirements(predictor.covariates)
    if predictor.input_width == 1:
        return Requirements(consecutive=True)
    return Requirements(predictor.input_names, target=False, consecutive=True)


def _ticks(segments: Records) -> int:
    return int((segments["tick"] + segments["steps"]).max())


def _occupants(segments: Records, stride: int) -> Ints:
    """The job in each slot at every `stride`-th tick, or -1."""
    jobs = np.full((segments["slot"].max() + 1, -(-_ticks(segments) // stride)), -1)
    for job, slot, tick, steps in segments[["job", "slot", "tick", "steps"]].tolist():
        jobs[slot, -(-tick // stride) : -(-(tick + steps) // stride)] = job
    return jobs


def _letter(job: int) -> tuple[str, str]:
    return (".", "dim") if job < 0 else (string.ascii_uppercase[job], _COLOURS[job % len(_COLOURS)])


def _print(text: str, style: str | None = None) -> None:
    console(stderr=False).print(text, style=style, soft_wrap=True)
