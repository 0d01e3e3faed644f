"""The effects as a resumable fold, which runs ahead of the features' own."""

import math
from typing import NamedTuple

import numpy as np

from tsbatch.arrays import Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit, subroutine
from tsbatch.predictors.native_v2.effects import regression, terms, week
from tsbatch.predictors.native_v2.effects.regression import FIT, LEVELS, MEANS, RIDGES, SHARES
from tsbatch.predictors.native_v2.effects.selection import MAIN
from tsbatch.predictors.native_v2.effects.week import (
    COVARIATES,
    PROFILE,
    USUAL,
    VISITS,
    Week,
    bin_width,
)
from tsbatch.predictors.native_v2.fold import LARGEST, Pieces

SERIES = np.dtype(
    [
        ("fit", FIT),
        ("profile", PROFILE),
        ("steps", "i8"),
        ("signed", "i8"),
        ("negatives", "f8"),  # their number of late
        ("unit", "f8"),  # the first size seen, which keeps squares within range; 0 before it
        ("largest", "f8", 2),  # the two largest sizes
        ("excess", "f8"),  # by which the last error passed the limit for a glitch
    ]
)
_WEEKS_REMEMBERED, _STEPS_REMEMBERED = 80, 1500.0
_GLITCH = 10.0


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


class _One(NamedTuple):
    """The state of one series, and room for the step at hand."""

    series: Record
    covariates: Records
    vectors: Float64s
    sums: Float64s
    table: Float64s
    week: Week
    layout: Layout
    scales: Float64s
    row: Float64s
    """The terms, and then the series."""
    left: Float64s
    """The row, less its averages."""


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
    count, out, blank = len(layout.doubts), 0, np.zeros(1, SERIES)
    width = bin_width(len(layout.offsets) - 1, count)
    for piece in range(len(pieces.series)):
        own = pieces.series[piece]
        cycle, start = week.week_of(seasons[own, 0], seasons[own, 1]), state.table_starts[own]
        table = state.tables[own, start : start + cycle.days * cycle.bins * width].reshape(
            -1, width
        )
        series: Record = state.series[own]
        covariates, vectors, sums = state.covariates[own], state.vectors[own], state.sums[own]
        scales, row, left = np.zeros(terms.SCALES), np.zeros(count + 1), np.zeros(count + 1)
        one = _One(series, covariates, vectors, sums, table, cycle, layout, scales, row, left)
        for step in range(pieces.starts[piece], pieces.starts[piece] + pieces.lengths[piece]):
            value, at = values[step], week.bin_at(cycle, series.steps, columns[step, -1])
            # Zeros before a launch would pass for a series without noise.
            seen = abs(value) < math.inf and (value != 0 or series.unit > 0)
            variance = _predict(one, at, columns[step], seen)
            effect: Record = effects[out]
            effect.expected = regression.predict(one.vectors, one.row) * series.unit
            effect.doubt, effect.seen = math.sqrt(variance) * series.unit, effect.expected
            if seen and _must_restart(one, value):
                blank[0]["steps"], blank[0]["signed"] = series.steps, series.signed
                state.series[own] = blank[0]
                _forget(one, 0, count + 1)
                _clear(table)
            elif seen:
                _observe(one, at, variance)
                effect.seen = regression.predict(one.vectors, one.row) * series.unit
            series.steps += 1
            out += 1


@subroutine
def _predict(one: _One, at: int, covariates: Float64s, seen: bool) -> float:
    """Fill in a step's terms. Gives the variance that their effect adds."""
    week.fill_scales(
        one.series.profile, one.series.signed != 0, one.week, one.table, at, one.scales
    )
    if one.series.signed:  # a share of the level would mean nothing
        one.scales[terms.LEVEL] = 1.0
    season = one.week.steps / (one.week.days if one.week.bins > 1 else 1)
    for index in range(len(one.covariates)):
        terms.hold(one.covariates[index], covariates[index], season)
        _fill_terms(one, index, at, seen)
    if not one.table[at, VISITS]:
        return 0.0
    _subtract_averages(one, at)
    largest = math.inf if one.series.signed else 0.4 * one.scales[terms.LEVEL]
    fit, warns = one.series.fit, one.layout.warns
    return regression.added_variance(fit, one.vectors, one.sums, one.left, warns, largest)


@subroutine
def _must_restart(one: _One, value: float) -> bool:
    """Put a value in the row. Gives whether it shows that all which was learnt is unsound."""
    series = one.series
    series.unit = series.unit or min(abs(value), LARGEST)
    one.row[-1] = min(max(value / series.unit, -1e100), 1e100)
    series.negatives += (value < 0) - 0.01 * series.negatives
    if not series.signed and series.negatives > min(0.2 * series.profile.count, 4.0):
        series.signed = 1  # it is more than a refund or two
        return True
    # Before there are errors to judge by, a glitch shows only by dwarfing all other values.
    size, largest = abs(one.row[-1]), series.largest
    largest[0], largest[1] = max(largest[0], size), max(largest[1], min(largest[0], size))
    return bool(series.profile.count == int(2 * one.week.steps) + 8 and largest[0] > 8 * largest[1])


@inline
def _observe(one: _One, at: int, variance: float) -> None:
    series, fit, vectors, left, trust = one.series, one.series.fit, one.vectors, one.left, 1.0
    if one.table[at, VISITS]:
        _subtract_averages(one, at)
        change = regression.predict(vectors, left)
        error, limit = left[-1] - change, _GLITCH * regression.spread(fit, variance)
        if not series.signed:
            week.learn_flatness(series.profile, one.scales, change, error, fit.noise + 1e-20)
        surprise = regression.learn(fit, vectors, one.sums, left, variance)
        if surprise > 3 or fit.count - fit.fitted > min(fit.count // 16, max(one.week.bins, 7)):
            memory = max(_WEEKS_REMEMBERED * one.week.steps, _STEPS_REMEMBERED)
            regression.refit(fit, vectors, one.sums, one.layout.doubts, memory)
        # A lone wild value, which no term explains, is kept out of the averages.
        error = left[-1] - regression.predict(vectors, left)
        excess = error - min(max(error, -limit), limit)
        one.row[-1] -= excess if excess * series.excess <= 0 else 0.0
        series.excess = excess
        usual = 4 * (fit.noise + fit.effect_variance) + 1e-300
        trust = 1 / (1 + regression.departure(vectors, left) ** 2 / usual)
    week.follow(series.profile, one.week, one.table[at], at, vectors[LEVELS], one.row, trust)


@subroutine
def _fill_terms(one: _One, index: int, at: int, seen: bool) -> None:
    covariate, vectors, row, series = one.covariates[index], one.vectors, one.row, one.series
    first, stop = one.layout.offsets[index], one.layout.offsets[index + 1]
    usual, visits = one.table[at, COVARIATES + index], one.table[at, VISITS]
    if seen:
        if terms.note_covariate(covariate, stop - first):
            _forget(one, first + terms.LINEAR * covariate.is_continuous, stop)
        one.table[at, COVARIATES + index] = terms.note_phase(
            covariate, usual, visits, len(one.table)
        )
    terms.fill_terms(covariate, usual if visits else math.nan, row[first:stop])
    for term in range(first, stop):
        if seen:
            newest = 1 / (series.profile.count + 1)
            vectors[MEANS, term] += newest * (row[term] - vectors[MEANS, term])
            vectors[SHARES, term] += newest * ((row[term] != 0) - vectors[SHARES, term])
        # A term is measured from its mean, unless it is mostly zero: an event has its own origin.
        size = row[term] - vectors[MEANS, term] * vectors[SHARES, term] ** 2
        scale = terms.scale_of(covariate, term - first)
        row[term] = min(max(size * one.scales[scale], -1e100), 1e100)
        if seen and size:
            # At its largest, a main term may well double the series. A detail does less.
            likely = 2.0 if one.layout.doubts[term] <= MAIN else 0.8
            if series.signed and scale == terms.LEVEL:
                likely *= 30 * math.sqrt(series.fit.noise) + 1
            vectors[RIDGES, term] = max(vectors[RIDGES, term], min((size / likely) ** 2, 1e200))


@inline
def _subtract_averages(one: _One, at: int) -> None:
    first = one.table.shape[1] - len(one.row)
    for term in range(len(one.row)):
        one.left[term] = one.row[term] - one.table[at, first + term] - one.vectors[LEVELS, term]


@subroutine
def _forget(one: _One, first: int, stop: int) -> None:
    regression.forget(one.vectors, one.sums, first, stop)
    for at in range(len(one.table)):
        for term in range(first, stop):
            one.table[at, one.table.shape[1] - len(one.row) + term] = 0.0


@inline
def _clear(table: Float64s) -> None:
    for at in range(len(table)):
        table[at, VISITS] = table[at, USUAL] = 0.0
