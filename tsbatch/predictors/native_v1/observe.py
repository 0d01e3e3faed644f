"""How one more value changes the summary of a series."""

import math

from tsbatch.arrays import Record, Records
from tsbatch.jit import inline
from tsbatch.predictors.native_v1.cycles import MAX_BINS, bins_of, can_start, remember, start
from tsbatch.predictors.native_v1.summary import (
    LATEST,
    PER_CYCLE,
    PLAIN,
    SHAPE,
    TRACKS,
    is_blank,
    is_level_free,
)

_OUTLIER = 10.0
"""Errors beyond this many times the usual one are withheld until the next value confirms them."""


@inline
def begin(summary: Record, short: float, long: float, value: float) -> None:
    """Start a zeroed summary from a series' first value."""
    if short < 2:
        short, long = long, 0.0
    for which in range(2):
        cycle = summary.cycles[which]
        cycle.season = long if which else short
        cycle.bins = bins_of(cycle.season)
        cycle.first = which * summary.cycles[0].bins
    summary.nested = 2 <= long <= MAX_BINS and long % short == 0
    summary.window = min(max(short, 8.0), 128.0)
    summary.error_window = min(max(3 * short, long if long <= 7 * short else 0.0, 24.0), 512.0)
    summary.origin = summary.value = value
    summary.tracks[PLAIN].count = 1


@inline
def began_with_glitch(summary: Record) -> bool:
    """Whether the first values were outliers, which shows only in how small later changes are."""
    return bool(summary.tiny_run >= 12 and summary.count <= 32)


@inline
def observe(summary: Record, phases: Records, baseline: Record, value: float) -> None:
    """Take in the value of the step that `baseline` was for."""
    error = _accepted_error(summary, baseline, value) if summary.count else 0.0
    accepted = baseline.blend if summary.withheld else value - summary.origin
    _note_kind(summary, value)
    if summary.count:
        _update_slopes(summary, baseline, accepted)
        _update_tracks(summary, baseline, accepted)
        summary.jitter += 0.25 * (abs(error - summary.residuals[0]) - summary.jitter)
        summary.residuals[1], summary.residuals[0] = summary.residuals[0], error
        summary.bias += 0.15 * (error - summary.bias)
        summary.volatility += max(1 / summary.count, 0.15) * (abs(error) - summary.volatility)
    summary.count += 1
    memory = 8 * max(summary.cycles[0].season, 8.0)
    summary.long_level += max(1 / summary.count, 1 / memory) * (accepted - summary.long_level)
    for which in range(2):
        cycle = summary.cycles[which]
        if cycle.bins:
            own = accepted - which * baseline.carried
            remember(cycle, phases, summary.age, own, abs(error))
            if can_start(cycle, summary.age + 1):
                start(cycle, phases, baseline.unit)
                _start_tracks(summary, which)
    summary.age += 1
    summary.gap = 0


@inline
def _accepted_error(summary: Record, baseline: Record, value: float) -> float:
    """Withhold a lone glitch, move the origin after a lasting jump, and give the error left."""
    error: float = value - summary.origin - baseline.blend
    limit: float = max(_OUTLIER * baseline.unit * math.sqrt(summary.gap + 1), 1.5 * summary.peak)
    if summary.count < max(summary.cycles[0].season, 12):
        limit *= 8  # peaks in the first season cannot be predicted yet
    earlier, summary.withheld = summary.withheld, 0.0
    summary.peak *= 1 - 0.25 / summary.error_window
    if is_blank(summary) or abs(error) <= limit:
        summary.peak = max(summary.peak, abs(error))
        return error
    if abs(error - earlier) < 0.3 * abs(error):
        summary.origin += error
    else:
        summary.withheld = error
        summary.peak = min(abs(error), 2 * limit)  # so that what recurs is soon accepted
    return math.copysign(3 * baseline.unit, error)


@inline
def _note_kind(summary: Record, value: float) -> None:
    """Keep track of signs, zeros, repeats and resolution."""
    step = abs(value - summary.value)
    summary.value = value
    summary.negative |= value < 0
    summary.fractional |= abs(value) < 2.0**52 and value != math.floor(value)
    if step > 0:
        if not summary.varied or step < 0.99 * summary.finest_step:
            summary.finest_step, summary.finest_count = step, 0
        summary.finest_count += step < 1.01 * summary.finest_step
        summary.varied, summary.run = 1, 0
        is_tiny = 100 * step < summary.tracks[PLAIN].last_error
        summary.tiny_run = summary.tiny_run + 1 if is_tiny else 0
    elif summary.count:
        summary.tied |= value != 0
        summary.run += 1
    seen, zero = summary.count + 1, value == 0
    summary.zeros += zero
    summary.zero_rates[0] += max(1 / seen, 0.15) * (zero - summary.zero_rates[0])
    summary.zero_rates[1] += max(1 / seen, 0.03) * (zero - summary.zero_rates[1])
    if not zero and not summary.withheld:
        summary.size += max(1 / (seen - summary.zeros), 0.1) * (value - summary.size)


@inline
def _update_slopes(summary: Record, baseline: Record, value: float) -> None:
    change, total = 0.0, 1e-300
    for index in range(0, TRACKS, PER_CYCLE):
        if summary.tracks[index].count:
            weight = baseline.weights[index]
            change += weight * (value - baseline.references[index] - summary.tracks[index].last)
            total += weight
    steps, cycle, slopes = summary.gap + 1, summary.cycles[0], summary.slopes
    change /= total * steps
    newest = 1 / summary.count
    slopes[0] += max(newest, 0.3) * (change - slopes[0])
    slopes[1] += max(newest, 1 / summary.window) * (change - slopes[1])
    if cycle.ready:  # the change over a whole season is free of the seasonal pattern
        change = (value - baseline.references[LATEST]) / max(cycle.season, steps)
    memory = min(summary.count, 8 * max(cycle.season, 6.0))
    slopes[2] += (change - slopes[2]) / memory
    noise = summary.tracks[PLAIN].last_error
    if summary.tracks[SHAPE].count:
        noise = min(noise, summary.tracks[SHAPE].last_error)
    evidence = (memory - 1) * min(abs(slopes[2]) / (noise + baseline.floor), 1e6) ** 2
    summary.drift = slopes[2] * evidence / (evidence + 4)
    summary.drift_span = memory * (1 + evidence) / 2


@inline
def _update_tracks(summary: Record, baseline: Record, value: float) -> None:
    fast_rate = 0.9 / math.sqrt(summary.window)
    for index in range(TRACKS):
        track = summary.tracks[index]
        if not track.count:
            continue
        trend = baseline.trends[index] if is_level_free(index) else 0.0
        left = value - baseline.references[index]
        fast, slow = track.fast + trend, track.slow + trend
        rate = 1 / min(track.count, summary.error_window)
        step = abs(left - track.last - trend) / math.sqrt(summary.gap + 1)
        track.last_error += rate * (step - track.last_error)
        track.fast_error += rate * (abs(left - fast) - track.fast_error)
        track.slow_error += rate * (abs(left - slow) - track.slow_error)
        track.count += 1
        track.last = left
        track.fast = fast + max(1 / track.count, fast_rate) * (left - fast)
        track.slow = slow + (left - slow) / min(track.count, summary.window)


@inline
def _start_tracks(summary: Record, which: int) -> None:
    """A season's tracks start with errors a little above those of the best running track."""
    best = summary.tracks[PLAIN]
    if which and summary.tracks[SHAPE].slow_error < best.slow_error:
        best = summary.tracks[SHAPE]
    for index in range(PER_CYCLE * which + 1, PER_CYCLE * which + PER_CYCLE + 1):
        track = summary.tracks[index]
        track.count = 2
        level = summary.cycles[which].level if is_level_free(index) else 0.0
        track.last = track.fast = track.slow = level
        track.last_error = 1.2 * best.last_error
        track.fast_error = 1.2 * best.fast_error
        track.slow_error = 1.2 * best.slow_error
