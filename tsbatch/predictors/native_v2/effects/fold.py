"""The effects as a resumable fold, which runs ahead of the features' own."""

import math
from typing import NamedTuple

import numpy as np

from tsbatch.arrays import Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit, subroutine
from tsbatch.predictors.native_v2.effects import regression, terms, week
from tsbatch.predictors.native_v2.effects.regression import FIT, LEVELS, MEANS, RIDGES, SHARES
from tsbatch.predictors.native_v2.effects.week import COVARIATES, PROFILE, VISITS, bin_width
from tsbatch.predictors.native_v2.fold import LARGEST, Pieces

SERIES = np.dtype(
    [
        ("fit", FIT),
        ("profile", PROFILE),
        ("negative", "i8"),
        ("unit", "f8"),  # the first size seen, which keeps squares within range
    ]
)
_WEEKS_REMEMBERED = 80


class Layout(NamedTuple):
    """How the covariates share a row of terms."""

    offsets: Ints
    """(covariates + 1,)"""
    doubts: Float64s
    """For each term, the squared t-statistic that it needs."""
    warns: Float64s
    """For each term, 1 if a value that it has never had makes the forecast uncertain."""


class Regressions(NamedTuple):
    """The state of some series. Only the first two change at a step without a value."""

    series: Records
    covariates: Records
    vectors: Float64s
    sums: Float64s
    tables: Float64s
    table_starts: Ints


@inline
def table_size(short: float, long: float, width: int) -> int:
    own = week.week_of(short, long)
    return own.days * own.bins * width


@jit
def fold_effects(
    seasons: Float64s,
    state: Regressions,
    layout: Layout,
    pieces: Pieces,
    values: Float64s,
    columns: Float64s,
    effects: Records,
) -> None:
    """Fill in `effects` for the steps of the pieces. The last column is the UTC offset."""
    count, out = len(layout.doubts), 0
    width = bin_width(len(layout.offsets) - 1, count)
    row, left = np.zeros(count + 1), np.zeros(count + 1)  # the terms, and then the series
    for piece in range(len(pieces.series)):
        own = pieces.series[piece]
        series: Record = state.series[own]
        covariates, vectors, sums = state.covariates[own], state.vectors[own], state.sums[own]
        cycle, start = week.week_of(seasons[own, 0], seasons[own, 1]), state.table_starts[own]
        bins = cycle.days * cycle.bins
        table = state.tables[own, start : start + bins * width].reshape(bins, width)
        scales, season = np.zeros(terms.SCALES), cycle.steps / (cycle.days if cycle.bins > 1 else 1)
        for step in range(pieces.starts[piece], pieces.starts[piece] + pieces.lengths[piece]):
            value, at = values[step], week.next_bin(series.profile, cycle, columns[step, -1])
            seen = abs(value) < math.inf
            week.fill_scales(series.profile, cycle, table, at, scales)
            if series.negative:  # a share of the level would mean nothing
                scales[terms.LEVEL] = 1.0
            for index in range(len(covariates)):
                terms.hold(covariates[index], columns[step, index], season)
                _fill_row(
                    series, covariates, index, layout, vectors, sums, table, at, seen, scales, row
                )
            is_known, variance = table[at, VISITS] > 0, 0.0
            if is_known:
                _subtract_averages(row, table[at], vectors[LEVELS], left)
                largest = math.inf if series.negative else 0.4 * scales[terms.LEVEL]
                variance = regression.added_variance(
                    series.fit, vectors, sums, left, layout.warns, largest
                )
            effect: Record = effects[out]
            effect.expected = effect.seen = regression.predict(vectors, row) * series.unit
            effect.doubt, out = math.sqrt(variance) * series.unit, out + 1
            if not seen:
                continue
            series.unit = series.unit or min(abs(value), LARGEST)
            row[count] = min(max(value / (series.unit or 1.0), -1e100), 1e100)
            if value < 0 and not series.negative:
                series.negative = 1
                _forget(vectors, sums, table, 0, count)
                continue
            fit, trust = series.fit, 1.0
            if is_known:
                _subtract_averages(row, table[at], vectors[LEVELS], left)
                change = regression.predict(vectors, left)
                if not series.negative:
                    week.learn_flatness(
                        series.profile, scales, change, left[count] - change, fit.noise + 1e-20
                    )
                surprise = regression.learn(fit, vectors, sums, left, variance)
                if surprise > 3 or fit.count - fit.fitted > min(
                    fit.count // 16, max(cycle.bins, 7)
                ):
                    memory = max(_WEEKS_REMEMBERED * cycle.steps, 1500.0)
                    regression.refit(fit, vectors, sums, layout.doubts, memory)
                    effect.seen = regression.predict(vectors, row) * series.unit
                usual = 4 * (fit.noise + fit.effect_variance) + 1e-300
                trust = 1 / (1 + regression.predict(vectors, left) ** 2 / usual)
            week.follow(series.profile, cycle, table[at], at, vectors[LEVELS], row, trust)


@subroutine
def _fill_row(
    series: Record,
    covariates: Records,
    index: int,
    layout: Layout,
    vectors: Float64s,
    sums: Float64s,
    table: Float64s,
    at: int,
    seen: bool,
    scales: Float64s,
    row: Float64s,
) -> None:
    """Fill in one covariate's terms. They are measured from their means, but for rare events."""
    covariate, first, stop = covariates[index], layout.offsets[index], layout.offsets[index + 1]
    usual, visits = table[at, COVARIATES + index], table[at, VISITS]
    if seen:
        if terms.note_covariate(covariate, stop - first):
            _forget(vectors, sums, table, first + terms.LINEAR * covariate.is_continuous, stop)
        table[at, COVARIATES + index] = terms.note_phase(covariate, usual, visits, len(table))
    terms.fill_terms(covariate, usual if visits else math.nan, row[first:stop])
    for term in range(first, stop):
        if seen:
            newest = 1 / (series.profile.count + 1)
            vectors[MEANS, term] += newest * (row[term] - vectors[MEANS, term])
            vectors[SHARES, term] += newest * ((row[term] != 0) - vectors[SHARES, term])
        size = row[term] - vectors[MEANS, term] * vectors[SHARES, term] ** 2
        kind = terms.scale_of(covariate, term - first)
        row[term] = min(max(size * scales[kind], -1e100), 1e100)
        if seen and size:
            # The largest value seen is unlikely to change the series by more than itself.
            size *= 0.5 * layout.doubts[term] - 1
            if series.negative and kind == terms.LEVEL:
                size /= 30 * math.sqrt(series.fit.noise) + 1
            vectors[RIDGES, term] = max(vectors[RIDGES, term], min(size * size, 1e200))


@inline
def _subtract_averages(row: Float64s, own: Float64s, levels: Float64s, left: Float64s) -> None:
    first = len(own) - len(row)
    for term in range(len(row)):
        left[term] = row[term] - own[first + term] - levels[term]


@subroutine
def _forget(vectors: Float64s, sums: Float64s, table: Float64s, first: int, stop: int) -> None:
    regression.forget(vectors, sums, first, stop)
    for at in range(len(table)):
        for term in range(first, stop):
            table[at, table.shape[1] - len(sums) + term] = 0.0
