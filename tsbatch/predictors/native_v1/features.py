"""The row that the native network reads at each step, made only from the values before it.

A row starts with `MOVES` candidate corrections to the baseline forecast, which the network's
outputs weigh. The rest describes the series. All is in units of the expected error, so the network
never sees a level or a scale.
"""

import math

import numpy as np

from tsbatch.arrays import Float32s, Record, Records
from tsbatch.jit import inline
from tsbatch.predictors.native_v1.cycles import roughness, seasons_seen
from tsbatch.predictors.native_v1.summary import (
    LATEST,
    PER_CYCLE,
    PLAIN,
    PROFILE,
    SHAPE,
    TRACKS,
    grain,
    is_blank,
)

VERSION = 1
"""Weights are tied to the features and the head: any change to either needs a new version."""

_TRACK_MOVES, _CYCLE_MOVES, _OTHER_MOVES = 3 * TRACKS, 2 * 5, 12
MOVES = _TRACK_MOVES + _CYCLE_MOVES + _OTHER_MOVES
_TRACK_TRAITS, _CYCLE_TRAITS, _OTHER_TRAITS = 2 * TRACKS, 2 * 2, 19
FEATURES = MOVES + _TRACK_TRAITS + _CYCLE_TRAITS + _OTHER_TRAITS

SQUASH = 4.0
"""Moves are squashed into this range for the network, in a way that the head undoes."""

BASIS = np.dtype(
    [
        ("centre", "f8"),  # the baseline forecast; NaN before the first value
        ("unit", "f8"),  # the size of error to expect
        ("grain", "f8"),  # the resolution of the values
        ("log_lead", "f4"),  # the log of the steps since the last value
        ("blank", "?"),  # there is too little history for the network to be of use
        ("first_season", "?"),
        ("whole", "?"),  # every value so far is a whole number
        ("unsigned", "?"),  # no value so far is negative
        ("zeros", "?"),  # no value is negative, and some are zero
    ]
)
"""What turns a step's outputs back into the series' own units."""


@inline
def unsquashed(move: float) -> float:
    return move / (1 - abs(move) / SQUASH)


@inline
def describe(summary: Record, phases: Records, baseline: Record, row: Float32s) -> None:
    _track_features(summary, baseline, row)
    _cycle_features(summary, phases, baseline, row)
    _other_moves(summary, baseline, row[MOVES - _OTHER_MOVES :])
    _other_traits(summary, baseline, row[FEATURES - _OTHER_TRAITS :])
    # On a line without noise the moves dwarf the errors, and the baseline needs no correction.
    damping = np.float32(_share(summary.volatility + 1e-300, 0.03 * abs(summary.drift)))
    for index in range(MOVES):
        move = min(max(damping * row[index], np.float32(-1e4)), np.float32(1e4))
        row[index] = move / (np.float32(1) + abs(move) * np.float32(1 / SQUASH))


@inline
def fill_basis(summary: Record, baseline: Record, basis: Record) -> None:
    basis.blank = is_blank(summary)
    basis.centre = summary.value if basis.blank else summary.origin + baseline.blend
    basis.unit = baseline.unit
    basis.grain = grain(summary)
    basis.log_lead = math.log(summary.gap + 1) if summary.gap else 0.0
    basis.first_season = summary.cycles[0].bins > 0 and not summary.cycles[0].ready
    basis.whole = not summary.fractional
    basis.unsigned = not summary.negative
    basis.zeros = basis.unsigned and summary.zeros > 0


@inline
def _track_features(summary: Record, baseline: Record, row: Float32s) -> None:
    """A track's moves are in units of its own error, so a poor track cannot propose a large one."""
    for index in range(TRACKS):
        track = summary.tracks[index]
        if track.count:
            scale = 1 / baseline.errors[index]
            forecast = baseline.references[index] + baseline.trends[index] + track.fast
            row[3 * index] = (forecast - baseline.blend) * scale
            row[3 * index + 1] = (track.last - track.fast) * scale
            row[3 * index + 2] = (track.slow - track.fast) * scale
            row[MOVES + 2 * index] = 4 * _share(baseline.unit, track.last_error) - 1
            row[MOVES + 2 * index + 1] = 4 * _share(baseline.unit, track.slow_error) - 1


@inline
def _cycle_features(summary: Record, phases: Records, baseline: Record, row: Float32s) -> None:
    for which in range(2):
        cycle, first = summary.cycles[which], PER_CYCLE * which
        if not cycle.ready:
            continue
        latest, profile, shape = first + LATEST, first + PROFILE, first + SHAPE
        seasons_ahead = min(1 + math.floor(summary.gap / cycle.season), 8)
        growth = (baseline.references[latest] - baseline.references[profile]) * seasons_ahead
        gain = 0.0  # a pattern that is a share of the level grows with it
        if not summary.negative and summary.origin + cycle.shape_level > 0:
            level = summary.tracks[shape].fast + baseline.trends[shape]
            gain = (level - cycle.shape_level) / (summary.origin + cycle.shape_level)
            gain = min(max(gain, -1.0), 2.0)
        at = _TRACK_MOVES + 5 * which
        row[at] = summary.tracks[latest].fast * seasons_ahead / baseline.errors[latest]
        row[at + 1] = summary.tracks[profile].fast / baseline.errors[profile]
        row[at + 2] = growth / baseline.errors[latest]
        row[at + 3] = gain * baseline.references[shape] / baseline.errors[shape]
        row[at + 4] = roughness(cycle, phases, baseline.places[which]) / baseline.errors[shape]
        at = MOVES + _TRACK_TRAITS + 2 * which
        row[at] = 2 * _share(seasons_seen(cycle), 3.0)
        row[at + 1] = 6 * _share(baseline.spreads[which], baseline.unit) - 3


@inline
def _other_moves(summary: Record, baseline: Record, moves: Float32s) -> None:
    scale, lead, window = 1 / baseline.unit, summary.gap + 1, summary.window
    slopes, centre = summary.slopes, summary.origin + baseline.blend
    moves[0] = slopes[0] * scale * lead / (1 + lead / 4)
    moves[1] = slopes[1] * scale * lead / (1 + lead / (2 * window))
    moves[2] = slopes[2] * scale * lead / (1 + lead / (8 * window))
    moves[3] = baseline.trends[PLAIN] * scale
    if not summary.negative and centre > 0 and summary.gap:
        # What compounding adds to a straight line, up to a bound that keeps it from exploding.
        level = max(summary.origin + summary.tracks[PLAIN].fast, baseline.unit)
        growth = min(max(slopes[1] * min(lead, 4 * window) / level, -1.0), 3.0)
        moves[4] = level * scale * growth * growth * (0.5 + growth / 6)
    moves[5] = (summary.long_level - summary.tracks[PLAIN].slow) / baseline.errors[PLAIN]
    moves[6] = min(max(summary.withheld * scale, -30.0), 30.0) / 4
    moves[7] = summary.residuals[0] * scale
    moves[8] = summary.residuals[1] * scale
    moves[9] = 2 * summary.bias * scale
    if not summary.negative:
        moves[10] = (summary.size - centre) * scale * min(4 * summary.zero_rates[1], 1.0)
        moves[11] = 4 * _share(max(centre, 0.0), 4 * baseline.unit)


@inline
def _other_traits(summary: Record, baseline: Record, traits: Float32s) -> None:
    unit, gap, season = baseline.unit, summary.gap, summary.cycles[0].season
    plain, centre = summary.tracks[PLAIN], summary.origin + baseline.blend
    traits[0] = gap > 0
    traits[1] = 2 * _share(gap, 4.0)
    traits[2] = 3 * _share(gap, 48.0)
    traits[3] = 2 * _share(gap, max(season, 1.0))
    traits[4] = 3 * _share(12.0, summary.count)
    traits[5] = 2 * _share(150.0, summary.count) - 1
    traits[6] = 2 * _share(season, 6.0) - 1
    traits[7] = 2 * _share(season, 60.0)
    traits[8] = 6 * _share(summary.volatility, unit) - 3
    traits[9] = 4 * _share(summary.peak, 4 * unit) - 2
    traits[10] = 4 * _share(plain.fast_error, plain.last_error + baseline.floor) - 2
    traits[11] = 2 * _share(grain(summary), unit)
    traits[12] = 2 * _share(summary.run, 4.0)
    traits[13] = 4 * _share(0.1 * summary.volatility + baseline.floor * 1e-6, summary.jitter)
    if not summary.negative:
        typical = max(summary.origin + summary.long_level, 0.0)
        traits[14] = 2 * _share(30 * unit, max(centre, 0.0))
        traits[15] = 4 * _share(max(centre, 0.0) + unit, typical + unit) - 2
        traits[16] = 2 * summary.zero_rates[0]
        traits[17] = 2 * math.sqrt(summary.zero_rates[1])
        traits[18] = summary.value == 0


@inline
def _share(part: float, rest: float) -> float:
    """A bounded stand-in for the logarithm of a ratio, at a fraction of its cost."""
    return part / (part + rest)
