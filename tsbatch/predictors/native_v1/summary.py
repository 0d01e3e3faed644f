"""A running summary of a series, and the rough forecast that follows from it.

Seven simple forecasters run side by side. Each takes a reference (nothing, or the latest value,
profile or shape of either season) and tracks the level of what is left. They are blended by their
recent errors. The network only has to correct that blend, which is why a small one is enough.
"""

import math

import numpy as np

from tsbatch.arrays import Record, Records
from tsbatch.jit import inline
from tsbatch.predictors.native_v1.cycles import CYCLE, position, recall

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
        ("clock", "i8"),  # steps since the first value
        ("gap", "i8"),  # missing steps since the last value
        ("count", "i8"),
        ("origin", "f8"),  # levels are kept relative to this, so a shift moves them all at once
        ("value", "f8"),  # the last one, as given
        ("long_level", "f8"),
        ("slopes", "f8", 3),  # fast, medium, slow
        ("drift", "f8"),  # as much of the slow slope as stands out from the noise
        ("drift_span", "f8"),  # the steps that it can be trusted for
        ("surprises", "f8", 2),  # the last two errors of the blend
        ("bias", "f8"),
        ("volatility", "f8"),
        ("jitter", "f8"),  # how much the error changes from step to step
        ("peak", "f8"),  # the largest error of late
        ("withheld", "f8"),  # the part of the last value that was too wild to believe yet
        ("calm", "i8"),
        ("varied", "i8"),
        ("negative", "i8"),
        ("fractional", "i8"),
        ("tied", "i8"),
        ("finest_step", "f8"),
        ("finest_count", "i8"),
        ("run", "i8"),  # repeats of the last value
        ("zeros", "i8"),
        ("zero_rates", "f8", 2),  # fast, slow
        ("size", "f8"),  # of the values that are not zero
    ]
)
OUTLOOK = np.dtype(
    [
        ("places", "f8", 2),
        ("spreads", "f8", 2),
        ("references", "f8", TRACKS),
        ("trends", "f8", TRACKS),  # what the drift adds to each by then
        ("errors", "f8", TRACKS),
        ("weights", "f8", TRACKS),
        ("carried", "f8"),  # the shorter season's shape, where the longer one leaves it out
        ("blend", "f8"),  # relative to the origin
        ("floor", "f8"),
        ("unit", "f8"),  # the size of error to expect
    ]
)


@inline
def is_level_free(track: int) -> bool:
    """Whether a track's reference leaves the series' whole level, and so its trend, to track."""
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
def look_ahead(summary: Record, phases: Records, outlook: Record) -> None:
    """Fill in the outlook for the next step."""
    _recall_references(summary, phases, outlook)
    level = abs(summary.origin + summary.tracks[PLAIN].last)
    floor = max(1e-3 * summary.tracks[PLAIN].slow_error, 0.01 * summary.peak, 1e-14 * level, 1e-300)
    if summary.varied:
        floor = max(floor, 0.05 * grain(summary))
    if is_blank(summary):
        floor = max(floor, 0.4 * (level if level > 0 else 1.0) / summary.count**1.5)

    # Far ahead, a track is as good as its slow level; one step ahead, as its quick ones.
    far = summary.gap / (summary.gap + 0.25 * summary.window)
    least = math.inf
    for index in range(TRACKS):
        track = summary.tracks[index]
        near = min(track.last_error, track.fast_error)
        error = near + far * (track.slow_error - near) + floor
        outlook.errors[index] = error if track.count else math.inf
        least = min(least, outlook.errors[index])

    total = blend = 0.0
    for index in range(TRACKS):
        track = summary.tracks[index]
        weight = outlook.weights[index] = (least / outlook.errors[index]) ** 6
        if weight > 0:
            odds = ((track.last_error + floor) / (track.fast_error + floor)) ** 4
            level = track.fast + (track.last - track.fast) / (1 + odds)
            blend += weight * (outlook.references[index] + outlook.trends[index] + level)
            total += weight
    outlook.blend, outlook.floor, outlook.unit = blend / total, floor, least


@inline
def _recall_references(summary: Record, phases: Records, outlook: Record) -> None:
    drift = summary.drift / (1 + summary.gap / (summary.drift_span + 1))
    trend = drift * (summary.gap + 1)
    outlook.references[PLAIN], outlook.trends[PLAIN], outlook.carried = 0.0, trend, 0.0
    for which in range(2):
        cycle, first = summary.cycles[which], PER_CYCLE * which
        if not cycle.ready:
            continue
        outlook.places[which] = position(cycle, summary.clock)
        latest, profile, shape, spread = recall(cycle, phases, outlook.places[which])
        outlook.spreads[which] = spread
        outlook.references[first + LATEST] = latest + outlook.carried
        outlook.references[first + PROFILE] = profile + outlook.carried
        outlook.references[first + SHAPE] = shape + outlook.carried
        reused = drift * cycle.season * math.floor(summary.gap / cycle.season)
        outlook.trends[first + LATEST] = outlook.trends[first + PROFILE] = reused
        outlook.trends[first + SHAPE] = trend
        if which == 0 and not summary.nested:
            outlook.carried = shape
