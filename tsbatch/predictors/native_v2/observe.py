"""How one more value changes the summary of a series."""

import math

from tsbatch.arrays import Record, Records
from tsbatch.backends.cpu.llvm.lanes import ALL, total
from tsbatch.jit import inline, subroutine
from tsbatch.predictors.native_v2.clock import compare_readings
from tsbatch.predictors.native_v2.cycles import (
    MOST_BINS,
    bins_of,
    is_ready,
    level_at,
    note_zero,
    open_cycle,
    recall,
    remember,
)
from tsbatch.predictors.native_v2.experts import (
    begin_experts,
    distrust_factors,
    learn,
    start_group,
    start_trials,
)
from tsbatch.predictors.native_v2.percentiles import begin_percentiles, update_percentiles
from tsbatch.predictors.native_v2.search import FIRST_SEARCH, FOUND_BINS, keep_recent
from tsbatch.predictors.native_v2.summary import LONG, SHORT, pattern_step, seasonal_naive
from tsbatch.predictors.native_v2.support import FEW_POINTS

_GLITCH = 10.0
"""Errors beyond this many times the usual one are withheld until the next value confirms them."""


@inline
def phases_for(short: float, long: float) -> int:
    return FOUND_BINS + bins_of(short, MOST_BINS) + bins_of(long, MOST_BINS)


@subroutine
def begin(
    summary: Record, archive: Record, phases: Records, short: float, long: float, value: float
) -> None:
    """Start a zeroed summary from a series' first size."""
    if short < 2:
        short, long = long, 0.0
    summary.origin, summary.count, summary.next_search = value, 1, FIRST_SEARCH
    summary.long_season, summary.nested = long, long >= 2 and long % short == 0
    summary.cycles[SHORT].first = FOUND_BINS
    summary.cycles[LONG].first = FOUND_BINS + bins_of(short, MOST_BINS)
    archive.recent[0] = 0.0
    begin_experts(summary.experts, short, long)
    begin_percentiles(summary.percentiles, summary.experts, value)
    if short >= 2:
        bins = bins_of(short, MOST_BINS)
        open_cycle(summary.cycles[SHORT], phases, short, bins, bins // 24, 0)
    if summary.nested:
        _open_long_cycle(summary, phases, 0)


@inline
def began_with_glitch(summary: Record) -> bool:
    """Whether the first values were outliers, which shows only in how small later changes are.

    Only once, or a daily spike would start the series afresh every day.
    """
    return bool(summary.tiny_run >= 12 and summary.count <= 32 and not summary.restarted)


@subroutine
def observe_zero(summary: Record, phases: Records, baseline: Record, is_zero: bool) -> None:
    for which in range(2):
        if summary.cycles[which].bins:
            phase = phases[baseline.patterns[which].phase]
            note_zero(summary.cycles[which], phase, summary.age, is_zero)


@subroutine
def observe_size(
    summary: Record, archive: Record, phases: Records, baseline: Record, size: float
) -> None:
    """Take in the size at the step that `baseline` was for."""
    experts = summary.experts
    update_percentiles(summary.percentiles, size, baseline.unit, summary.count)
    error = _accepted_error(summary, baseline, size)
    accepted = baseline.centre if summary.withheld else size - summary.origin
    levels = (accepted - baseline.shapes[ALL]) / baseline.factors[ALL]
    change = total(baseline.weights[ALL] * (levels - experts.last[ALL])) / experts.leads[0]
    _describe_errors(summary, baseline, error, change)
    _note_surprise(summary, phases, baseline, accepted)
    if summary.clock.to_compare:
        _compare_clocks(summary, phases, baseline, size)
    keep_recent(summary, archive, accepted)
    learn(experts, levels, baseline.factors[ALL], baseline.floor, summary.count)
    summary.count += 1
    started = feed_cycles(summary, phases, baseline, accepted)
    start_trials(experts, baseline.floor, summary.count, started)


@subroutine
def feed_cycles(summary: Record, phases: Records, baseline: Record, value: float) -> bool:
    """Whether that made a cycle ready, and so started its experts."""
    started = False
    for which in range(2, -1, -1):
        cycle, step = summary.cycles[which], pattern_step(summary, which)
        if not cycle.bins:
            continue
        was_ready, is_added = is_ready(cycle), which == LONG and not summary.nested
        own = value - baseline.patterns[SHORT].slow if is_added else value
        remember(cycle, phases, step, own, summary.origin, baseline.scratch)
        if is_ready(cycle) and not was_ready:
            level, slope = level_at(cycle, step), cycle.tilt / cycle.width
            handicap = 1.15 if which == SHORT else 1.35
            start_group(summary.experts, which + 1, cycle.season, level, slope, handicap)
            started = True
            if which == SHORT and summary.long_season >= 2 and not summary.nested:
                _open_long_cycle(summary, phases, step + 1)
    return started


@inline
def _open_long_cycle(summary: Record, phases: Records, step: int) -> None:
    """A nested one is smoothed as far as the shorter, which then has the detail that it lacks."""
    short, season = summary.cycles[SHORT], summary.long_season
    bins = bins_of(season, MOST_BINS)
    reach = round(short.reach * short.width * bins / season) if summary.nested else bins // 28
    open_cycle(summary.cycles[LONG], phases, season, bins, reach, step)


@inline
def _accepted_error(summary: Record, baseline: Record, size: float) -> float:
    """Withhold a lone glitch, move the origin after a lasting jump, and give the error left."""
    error: float = size - summary.origin - baseline.centre
    step, usual = abs(size - summary.origin - summary.last), summary.experts.trials[0].error[0]
    if step > 0:
        is_tiny = 10 * step * summary.count < summary.peak
        summary.tiny_run = summary.tiny_run + 1 if is_tiny else 0
    limit: float = max(_GLITCH * baseline.unit, 1.5 * summary.peak)
    if summary.count < max(summary.cycles[SHORT].season, 12):
        limit *= 8  # peaks in the first season cannot be predicted yet
    earlier, summary.withheld = summary.withheld, 0.0
    summary.peak *= 1 - 0.25 / summary.experts.error_memory
    summary.jumped *= 1 - 1 / summary.experts.lengths[-2]
    summary.disturbed = summary.disturbed + 1 if abs(error) > limit else 0
    # Both remedies feed the experts their own forecast, which would run away if it went on.
    if summary.count <= FEW_POINTS or not usual or not 0 < summary.disturbed <= 4:
        summary.peak = max(summary.peak, abs(error))
    elif abs(error - earlier) < 0.3 * abs(error):
        summary.origin += error
        summary.jumped += error
        if abs(error) > size - error and not summary.support.negative:  # too much to scale by
            distrust_factors(summary.experts, abs(error))
        error = math.copysign(3 * baseline.unit, error)
    else:
        summary.withheld = error
        summary.peak = min(abs(error), 2 * limit)  # so that what recurs is soon accepted
        error = math.copysign(3 * baseline.unit, error)
    summary.last = size - summary.origin
    return error


@inline
def _describe_errors(summary: Record, baseline: Record, error: float, change: float) -> None:
    newest, lengths = 1 / summary.count, summary.experts.lengths
    for index, memory in enumerate((2.5, lengths[3], lengths[4], lengths[6])):
        summary.slopes[index] += max(newest, 1 / memory) * (change - summary.slopes[index])
    for index, rate in enumerate((0.5, 0.15, 0.04)):
        held = summary.volatilities[index]
        summary.volatilities[index] += max(newest, rate) * (abs(error) - held)
    size = min(max(error / baseline.unit, -5.0), 5.0)
    before = min(max(summary.errors[0] / baseline.unit, -2.0), 2.0)
    rate = max(newest, 0.5 / summary.experts.error_memory)
    summary.evenness += rate * (min(abs(size), 0.5) - summary.evenness)
    summary.sign += rate * (min(max(4 * size, -1.0), 1.0) - summary.sign)
    summary.skew += rate * (size * abs(size) - summary.skew)
    summary.persistence += rate * (before * min(max(size, -2.0), 2.0) - summary.persistence)
    summary.errors[1], summary.errors[0] = summary.errors[0], error
    summary.bias += 0.15 * (error - summary.bias)


@inline
def _note_surprise(summary: Record, phases: Records, baseline: Record, value: float) -> None:
    for which in range(2):
        if is_ready(summary.cycles[which]):
            difference = value - seasonal_naive(summary, baseline, which)
            summary.differences[which] += 0.35 * (difference - summary.differences[which])
    cycle = summary.cycles[SHORT]
    surprise = value - baseline.seasonal - summary.level
    summary.level += surprise / min(summary.count + 1, max(cycle.season, 4.0))
    if cycle.bins:
        phase: Record = phases[baseline.patterns[SHORT].phase]
        summary.surprise, summary.old_surprise = surprise, phase.surprise
        phase.surprise += (surprise - phase.surprise) / cycle.width


@inline
def _compare_clocks(summary: Record, phases: Records, baseline: Record, size: float) -> None:
    clock, pattern = summary.clock, baseline.scratch
    cycle = summary.cycles[LONG if summary.nested and is_ready(summary.cycles[LONG]) else SHORT]
    recall(cycle, phases, summary.age + clock.shift, pattern)
    by_sun = pattern.slow
    recall(cycle, phases, summary.age + clock.shift + clock.change, pattern)
    compare_readings(clock, size, pattern.slow, by_sun)
