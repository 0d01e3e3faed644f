"""The features as a resumable fold: `(state, values) -> (state, rows)`.

Feeding a series in pieces gives the same bits as feeding it whole.
"""

import math

import numpy as np

from tsbatch.arrays import Float32s, Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit
from tsbatch.predictors.native_v1.cycles import PHASE, bins_of
from tsbatch.predictors.native_v1.features import BASIS, FEATURES, describe, fill_basis
from tsbatch.predictors.native_v1.observe import began_with_glitch, begin, observe
from tsbatch.predictors.native_v1.summary import BASELINE, SUMMARY, fill_baseline

PER_COVARIATE = 3
"""Its value, its change since the last observed step, and its distance from its recent mean."""

_HELD, _OBSERVED, _MEAN = range(3)  # what the state keeps of each covariate
_COVARIATE_GAIN = 3.0  # their weights start from nothing, and so need to learn faster
_LARGEST = 1e290  # leaves room for sums and extrapolation


def row_width(covariates: int) -> int:
    return FEATURES + PER_COVARIATE * covariates


class FeatureState:
    """All that the features remember of some series: a row of each array for each."""

    __slots__ = ("covariates", "phases", "seasons", "summaries")

    def __init__(self, seasons: Float64s, covariates: int) -> None:
        count = len(seasons)
        self.seasons = seasons
        self.summaries: Records = np.zeros(count, SUMMARY)
        self.phases: Records = np.zeros((count, _most_bins(seasons)), PHASE)
        self.covariates: Float64s = np.zeros((count, covariates, PER_COVARIATE))

    def fork(self) -> "FeatureState":
        """A copy for stepping into the future. Missing values write no phases: those are shared."""
        fork = object.__new__(FeatureState)
        fork.seasons, fork.phases = self.seasons, self.phases
        fork.summaries = self.summaries.view(np.uint8).copy().view(SUMMARY)
        fork.covariates = self.covariates.copy()
        return fork

    def advance(
        self, series: Ints, values: Float64s, covariates: Float64s, starts: Ints, lengths: Ints
    ) -> tuple[Float32s, Records]:
        """Feed `series[i]` the `lengths[i]` steps from `starts[i]`; give each step's row and basis.

        Covariates must be standardised. One that is NaN keeps its last value.
        """
        rows, bases = self.blanks(int(lengths.sum()))
        self.fill(series, values, covariates, starts, lengths, rows, bases)
        return rows, bases

    def blanks(self, steps: int) -> tuple[Float32s, Records]:
        width = row_width(self.covariates.shape[1])
        return np.zeros((steps, width), np.float32), np.zeros(steps, BASIS)

    def fill(
        self,
        series: Ints,
        values: Float64s,
        covariates: Float64s,
        starts: Ints,
        lengths: Ints,
        rows: Float32s,
        bases: Records,
    ) -> None:
        """`advance` into some `blanks`. Threads may do so at once, each for its own series."""
        state = self.seasons, self.summaries, self.phases, self.covariates
        _fold(*state, series, values, covariates, starts, lengths, rows, bases)


@jit
def _most_bins(seasons: Float64s) -> int:
    most = 0
    for series in range(len(seasons)):
        most = max(most, bins_of(seasons[series, 0]) + bins_of(seasons[series, 1]))
    return most


@jit
def _fold(
    seasons: Float64s,
    summaries: Records,
    all_phases: Records,
    memories: Float64s,
    series: Ints,
    values: Float64s,
    covariates: Float64s,
    starts: Ints,
    lengths: Ints,
    rows: Float32s,
    bases: Records,
) -> None:
    # A record does not keep its array alive, so these are indexed inside the loop.
    baselines, zeroed = np.zeros(1, BASELINE), np.zeros(1, SUMMARY)
    out = 0
    for job in range(len(series)):
        own = series[job]
        summary: Record = summaries[own]
        baseline: Record = baselines[0]
        phases, memory = all_phases[own], memories[own]
        for step in range(starts[job], starts[job] + lengths[job]):
            value = values[step]
            seen = abs(value) < math.inf
            if summary.count:
                fill_baseline(summary, phases, baseline)
            if len(rows):
                if summary.count:
                    describe(summary, phases, baseline, rows[out])
                    fill_basis(summary, baseline, bases[out])
                else:
                    bases[out]["centre"] = math.nan
            for column in range(len(memory)):
                held = _hold(memory, column, covariates[step, column])
                if len(rows):
                    at = FEATURES + PER_COVARIATE * column
                    rows[out, at] = held
                    rows[out, at + 1] = held - memory[column, _OBSERVED]
                    rows[out, at + 2] = held - memory[column, _MEAN]
                if seen:
                    memory[column, _OBSERVED] = held
                    window = min(summary.count, 3 * summary.window) + 1
                    memory[column, _MEAN] += (held - memory[column, _MEAN]) / window
            out += 1
            if seen:
                value = min(max(value, -_LARGEST), _LARGEST)
                if began_with_glitch(summary):
                    zeroed[0]["negative"] = summary.negative
                    summaries[own] = zeroed[0]
                    for phase in range(len(phases)):
                        phases[phase]["latest"] = phases[phase]["spread"] = 0.0
                if not summary.count:
                    begin(summary, seasons[own, 0], seasons[own, 1], value)
                    baseline.carried = 0.0
                observe(summary, phases, baseline, value)
            elif summary.count:
                summary.age += 1
                summary.gap += 1


@inline
def _hold(memory: Float64s, column: int, value: float) -> float:
    if not math.isnan(value):
        memory[column, _HELD] = _COVARIATE_GAIN * min(max(value, -8.0), 8.0)
    return float(memory[column, _HELD])
