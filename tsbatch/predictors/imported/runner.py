"""Running an imported network as it was trained: scaled, and on windows if it had them."""

import math
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Float32s, Float64s, Ints, offsets_of, ranges
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.jit import jit
from tsbatch.model.imported_spec import ImportedSpec


@dataclass(frozen=True, slots=True)
class Memory:
    """What the network needs of each series' past."""

    recent: Float32s
    """(series, window or 1, inputs): the last rows, scaled. NaN where there were none yet."""
    network: Float32s
    """(series, state size); no columns for a windowed model."""

    def fork(self, series: Ints) -> "Memory":
        return Memory(self.recent[series], self.network[series])


class Runner:
    def __init__(self, spec: ImportedSpec, inputs: int, outputs: int, state_size: int) -> None:
        self.spec, self.inputs, self.outputs = spec, inputs, outputs
        self._state_size = 0 if spec.window else state_size
        self._scaling = _scaling(spec.input_center, spec.input_scale, self.inputs)
        self._unscaling = _scaling(spec.output_center, spec.output_scale, self.outputs)
        self.can_feed_back = (
            spec.window is None
            and spec.targets == tuple(range(self.inputs))
            and np.array_equal(self._scaling, self._unscaling)
        )

    def start(self, count: int) -> Memory:
        recent = np.full((count, self.spec.window or 1, self.inputs), np.nan, np.float32)
        return Memory(recent, np.zeros((count, self._state_size), np.float32))

    def advance(self, memory: Memory, columns: Float64s, pieces: Ints) -> Task[Float64s]:
        """Read a round's rows of `columns`, and give the outputs that it keeps.

        They are NaN until each column has had a value.
        """
        series, starts, lengths, _, keep = pieces
        rows, firsts, ends = self._lay_out(memory, columns, series, starts, lengths)
        kept = ranges(ends - keep, keep)
        ready = kept >= np.repeat(firsts, keep)
        outputs = np.full((len(kept), self.outputs), np.nan)
        if window := self.spec.window:
            stops = kept[ready] + 1
            begins = np.maximum(stops - window, np.repeat(firsts, keep)[ready])
            if len(stops):
                outputs[ready] = self._unscaled((yield from self._windows(rows, begins, stops)))
            return outputs
        begins = np.maximum(ends - lengths, firsts)
        if (live := begins < ends).any():
            steps, own = (ends - begins)[live], series[live]
            wanted = np.minimum(keep[live], steps)
            jobs = Jobs(rows, begins[live], steps, None, wanted, memory.network, own, own)
            outputs[ready] = self._unscaled((yield jobs))
        return outputs

    def feed_back(self, memory: Memory, firsts: Float64s, steps: int) -> Task[Float64s]:
        """(series, steps, outputs): after one given row each, the network reads its output."""
        rows, series = self.scaled(firsts), np.arange(len(firsts))
        ones = np.ones_like(series)
        jobs = Jobs(rows, series, ones, ones * (steps - 1), states=memory.network, load=series)
        return self._unscaled((yield jobs)).reshape(len(series), steps, self.outputs)

    def scaled(self, rows: Float64s) -> Float32s:
        center, scale = self._scaling
        return np.asarray((rows - center) / scale, np.float32)

    def _lay_out(
        self, memory: Memory, columns: Float64s, series: Ints, starts: Ints, lengths: Ints
    ) -> tuple[Float32s, Ints, Ints]:
        """The scaled rows, and each series' first whole row and end among them."""
        recent = memory.recent
        offsets = offsets_of(lengths + recent.shape[1])
        rows, firsts = np.empty((offsets[-1], self.inputs), np.float32), offsets[:-1].copy()
        _scale_and_fill(columns, self._scaling, recent, series, starts, offsets, rows, firsts)
        return rows, firsts, offsets[1:]

    def _windows(self, rows: Float32s, begins: Ints, stops: Ints) -> Task[Float32s]:
        return (yield Jobs(rows, begins, stops - begins, keep=np.ones_like(stops)))

    def _unscaled(self, outputs: Float32s) -> Float64s:
        center, scale = self._unscaling
        unscaled: Float64s = outputs * scale + center
        return unscaled


def _scaling(center: tuple[float, ...], scale: tuple[float, ...], width: int) -> Float64s:
    return np.array([center or (0.0,) * width, scale or (1.0,) * width], np.float64)


@jit
def _scale_and_fill(
    columns: Float64s,
    scaling: Float64s,
    recent: Float32s,
    series: Ints,
    starts: Ints,
    offsets: Ints,
    rows: Float32s,
    firsts: Ints,
) -> None:
    """Lay out each series' recent rows and its new ones. `firsts` gets its first whole row."""
    _, depth, width = recent.shape
    for piece in range(len(series)):
        own, begin, end = series[piece], offsets[piece], offsets[piece + 1]
        for row in range(begin, end):
            step = row - begin - depth
            for column in range(width):
                if step < 0:
                    rows[row, column] = recent[own, depth + step, column]
                elif math.isfinite(columns[starts[piece] + step, column]):
                    value = columns[starts[piece] + step, column]
                    rows[row, column] = (value - scaling[0, column]) / scaling[1, column]
                else:
                    rows[row, column] = rows[row - 1, column]
                if math.isnan(rows[row, column]):
                    firsts[piece] = row + 1
        for row in range(depth):
            for column in range(width):
                recent[own, row, column] = rows[end - depth + row, column]
