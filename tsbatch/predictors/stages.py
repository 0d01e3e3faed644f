"""Evaluating a model's graph as a task, with each recurrent stage as a round of jobs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import offsets_of
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.model.graph.graph import Graph

if TYPE_CHECKING:
    from tsbatch.model.graph.evaluate import Recurrence, Results

_VALUES_AT_ONCE = 1 << 25


def entries_at_once(size: int) -> int:
    """How many windows or series may be evaluated together, if each takes so many numbers."""
    return _VALUES_AT_ONCE // size + 1


def run_graph(
    graph: Graph, output: str, batches: Sequence[Mapping[str, NDArray[Any]]]
) -> Task[list[NDArray[Any]]]:
    from tsbatch.model.graph.evaluate import evaluate  # it loads SciPy, which is slow

    steps = evaluate(graph, output, batches)
    try:
        recurrence = next(steps)
        while True:
            recurrence = steps.send((yield from _recur(recurrence)))
    except StopIteration as end:
        results: list[NDArray[Any]] = end.value
        return results


def _recur(wanted: "Recurrence") -> Task["Results"]:
    """The forks of an entry share its input rows."""
    counts, steps, widths = np.array([batch.shape for batch in wanted.sequences]).T
    forks = wanted.initial[0].shape[1] if wanted.initial else 1
    rows = np.concatenate([own.reshape(-1, widths[0]) for own in wanted.sequences], dtype="f4")
    starts = offsets_of(steps.repeat(counts))[:-1].repeat(forks)
    kept = steps if wanted.keep is None else np.minimum(steps, wanted.keep)
    lengths, keep, jobs = steps.repeat(counts * forks), kept.repeat(counts * forks), len(starts)
    has_state, own = wanted.initial or wanted.wants_state, np.arange(jobs)
    states = np.zeros((jobs if has_state else 0, wanted.state_size), np.float32)
    if wanted.initial:
        initial = np.concatenate(wanted.initial).reshape(jobs, -1)
        states[:, : initial.shape[1]] = initial
    load, save = own if wanted.initial else None, own if wanted.wants_state else None
    outputs = yield Jobs(rows, starts, lengths, None, keep, states, load, save, stage=wanted.stage)
    parts = np.split(outputs, (counts * forks * kept).cumsum()[:-1])
    by_batch = zip(parts, counts, kept, strict=True)
    finals = states.reshape(-1, forks, wanted.state_size)
    return (
        [part.reshape(count, forks * rows, outputs.shape[1]) for part, count, rows in by_batch],
        np.split(finals, counts.cumsum()[:-1]),
    )
