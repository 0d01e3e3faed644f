"""A running summary of a series, and the baseline forecast that follows from it.

Seven simple forecasters run side by side. Each takes a reference (nothing, or the latest value,
profile or shape of either season) and tracks the level of what is left. They are blended by their
recent errors. The network only has to correct that blend, which is why a small one is enough.
"""

import math

import numpy as np

from tsbatch.arrays import Record, Records
from tsbatch.jit import inline
from tsbatch.predictors.native_v1.cycles import CYCLE, phase_at, position

PLAIN, LATEST, PROFILE, SHAPE = 0, 1, 2, 3
"""Indices of the tracks. Those of the longer season are `PER_CYCLE` further on."""
PER_CYCLE = 3
TRACKS = 1 + 2 * PER_CYCLE
FEW_POINTS = 3

TRACK = np.dtype(
    [
        ("count", "i8"),  # 0: not in use yet
        *((level, "f8") for level in ("last", "fast", "slow")),
        *((error, "f8") for error in ("last_error", "fast_error", "slow_error")),
    ]
)
SUMMARY = np.dtype(
    [
        ("cycles", CYCLE, 2),
        ("tracks", TRACK, TRACKS),
        ("nested", "i8"),  # whether the longer season's bins resolve the shorter season
        ("window", "f8"),  # steps that the slow levels remember
        ("error_window", "f8"),
        ("age", "i8"),  # steps since the first value
        ("gap", "i8"),  # missing steps since the last value
        ("count", "i8"),
        ("origin", "f8"),  # levels are kept relative to this, so a shift moves them all at once
        ("value", "f8"),  # the last one, as given
        ("long_level", "f8"),
        ("slopes", "f8", 3),  # fast, medium, slow
        ("drift", "f8"),  # as much of the slow slope as stands out from the noise
        ("drift_span", "f8"),  # the steps that it can be trusted for
        ("residuals", "f8", 2),  # the last two errors of the blend
        ("bias", "f8"),
        ("volatility", "f8"),
        ("jitter", "f8"),  # how much the error changes from step to step
        ("peak", "f8"),  # the largest error of late
        ("withheld", "f8"),  # the part of the last value that was held back as a possible outlier
        ("tiny_run", "i8"),  # changes in a row that were tiny beside the usual error
        ("varied", "i8"),  # whether the value has ever changed
        ("negative", "i8"),
        ("fractional", "i8"),
        ("tied", "i8"),  # whether a value other than zero has come twice in a row
        ("finest_step", "f8"),
        ("finest_count", "i8"),
        ("run", "i8"),  # repeats of the last value
        ("zeros", "i8"),
        ("zero_rates", "f8", 2),  # fast, slow
        ("size", "f8"),  # of the values that are not zero
    ]
)
BASELINE = np.dtype(
    [
        ("places", "f8", 2),  # the position in each season, in bins
        ("spreads", "f8", 2),
        ("references", "f8", TRACKS),
        ("trends", "f8", TRACKS),  # what the drift adds to each by then
        ("errors", "f8", TRACKS),
        ("weights", "f8", TRACKS),
        ("carried", "f8"),  # the shorter season's shape, where the longer one leaves it out
        ("blend", "f8"),  # relative to the origin
        ("floor", "f8"),  # the least error to assume
        ("unit", "f8"),  # the size of error to expect
    ]
)


@inline
def is_level_free(track: int) -> bool:
    """Whether a track's reference has no level in it, so the track follows level and trend."""
    return track % PER_CYCLE == 0


@inline
def is_blank(summary: Record) -> bool:
    """Whether there is too little to learn from: a few points, or one value repeated."""
    return bool(summary.count <= FEW_POINTS or not summary.varied)


@inline
def grain(summary: Record) -> float:
    """The resolution of the values, or 0 if they seem continuous."""
    if not summary.fractional:
        return 1.0
    return summary.finest_step if summary.tied and summary.finest_count > 1 else 0.0


@inline
def fill_baseline(summary: Record, phases: Records, baseline: Record) -> None:
    """Work out the baseline forecast of the next step."""
    _recall_references(summary, phases, baseline)
    level = abs(summary.origin + summary.tracks[PLAIN].last)
    floor = max(1e-3 * summary.tracks[PLAIN].slow_error, 0.01 * summary.peak, 1e-14 * level, 1e-300)
    if summary.varied:
        floor = max(floor, 0.05 * grain(summary))
    if is_blank(summary):
        floor = max(floor, 0.4 * (level if level > 0 else 1.0) / summary.count**1.5)

    # Judge a track by its quick levels one step ahead, and by its slow level far ahead.
    far = summary.gap / (summary.gap + 0.25 * summary.window)
    least = math.inf
    for index in range(TRACKS):
        track = summary.tracks[index]
        near = min(track.last_error, track.fast_error)
        error = near + far * (track.slow_error - near) + floor
        baseline.errors[index] = error if track.count else math.inf
        least = min(least, baseline.errors[index])

    total = blend = 0.0
    for index in range(TRACKS):
        track = summary.tracks[index]
        weight = baseline.weights[index] = (least / baseline.errors[index]) ** 6
        if weight > 0:
            odds = ((track.last_error + floor) / (track.fast_error + floor)) ** 4
            level = track.fast + (track.last - track.fast) / (1 + odds)
            blend += weight * (baseline.references[index] + baseline.trends[index] + level)
            total += weight
    baseline.blend, baseline.floor, baseline.unit = blend / total, floor, least


@inline
def _recall_references(summary: Record, phases: Records, baseline: Record) -> None:
    drift = summary.drift / (1 + summary.gap / (summary.drift_span + 1))
    trend = drift * (summary.gap + 1)
    baseline.references[PLAIN], baseline.trends[PLAIN], baseline.carried = 0.0, trend, 0.0
    for which in range(2):
        cycle, first = summary.cycles[which], PER_CYCLE * which
        if not cycle.ready:
            continue
        baseline.places[which] = position(cycle, summary.age)
        latest, profile, shape, spread = phase_at(cycle, phases, baseline.places[which])
        baseline.spreads[which] = spread
        baseline.references[first + LATEST] = latest + baseline.carried
        baseline.references[first + PROFILE] = profile + baseline.carried
        baseline.references[first + SHAPE] = shape + baseline.carried
        reused = drift * cycle.season * math.floor(summary.gap / cycle.season)
        baseline.trends[first + LATEST] = baseline.trends[first + PROFILE] = reused
        baseline.trends[first + SHAPE] = trend
        if which == 0 and not summary.nested:
            baseline.carried = shape
