"""All that the features remember of some series: a row of each array for each."""

import math
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Float32s, Float64s, Ints, Records
from tsbatch.jit import jit
from tsbatch.predictors.native_v2.columns import PER_TRAINED, Columns
from tsbatch.predictors.native_v2.cycles import PHASE
from tsbatch.predictors.native_v2.effects.fold import SERIES, Regressions, fold_effects, table_size
from tsbatch.predictors.native_v2.effects.regression import VECTORS
from tsbatch.predictors.native_v2.effects.terms import COVARIATE
from tsbatch.predictors.native_v2.effects.week import bin_width
from tsbatch.predictors.native_v2.features import BASIS, FEATURES
from tsbatch.predictors.native_v2.fold import EFFECT, Pieces, fold
from tsbatch.predictors.native_v2.observe import phases_for
from tsbatch.predictors.native_v2.summary import ARCHIVE, SUMMARY
from tsbatch.series.categories import FIRST_CODE

_WORDS_IN_A_PHASE = PHASE.itemsize // 8
_LARGEST_SEASONS = np.array([[384.0, 2688.0]])  # of all seasons, these take the most room
_TRAINED_GAIN = 3.0  # their weights start from nothing, and so need to learn faster


class FeatureState:
    def __init__(self, seasons: Float64s, columns: Columns, any_seasons: bool = False) -> None:
        """With `any_seasons`, there is room to `reset` a series to whatever seasons."""
        count, terms = len(seasons), columns.terms
        width = bin_width(columns.count, terms) if terms else 0
        self.seasons, self._columns = seasons, columns
        self._summaries: Records = np.zeros(count, SUMMARY)
        self._archives: Records = np.zeros(count, ARCHIVE)
        self._trained = np.zeros((count, len(columns.means), PER_TRAINED))
        # A series' phases and its regression's table share a row, so that any room is at its end.
        starts, self._ends, words = _table_places(seasons, width)
        words = _table_places(_LARGEST_SEASONS, width)[2] if any_seasons else words
        self._tables = np.zeros((count, words))
        self._regressions = None
        if terms:
            series, covariates = (
                np.zeros(count, SERIES),
                np.zeros((count, columns.count), COVARIATE),
            )
            sums = np.zeros((count, VECTORS, terms + 1)), np.zeros((count, terms + 1, terms + 1))
            self._regressions = Regressions(series, covariates, *sums, self._tables, starts)

    def arrays(self) -> list[NDArray[Any]]:
        regressions = self._regressions[:4] if self._regressions else ()
        return [self._summaries, self._archives, self._trained, *regressions, self._tables]

    def unused_bytes(self) -> Ints:
        """At the end of each row of the last array."""
        return 8 * (self._tables.shape[1] - self._ends)

    def fork(self) -> "FeatureState":
        """A copy for stepping into the future. It shares all that only a value can change."""
        fork = copy(self)
        fork._summaries, fork._trained = _copied(self._summaries), self._trained.copy()
        if own := self._regressions:
            fork._regressions = own._replace(
                series=_copied(own.series), covariates=_copied(own.covariates)
            )
        return fork

    def reset(self, series: int, seasons: tuple[float, float]) -> None:
        self.seasons[series] = seasons
        for array in self.arrays():
            array[series : series + 1].view(np.uint8)[:] = 0
        if self._regressions:
            self._regressions.table_starts[series] = _WORDS_IN_A_PHASE * phases_for(*seasons)

    def advance(
        self, pieces: Pieces, values: Float64s, columns: Float64s
    ) -> tuple[Float32s, Records]:
        """Take the steps of some pieces, and give each step's row and basis."""
        rows, bases = self.blanks(int(pieces.lengths.sum()))
        self.fill(pieces, values, columns, rows, bases)
        return rows, bases

    def blanks(self, steps: int) -> tuple[Float32s, Records]:
        return np.zeros((steps, self._columns.row_width), np.float32), np.zeros(steps, BASIS)

    def fill(
        self, pieces: Pieces, values: Float64s, columns: Float64s, rows: Float32s, bases: Records
    ) -> None:
        """`advance` into some `blanks`, or without rows if those are empty.

        Threads may do so at once, each for its own series.
        """
        known, steps = self._columns, (pieces, values, columns)
        effects = np.empty(pieces.lengths.sum() if self._regressions else 0, EFFECT)
        if self._regressions:
            fold_effects(self.seasons, self._regressions, known.layout, *steps, effects)
        state = self.seasons, self._summaries, self._archives, self._tables.view(PHASE)
        fold(*state, *steps, known.count, effects, rows, bases)
        if known.means:
            _fold_trained(self._trained, known.standard, *steps, rows)


def _copied(records: Records) -> Records:
    """NumPy would copy field by field."""
    return records.view(np.uint8).copy().view(records.dtype)


@jit
def _table_places(seasons: Float64s, width: int) -> tuple[Ints, Ints, int]:
    """Where each series' table starts and ends, in words, and a length of row that fits all."""
    starts, ends, longest = np.empty(len(seasons), np.int64), np.empty(len(seasons), np.int64), 1
    for series in range(len(seasons)):
        short, long = seasons[series, 0], seasons[series, 1]
        starts[series] = _WORDS_IN_A_PHASE * phases_for(short, long)
        ends[series] = starts[series] + table_size(short, long, width)
        longest = max(longest, ends[series])
    return starts, ends, longest + -longest % _WORDS_IN_A_PHASE


@jit
def _fold_trained(
    memories: Float64s,
    standard: Float64s,
    pieces: Pieces,
    values: Float64s,
    columns: Float64s,
    rows: Float32s,
) -> None:
    """For each covariate: its value, and its distances from its last observed one and its mean."""
    out = 0
    for piece in range(len(pieces.series)):
        memory = memories[pieces.series[piece]]
        for step in range(pieces.starts[piece], pieces.starts[piece] + pieces.lengths[piece]):
            for index in range(len(memory)):
                held, observed, mean = memory[index, 0], memory[index, 1], memory[index, 2]
                if abs(columns[step, index]) < FIRST_CODE:
                    size = (columns[step, index] - standard[0, index]) / standard[1, index]
                    held = memory[index, 0] = _TRAINED_GAIN * min(max(size, -8.0), 8.0)
                if len(rows):
                    at = FEATURES + PER_TRAINED * index
                    rows[out, at], rows[out, at + 1] = held, held - observed
                    rows[out, at + 2] = held - mean
                if abs(values[step]) < math.inf:
                    memory[index, 1], memory[index, 2] = held, mean + (held - mean) / 24
            out += 1
