"""Running an imported model that is a graph of stages."""

import numpy as np

from tsbatch.arrays import Float32s, Float64s, Ints, offsets_of, ranges
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.model.graph.graph import Graph
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.predictors.imported.runner import Runner
from tsbatch.predictors.stages import entries_at_once, run_graph

_MOST_VALUES_OF_A_SERIES = 1 << 29


class StagedRunner(Runner):
    def __init__(self, spec: ImportedSpec, graph: Graph) -> None:
        super().__init__(spec, graph.shape[1], graph.width, 0)
        self._graph = graph.without_stages()
        self._step_size = -(-graph.size // graph.shape[0])

    def check_whole(self, lengths: Ints) -> None:
        if lengths.max(initial=0) > (most := _MOST_VALUES_OF_A_SERIES // self._step_size):
            raise InputError(
                f"This model reads each series whole, which it can for up to {most:,} steps, and "
                f"one has {lengths.max():,}. Cut it, or import the model with a window."
            )

    def whole_series(self, columns: Float64s, offsets: Ints) -> Task[Float64s]:
        """A row for each step. An output that the model gives only once is in the last."""
        series, lengths = np.arange(len(offsets) - 1), np.diff(offsets)
        memory, outputs = self.start(len(series)), np.full((len(columns), self.outputs), np.nan)
        rows, firsts, ends = self._lay_out(memory, columns, series, offsets[:-1], lengths)
        steps = ends - firsts
        order = np.argsort(steps, kind="stable")[np.count_nonzero(steps == 0) :]
        rounds = offsets_of(steps[order])[:-1] // entries_at_once(self._step_size)
        for part in _runs(order, rounds):
            groups = _runs(part, steps[part])
            batches = [{"input": _stacked(rows, firsts[own], steps[own[0]])} for own in groups]
            results = yield from run_graph(self._graph, "output", batches)
            for own, result in zip(groups, results, strict=True):
                given = np.full(len(own), result.shape[1])
                places = ranges(offsets[own + 1] - given, given)
                outputs[places] = self._unscaled(result.reshape(-1, self.outputs))
        return outputs

    def _windows(self, rows: Float32s, begins: Ints, stops: Ints) -> Task[Float32s]:
        """A graph has a fixed shape, so a window that is not full gives NaN."""
        window, at_once = self._graph.shape[0], entries_at_once(self._graph.size)
        outputs = np.full((len(stops), self.outputs), np.nan, np.float32)
        full = np.flatnonzero(stops - begins == window)
        for first in range(0, len(full), at_once):
            own = full[first : first + at_once]
            batch = {"input": _stacked(rows, begins[own], window)}
            (result,) = yield from run_graph(self._graph, "output", [batch])
            outputs[own] = result[:, -1]
        return outputs


def _stacked(rows: Float32s, starts: Ints, steps: int) -> Float32s:
    return rows.take(starts[:, None] + np.arange(steps), axis=0)


def _runs(items: Ints, keys: Ints) -> list[Ints]:
    """The items in runs of equal keys."""
    return np.split(items, np.flatnonzero(np.diff(keys)) + 1) if len(items) else []
