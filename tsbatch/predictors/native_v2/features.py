"""The row that the network reads at each step, made only from the values before it.

A row starts with `MOVES` candidate corrections to the baseline forecast, which the network's
outputs weigh. The rest are traits of the series. All is in units of the expected error, so the
network never sees a level or a scale.
"""

import math

import numpy as np

from tsbatch.arrays import Float32s, Record, Records
from tsbatch.backends.cpu.llvm.lanes import ALL, WIDTH, greater, least, store_floats, total
from tsbatch.jit import inline, subroutine
from tsbatch.predictors.native_v2.cycles import is_ready
from tsbatch.predictors.native_v2.experts import FIRST_EXPERTS, TRIALS, WINDOWS, window_level
from tsbatch.predictors.native_v2.percentiles import QUICK_MEDIAN, SLOW_MEDIAN
from tsbatch.predictors.native_v2.summary import FOUND, SHORT, seasonal_naive, usual_patterns
from tsbatch.predictors.native_v2.support import grain, has_mode, has_zeros, is_blank, limits

VERSION = 2
"""Weights are tied to the features and the head: any change to either needs a new version."""

# Where each part of a row starts.
_WINDOW_MOVES = 2 * WIDTH
_TREND_MOVES = _WINDOW_MOVES + WINDOWS
_SEASON_MOVES = _TREND_MOVES + 8
_RECENT_MOVES = _SEASON_MOVES + 7
MOVES = _RECENT_MOVES + 8
_WINDOW_TRAITS = MOVES + 2 * WIDTH
_TRIAL_TRAITS = _WINDOW_TRAITS + WINDOWS
_TIME_TRAITS = _TRIAL_TRAITS + TRIALS
_ERROR_TRAITS = _TIME_TRAITS + 12
_SEASON_TRAITS = _ERROR_TRAITS + 10
_VALUE_TRAITS = _SEASON_TRAITS + 8
_ZERO_TRAITS = _VALUE_TRAITS + 7
FEATURES = _ZERO_TRAITS + 12

SQUASH = 4.0
"""Moves are squashed into this range for the network, in a way that the head undoes."""
_LARGEST_MOVE = 60.0

BASIS = np.dtype(
    [
        ("centre", "f8"),  # the baseline forecast; NaN before the first value
        ("unit", "f8"),  # the size of error to expect
        ("shift", "f8"),  # the part of the centre that dates and covariates give
        ("pattern", "f8"),  # what the two seasons usually add to this step
        ("long_pattern", "f8"),
        ("lift", "f8"),  # what they add to the mean instead, where many values are zero
        ("doubt", "f8"),  # the standard deviation that they add
        ("least", "f8"),  # one that always stays, since a formula's values have errors too
        ("grain", "f8"),  # the resolution of the values
        ("mode", "f8"),  # a value that has a chance of its own, or NaN
        ("lowest", "f8"),
        ("highest", "f8"),
        ("lead", "f4"),  # steps since the last value
        ("growth", "f4"),  # `unit`, as a multiple of what it was one step ahead
        ("blank", "?"),  # there is too little history for the network to be of use
        ("first_season", "?"),
        ("first_weekend", "?"),
        ("whole", "?"),  # every value so far is a whole number
        ("zeros", "?"),  # zero has a chance of its own
    ]
)
"""What turns a step's outputs back into the series' own units."""


@inline
def unsquashed(move: float) -> float:
    return move / (1 - abs(move) / SQUASH)


@inline
def own_share(unit: float, doubt: float) -> float:
    """How much of an error to put down to the series, and not to a doubtful effect."""
    return 1 / max(0.25 * (doubt / unit) ** 2, 1.0)


@subroutine
def describe(summary: Record, phases: Records, baseline: Record, row: Float32s) -> None:
    _expert_features(summary, baseline, row)
    _trend_moves(summary, baseline, row[_TREND_MOVES:])
    _season_features(summary, phases, baseline, row[_SEASON_MOVES:], row[_SEASON_TRAITS:])
    _recent_moves(summary, baseline, row[_RECENT_MOVES:])
    _time_traits(summary, baseline, row[_TIME_TRAITS:])
    _error_traits(summary, baseline, row[_ERROR_TRAITS:])
    _value_traits(summary, baseline, row[_VALUE_TRAITS:])
    if has_zeros(summary.support):
        _zero_traits(summary, phases, baseline, row[_ZERO_TRAITS:])
    for index in range(MOVES):
        move = min(max(row[index], np.float32(-_LARGEST_MOVE)), np.float32(_LARGEST_MOVE))
        row[index] = move / (np.float32(1) + abs(move) * np.float32(1 / SQUASH))


@subroutine
def fill_basis(summary: Record, baseline: Record, basis: Record) -> None:
    support, short = summary.support, summary.cycles[SHORT]
    basis.lead, basis.grain, basis.whole = (
        summary.silence + 1,
        grain(support),
        not support.fractional,
    )
    basis.lowest, basis.highest = limits(support)
    basis.first_season = short.bins > 0 and not is_ready(short)
    basis.first_weekend = _is_first_weekend(summary)
    basis.blank, basis.mode = is_blank(support) or not summary.count, math.nan
    if not support.count:
        basis.centre = math.nan
    elif basis.blank:
        level = abs(support.value) if support.value else 1.0
        basis.centre = support.value
        basis.unit = 0.4 * level / support.count**1.5 * math.sqrt(basis.lead)
        basis.unit += summary.peak * math.sqrt(basis.lead)
    else:
        basis.centre, basis.shift = (
            summary.origin + baseline.centre + baseline.shift,
            baseline.shift,
        )
        basis.unit, basis.doubt, basis.zeros = baseline.unit, baseline.doubt, has_zeros(support)
        basis.lift, basis.least = baseline.lift, 0.015 * summary.experts.trials[0].error[0]
        near = least(summary.experts.trials[0].error[ALL] + summary.experts.idle[ALL])
        basis.growth = min(baseline.unit / (near + baseline.floor), 1e3)
        basis.pattern, basis.long_pattern = usual_patterns(summary, baseline)
        if has_mode(support) and abs(baseline.shift) < baseline.unit:
            basis.mode = support.mode


@inline
def _is_first_weekend(summary: Record) -> bool:
    """Monday counts too, since a weekend's end is as new as its start.

    For some more weeks so do the steps around both, since a sharp edge takes longer to learn.
    """
    day, today = summary.cycles[SHORT].season, summary.today
    if not (today.known and summary.long_season == 7 * day and summary.age < 36 * day):
        return False
    days = (today.day + 6) % 7 - 1 + min(today.steps / day, 1.0)  # since Saturday began
    is_edge = min(abs(days), abs(days - 2)) < 0.1 + 2 / day
    return bool(is_edge or (0 <= days < 3 and summary.age < 8 * day))


@inline
def _expert_features(summary: Record, baseline: Record, row: Float32s) -> None:
    """A move is in units of its own error, so a poor forecast cannot propose a large one."""
    experts, percentiles, unit = summary.experts, summary.percentiles, baseline.unit
    scales, weights = 1.0 / baseline.errors[ALL], baseline.weights[ALL]
    store_floats(row, 0, 2.0 * (baseline.forecasts[ALL] - baseline.centre) * scales)
    distances = percentiles.values[ALL] - (summary.origin + baseline.centre - baseline.seasonal)
    store_floats(row, WIDTH, 0.5 * distances / greater(percentiles.spreads[ALL], unit))
    store_floats(row, MOVES, 3.0 * (unit * scales) * (unit * scales) - 1.5)
    near = experts.trials[0].error[ALL] + experts.idle[ALL] + baseline.floor
    closeness = least(near) / near
    store_floats(row, MOVES + WIDTH, 3.0 * closeness * closeness - 1.5)

    for index in range(WINDOWS):
        own = window_level(experts, index)
        error = total(weights * experts.windows[index].error[ALL]) + baseline.floor
        move = total(weights * baseline.factors[ALL] * (own - experts.start[ALL]))
        row[_WINDOW_MOVES + index] = move / max(error, unit)
        row[_WINDOW_TRAITS + index] = 8 * _share(error, unit) - 4
    for index in range(TRIALS):
        error = least(experts.trials[index].error[ALL] + experts.idle[ALL]) + baseline.floor
        row[_TRIAL_TRAITS + index] = 8 * _share(error, unit) - 4


@inline
def _trend_moves(summary: Record, baseline: Record, moves: Float32s) -> None:
    experts, weights, scale = summary.experts, baseline.weights[ALL], 1 / baseline.unit
    lead, lengths = experts.leads[0], experts.lengths
    slope = total(weights * experts.slope[ALL])
    for index, span in enumerate((6.0, 3 * lengths[3], 3 * lengths[4], 3 * lengths[6])):
        moves[index] = (summary.slopes[index] - slope) * scale * lead / (1 + lead / span)
    trend = total(weights * (experts.trials[0].level[ALL] - experts.start[ALL])) * scale
    # On a line without noise the trend dwarfs the errors, and needs no correction.
    moves[4] = trend / (1 + (trend / 8) ** 2)
    moves[5] = 2 * baseline.bias * scale
    level = summary.origin + total(weights * experts.start[ALL])
    if not summary.support.negative and level > 0:
        # What compounding adds to a straight line, up to a bound that keeps it from exploding.
        growth = min(max(summary.slopes[1] * min(lead, 4 * lengths[4]) / level, -1.0), 3.0)
        compounding = level * scale * growth * growth * (0.5 + growth / 6)
        moves[6] = compounding / (1 + (compounding / 20) ** 2)
        moves[7] = 4 * _share(level, 4 * baseline.unit)


@inline
def _season_features(
    summary: Record, phases: Records, baseline: Record, moves: Float32s, traits: Float32s
) -> None:
    for which in range(3):
        cycle, pattern = summary.cycles[which], baseline.patterns[which]
        if not is_ready(cycle):
            continue
        phase: Record = phases[pattern.phase]
        traits[which] = 3 * _share(phase.count + 0.5, 3.0)
        if which == FOUND:
            traits[7] = 2 * summary.found_strength
            continue
        error = baseline.errors[FIRST_EXPERTS[which + 1]]
        naive = seasonal_naive(summary, baseline, which) - baseline.centre
        seasons = math.ceil(summary.experts.leads[0] / cycle.season)
        moves[which] = 0.5 * naive / error
        moves[5 + which] = (naive + min(seasons, 8) * summary.differences[which]) / error
        if phase.count > 1:
            traits[3 + which] = 8 * _share(phase.spread + baseline.floor, cycle.spread) - 4
            traits[5 + which] = 4 * _share(cycle.spread, baseline.unit) - 2
        if which == SHORT:
            moves[2] = phase.surprise / baseline.unit
            moves[3] = summary.old_surprise / baseline.unit
            moves[4] = summary.surprise / baseline.unit


@inline
def _recent_moves(summary: Record, baseline: Record, moves: Float32s) -> None:
    scale, support = 1 / baseline.unit, summary.support
    moves[0] = min(max(summary.withheld * scale, -30.0), 30.0) / 4
    moves[1] = summary.errors[0] * scale
    moves[2] = summary.errors[1] * scale
    moves[3] = 2 * summary.bias * scale
    moves[4] = 0.5 * summary.jumped * scale
    moves[5] = (summary.last - summary.withheld - baseline.centre) / baseline.errors[0]
    moves[6] = baseline.seasonal / max(baseline.errors[0], abs(baseline.seasonal) / 4)
    if has_mode(support):
        moves[7] = 0.5 * (support.mode - summary.origin - baseline.centre) * scale


@inline
def _time_traits(summary: Record, baseline: Record, traits: Float32s) -> None:
    silence, season = summary.silence, summary.cycles[SHORT].season
    traits[0] = silence > 0
    traits[1] = 2 * _share(silence, 4.0)
    traits[2] = 3 * _share(silence, 48.0)
    traits[3] = 2 * _share(silence, max(season, 1.0))
    traits[4] = 2 * _share(summary.experts.leads[0] - 1, 12.0)
    traits[5] = 2 - 2 / math.sqrt(baseline.beyond)
    traits[6] = 4 * _share(3.0, summary.count)
    traits[7] = 3 * _share(20.0, summary.support.count)
    traits[8] = 3 * _share(150.0, summary.count) - 1.5
    traits[9] = 2 * _share(season, 6.0) - 1
    traits[10] = 3 * _share(season, 60.0) - 1
    traits[11] = 1.0 if summary.nested else -1.0 if summary.long_season else 0.0


@inline
def _error_traits(summary: Record, baseline: Record, traits: Float32s) -> None:
    unit, spreads = baseline.unit, summary.percentiles.spreads
    near = total(baseline.weights[ALL] * summary.experts.trials[0].error[ALL]) + baseline.floor
    for index in range(3):
        traits[index] = 6 * _share(summary.volatilities[index], near) - 3
    traits[3] = 6 * _share(summary.peak, 4 * near) - 3
    traits[4] = 10 * summary.evenness - 4
    traits[5] = 3 * summary.sign
    traits[6] = 3 * summary.skew / (2 + abs(summary.skew))
    traits[7] = 2 * summary.persistence
    traits[8] = 6 * _share(spreads[QUICK_MEDIAN], unit) - 3
    traits[9] = 6 * _share(spreads[SLOW_MEDIAN], unit) - 3


@inline
def _value_traits(summary: Record, baseline: Record, traits: Float32s) -> None:
    support, unit = summary.support, baseline.unit
    traits[0] = 2 * _share(grain(support), unit)
    traits[1] = 2 * _share(support.run, 4.0) if support.value else 0.0
    traits[2] = 2 * support.repeats
    if has_mode(support):
        traits[3] = 1 + support.mode_share
        traits[4] = 1.0 if support.value == support.mode else -1.0
    if not support.negative:
        centre = max(summary.origin + baseline.centre, 0.0)
        usual = max(summary.percentiles.values[SLOW_MEDIAN], 0.0)
        traits[5] = 2 * _share(30 * unit, centre)
        traits[6] = 6 * _share(centre + 0.3 * unit, usual + 0.3 * unit) - 3


@inline
def _zero_traits(summary: Record, phases: Records, baseline: Record, traits: Float32s) -> None:
    support = summary.support
    for index in range(4):
        traits[index] = 2 * math.sqrt(support.zero_rates[index])
    sign = -1.0 if support.value == 0 else 1.0
    traits[4] = sign * 2 * _share(support.streak, 3.0)
    traits[5] = sign * 2 * _share(support.streak, 30.0)
    traits[6] = 3 * math.sqrt(support.switches)
    traits[7] = 2 * _share(support.count - support.zeros, 8.0)
    for which in range(2):
        cycle = summary.cycles[which]
        if cycle.bins and summary.age >= cycle.season:
            phase: Record = phases[baseline.patterns[which].phase]
            traits[8 + 2 * which] = 3 * (phase.fast_zeros - cycle.fast_zeros)
            traits[9 + 2 * which] = 2 * phase.slow_zeros


@inline
def _share(part: float, rest: float) -> float:
    """A bounded stand-in for the logarithm of a ratio, at a fraction of its cost."""
    return part / (part + rest)
