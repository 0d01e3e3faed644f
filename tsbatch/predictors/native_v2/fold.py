"""The features as a resumable fold: `(state, steps) -> (state, rows)`.

Feeding a series in pieces gives the same bits as feeding it whole.
"""

import math
from typing import NamedTuple

import numpy as np

from tsbatch.arrays import Float32s, Float64s, Ints, Record, Records
from tsbatch.jit import inline, jit, subroutine
from tsbatch.predictors.native_v2.clock import set_clock
from tsbatch.predictors.native_v2.dates import begin_day, effect_of_day, end_day
from tsbatch.predictors.native_v2.experts import step_trials
from tsbatch.predictors.native_v2.features import describe, fill_basis, own_share
from tsbatch.predictors.native_v2.observe import (
    began_with_glitch,
    begin,
    feed_cycles,
    observe_size,
    observe_zero,
)
from tsbatch.predictors.native_v2.search import search
from tsbatch.predictors.native_v2.summary import BASELINE, SHORT, SUMMARY, fill_baseline
from tsbatch.predictors.native_v2.support import has_zeros, note_value

LARGEST = 1e280
"""Values are cut down to this, which leaves room for sums and extrapolation."""
_INTERMITTENT = 0.7
"""Where a smaller share of values than this is not zero, covariates change that share too."""

EFFECT = np.dtype([("expected", "f8"), ("doubt", "f8"), ("seen", "f8")])
"""What the covariates add to a step, with its standard deviation, and as judged by its value."""


class Pieces(NamedTuple):
    """Piece i is the `lengths[i]` steps from `starts[i]` on, and belongs to `series[i]`."""

    series: Ints
    starts: Ints
    lengths: Ints


@jit
def fold(
    seasons: Float64s,
    summaries: Records,
    archives: Records,
    all_phases: Records,
    pieces: Pieces,
    values: Float64s,
    columns: Float64s,
    day_column: int,
    effects: Records,
    rows: Float32s,
    bases: Records,
) -> None:
    """`effects`, `rows` and `bases` have an item for each step of the pieces, or none at all.

    If there is a column `day_column`, it holds each step's day, and the next its UTC offset.
    """
    # A record does not keep its array alive, so these are indexed inside the loop.
    baselines, zeroed, no_effects = np.zeros(1, BASELINE), np.zeros(1, SUMMARY), np.zeros(1, EFFECT)
    out = 0
    for piece in range(len(pieces.series)):
        own = pieces.series[piece]
        summary: Record = summaries[own]
        archive, phases, baseline = archives[own], all_phases[own], baselines[0]
        for step in range(pieces.starts[piece], pieces.starts[piece] + pieces.lengths[piece]):
            value, effect = values[step], effects[out] if len(effects) else no_effects[0]
            day = offset = math.nan
            if day_column < columns.shape[1]:
                day, offset = columns[step, day_column], columns[step, day_column + 1]
            _predict(summary, archive, phases, baseline, day, offset, effect)
            if len(rows):
                fill_basis(summary, baseline, bases[out])
                if summary.count:
                    describe(summary, phases, baseline, rows[out])
            out += 1
            summary.silence += 1
            if abs(value) < math.inf:
                if began_with_glitch(summary):
                    zeroed[0]["support"]["negative"] = summary.support.negative
                    summaries[own], summary.restarted = zeroed[0], 1
                value = min(max(value, -LARGEST), LARGEST)
                if not summary.count and abs(offset) < math.inf:
                    summary.clock.offset = offset
                _observe(summary, archive, phases, baseline, seasons[own], value, effect)
                if summary.count and summary.count == summary.next_search:
                    search(summary, archive, phases, baseline)
            if summary.count:
                summary.age += 1
                step_trials(summary.experts)


@subroutine
def _predict(
    summary: Record,
    archive: Record,
    phases: Records,
    baseline: Record,
    day: float,
    offset: float,
    effect: Record,
) -> None:
    if not summary.count:
        return
    set_clock(summary.clock, offset, summary.cycles[SHORT].season, summary.origin + summary.level)
    fill_baseline(summary, phases, baseline)
    baseline.share = _nonzero_share(summary, phases, baseline)
    is_intermittent = baseline.share < _INTERMITTENT
    baseline.shift = 0.0 if is_intermittent else effect.expected
    baseline.lift, baseline.doubt = effect.expected - baseline.shift, effect.doubt
    today = summary.today
    if not math.isnan(day) and day != today.day:
        if today.steps:
            summary.yesterday = today
        begin_day(today, archive.dates, day, baseline.centre - baseline.seasonal)
    scale = _scale_of_dates(summary, baseline)
    added = effect_of_day(today, scale)
    if added:
        baseline.shift += added if summary.support.negative else max(added, -scale)
        baseline.doubt = math.hypot(baseline.doubt, today.doubt * scale)


@subroutine
def _observe(
    summary: Record,
    archive: Record,
    phases: Records,
    baseline: Record,
    seasons: Float64s,
    value: float,
    effect: Record,
) -> None:
    support = summary.support
    summary.silence = 0
    if not summary.count:
        note_value(support, value)
        if value != 0 or support.negative:
            begin(summary, archive, phases, seasons[0], seasons[1], value - effect.seen)
            feed_cycles(summary, phases, baseline, 0.0)
        return
    centre, size = summary.origin + baseline.centre, value - baseline.shift
    if summary.today.known:
        _note_date(summary, archive, baseline, value - effect.seen)
    if baseline.share >= _INTERMITTENT:
        size -= effect.seen - effect.expected
    elif abs(effect.seen) > 0.5 * baseline.share * abs(centre):
        return  # an effect cannot be taken off a zero, so such a step is left out
    is_zero = value == 0 and not support.negative
    if is_zero and size > 0.5 * centre:  # a closure that was due says nothing of other days
        return
    note_value(support, value)
    if has_zeros(support):
        observe_zero(summary, phases, baseline, is_zero)
    if not is_zero:
        if baseline.doubt:
            size = centre + (size - centre) * own_share(baseline.unit, baseline.doubt)
        observe_size(summary, archive, phases, baseline, size)


@inline
def _nonzero_share(summary: Record, phases: Records, baseline: Record) -> float:
    if not has_zeros(summary.support):
        return 1.0
    zeros = summary.support.zero_rates[2]
    if summary.cycles[SHORT].bins:
        zeros = phases[baseline.patterns[SHORT].phase]["slow_zeros"]
    return float(max(1 - zeros, 0.02))


@inline
def _scale_of_dates(summary: Record, baseline: Record) -> float:
    if summary.support.negative:
        return float(summary.percentiles.spreads[-2])
    return float(max(summary.origin + baseline.centre, 0.0))


@inline
def _note_date(summary: Record, archive: Record, baseline: Record, value: float) -> None:
    """A day is learnt from at the next value, since a forecast must not write to the archive."""
    today, share = summary.today, baseline.share
    if summary.yesterday.steps:
        end_day(summary.yesterday, archive.dates)
    today.steps += 1
    today.error += value - share * (summary.origin + today.level + baseline.seasonal)
    today.scale += share * _scale_of_dates(summary, baseline)
