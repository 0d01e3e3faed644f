"""What is remembered of each series: its last rows, and the statistics that scale it."""

import math
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints, Records, offsets_of
from tsbatch.jit import jit
from tsbatch.model.forecaster_spec import ForecasterSpec

_COUNT, _MEAN, _SQUARES, _LEAST, _MOST = range(5)
_ROUNDING = 1e-14


@dataclass(frozen=True, slots=True)
class History:
    steps: Ints
    """How many each series has had."""
    statistics: Float64s
    """(series, scaled inputs, 5)"""
    errors: Records
    recent: Float64s
    """(series, rows, columns), NaN before a series' start."""

    @staticmethod
    def empty(errors: Records, rows: int, columns: int, scaled: int) -> "History":
        count = len(errors)
        statistics = np.tile([0.0, 0.0, 0.0, np.inf, -np.inf], (count, scaled, 1))
        recent = np.full((count, rows, columns), np.nan)
        return History(np.zeros(count, np.int64), statistics, errors, recent)

    def read(
        self, columns: Float64s, offsets: Ints, fills: Bools, each_step: bool
    ) -> tuple[Float64s, Ints, Float64s]:
        """Move past some steps. A gap in a column that `fills` gets the value before it.

        Gives each series' recent rows followed by its new ones, and where its new ones start. With
        `each_step`, also the statistics from before each step.
        """
        depth, lengths = self.recent.shape[1], np.diff(offsets)
        starts = offsets_of(lengths + depth)
        rows = np.empty((starts[-1], columns.shape[1]))
        before = np.empty((len(columns) * each_step, *self.statistics.shape[1:]))
        _lay_out(columns, offsets, fills, self.recent, starts, rows)
        _accumulate(columns, offsets, self.statistics, before)
        self.steps[:] += lengths
        return rows, starts[:-1] + depth, before


def scaling_of(spec: ForecasterSpec, statistics: Float64s, width: int) -> Float64s:
    """(2, entries, width): the center and the scale of each column."""
    center, scale = scaling = np.zeros((2, len(statistics), width))
    scale += 1
    if spec.history_scaling:
        count, mean, squares, least, most = np.moveaxis(statistics, -1, 0)
        own_center, own_scale = {
            "standard": (mean, np.sqrt(squares / np.maximum(count, 1))),
            "minmax": (least, most - least),
            "maxabs": (np.zeros_like(mean), np.maximum(most, -least)),
        }[spec.history_scaling]
        center[:, : spec.scaled] = np.where(count > 0, own_center, 0)
        # Dividing by a spread that is mere rounding would make it look like a signal.
        varies = own_scale > np.maximum(spec.least_spread, _ROUNDING * np.abs(own_center))
        scale[:, : spec.scaled] = np.where(varies, own_scale, 1)
    fixed = len(spec.center)
    center[:, :fixed] += scale[:, :fixed] * spec.center
    scale[:, :fixed] *= spec.scale
    return scaling


@jit
def _lay_out(
    columns: Float64s, offsets: Ints, fills: Bools, recent: Float64s, starts: Ints, rows: Float64s
) -> None:
    _, depth, width = recent.shape
    for series in range(len(recent)):
        begin, end = starts[series], starts[series + 1]
        for row in range(begin, end):
            step = row - begin - depth
            for column in range(width):
                if step < 0:
                    rows[row, column] = recent[series, depth + step, column]
                elif math.isfinite(columns[offsets[series] + step, column]):
                    rows[row, column] = columns[offsets[series] + step, column]
                else:
                    rows[row, column] = rows[row - 1, column] if fills[column] else math.nan
        for row in range(depth):
            for column in range(width):
                recent[series, row, column] = rows[end - depth + row, column]


@jit
def _accumulate(columns: Float64s, offsets: Ints, statistics: Float64s, before: Float64s) -> None:
    for series in range(len(statistics)):
        for column in range(statistics.shape[1]):
            own = statistics[series, column]
            for step in range(offsets[series], offsets[series + 1]):
                for field in range(len(own) if len(before) else 0):
                    before[step, column, field] = own[field]
                value = columns[step, column]
                if math.isfinite(value):
                    change = value - own[_MEAN]
                    own[_COUNT] += 1
                    own[_MEAN] += change / own[_COUNT]
                    own[_SQUARES] += change * (value - own[_MEAN])
                    own[_LEAST], own[_MOST] = min(own[_LEAST], value), max(own[_MOST], value)
