"""Sixteen simple forecasters side by side, one in each lane.

An expert is told a seasonal `shape` and `factor` for each step, and forecasts
`shape + factor * level`. It follows the level through several windows, weighed by their errors, and
carries on as much of its slope as stands out from the noise.

One-step errors say little about a long horizon. So each expert also runs trials: real forecasts of
several lengths, which are started again when they end, and judged against the values as they come.
"""

import math

import numpy as np

from tsbatch.arrays import Record
from tsbatch.backends.cpu.llvm.lanes import (
    ALL,
    WIDTH,
    Lanes,
    greater,
    if_positive,
    least,
    lesser,
    magnitude,
)
from tsbatch.jit import inline, subroutine

WINDOWS, TRIALS = 7, 6

_NO_SLOPE, _DRIFT, _LOCAL = math.inf, 2.0, 0.3
"""How much evidence it takes for half of a slope to be carried on."""

# Without a season; with the shorter one; with the longer one; with the one that was found.
FIRST_EXPERTS = (0, 4, 10, 14, WIDTH)
_DOUBTS = np.array(
    [
        *(_NO_SLOPE, _DRIFT, _LOCAL, _NO_SLOPE),
        *(_LOCAL, _DRIFT, _DRIFT, _NO_SLOPE, _DRIFT, _LOCAL),
        *(_LOCAL, _DRIFT, _DRIFT, _DRIFT),
        *(_DRIFT, _DRIFT),
    ]
)
_OUTLIERS = np.array([1.0 if expert in (3, 7, 15) else 1e6 for expert in range(WIDTH)])
"""Errors beyond this many times the usual one move a level no further."""
_HAS_FACTOR = np.array([float(expert in (8, 9, 13)) for expert in range(WIDTH)])
_UNTRIED = 1e305
"""Keeps out the experts of a second or third season for one more step, to see if they fit."""

_WINDOW = np.dtype([("level", "f8", WIDTH), ("lag", "f8", WIDTH), ("error", "f8", WIDTH)])
_TRIAL = np.dtype([(name, "f8", WIDTH) for name in ("level", "slope", "error", "bias", "count")])
EXPERTS = np.dtype(
    [
        ("windows", _WINDOW, WINDOWS),
        ("trials", _TRIAL, TRIALS),  # the first starts again at every value: it is the forecast
        ("count", "f8", WIDTH),
        ("idle", "f8", WIDTH),  # infinite until the expert's season is known and tried, then 0
        ("last", "f8", WIDTH),  # the level that the last value showed
        ("start", "f8", WIDTH),  # the level that the forecast started from
        # A least-squares line, which forgets over `memory` steps.
        *((name, "f8", WIDTH) for name in ("memory", "mean", "lag", "variance", "covariance")),
        ("slope", "f8", WIDTH),
        ("damping", "f8", WIDTH),  # the share of the slope that is left after a step
        ("lengths", "f8", WINDOWS),
        ("leads", "f8", TRIALS),  # steps since each trial began
        ("root_leads", "f8", TRIALS),  # their mean root, over the errors that were measured
        ("error_memory", "f8"),
    ]
)


@subroutine
def begin_experts(experts: Record, short: float, long: float) -> None:
    """Start zeroed experts from a first value of 0."""
    longest = min(max(8 * short, 2 * long, 128.0), 4096.0)
    for window in range(WINDOWS):
        experts.lengths[window] = longest ** ((window / (WINDOWS - 1)) ** 1.25)
    experts.error_memory = min(max(3 * short, long if long <= 7 * short else 0.0, 32.0), 512.0)
    experts.count[ALL] = experts.damping[ALL] = 1.0
    for expert in range(WIDTH):
        experts.idle[expert] = 0.0 if expert < FIRST_EXPERTS[1] else math.inf
        experts.memory[expert] = 3.0 if _DOUBTS[expert] == _LOCAL else longest


@subroutine
def start_group(
    experts: Record, group: int, season: float, level: float, slope: float, handicap: float
) -> None:
    """Start a season's experts as if they had followed a line through it.

    They take the best errors so far, times `handicap`, which their own then soon outweigh.
    """
    first, stop = FIRST_EXPERTS[group], FIRST_EXPERTS[group + 1]
    for expert in range(first, stop):
        experts.idle[expert] = math.inf
    for index in range(TRIALS):
        trial = experts.trials[index]
        error = handicap * least(trial.error[ALL] + experts.idle[ALL])
        # Ignoring a slope will cost as much with the season as it did without.
        flat = (trial.error[0] + 1e-300) / (min(trial.error[0], trial.error[1]) + 1e-300)
        for expert in range(first, stop):
            trial.error[expert] = error * (min(flat, 1e6) if _DOUBTS[expert] == _NO_SLOPE else 1)
            trial.bias[expert] = 0.0
            trial.count[expert] = min(trial.count[0], 2 + experts.root_leads[index] ** 2)
    for index in range(WINDOWS):
        window = experts.windows[index]
        error = least(window.error[ALL] + experts.idle[ALL])
        lag = 0.5 * (min(experts.lengths[index], season) - 1)
        for expert in range(first, stop):
            window.level[expert], window.lag[expert] = level - slope * lag, lag
            window.error[expert] = error
    for expert in range(first, stop):
        experts.count[expert], experts.last[expert] = season, level
        experts.idle[expert] = 0.0 if group == 1 else _UNTRIED
        experts.lag[expert], experts.variance[expert] = 0.5 * season, season**2 / 12
        experts.mean[expert] = level - 0.5 * season * slope
        experts.covariance[expert] = slope * experts.variance[expert]
        if _DOUBTS[expert] == _LOCAL:
            experts.memory[expert] = 2 + 0.5 * season


@subroutine
def learn(experts: Record, level: Lanes, factor: Lanes, floor: float, count: int) -> None:
    """Take in the level that a value shows to each expert. `count` values came before it."""
    steps, forecast = experts.leads[0], experts.trials[0]
    usual = _OUTLIERS[ALL] * (forecast.error[ALL] + floor)
    weight = factor * lesser(usual / (factor * magnitude(level - forecast.level[ALL])), 1.0)
    _judge_trials(experts, level, factor, count)
    experts.idle[ALL] = if_positive(experts.idle[ALL] - _UNTRIED, math.inf, 0.0)
    experts.count[ALL] += 1.0
    newest = 1.0 / experts.count[ALL]
    error_rate = greater(2.0 / (forecast.count[ALL] + 1.0), 0.5 / experts.error_memory)
    for index in range(WINDOWS):
        window = experts.windows[index]
        lag, rise = window.lag[ALL] + steps, level - window.level[ALL]
        miss = factor * magnitude(rise - _trend(experts, lag))
        window.error[ALL] += error_rate * (miss - window.error[ALL])
        rate = lesser(weight * greater(newest, 1 / experts.lengths[index]), 1.0)
        window.level[ALL] += rate * rise
        window.lag[ALL] = (1.0 - rate) * lag

    rate = greater(newest, 1.0 / experts.memory[ALL]) * lesser(factor, 1.0)
    lag, rise = experts.lag[ALL] + steps, level - experts.mean[ALL]
    experts.mean[ALL] += rate * rise
    experts.lag[ALL] = (1.0 - rate) * lag
    experts.variance[ALL] = (1.0 - rate) * (experts.variance[ALL] + rate * lag * lag)
    experts.covariance[ALL] = (1.0 - rate) * (experts.covariance[ALL] + rate * lag * rise)
    experts.last[ALL] = level


@subroutine
def start_trials(experts: Record, floor: float, count: int, every: bool) -> None:
    """Forecast afresh in the trials that have ended, or in `every` one."""
    _choose_slopes(experts, floor)
    best = experts.windows[0].error[ALL]
    for index in range(1, WINDOWS):
        best = lesser(best, experts.windows[index].error[ALL])
    sharpness = min(math.sqrt(count), 8.0) / (best + floor)
    level = weights = 0.0 * best
    for index in range(WINDOWS):
        weight = preference(sharpness * (experts.windows[index].error[ALL] - best))
        level += weight * window_level(experts, index)
        weights += weight
    level /= weights
    experts.start[ALL] = level
    for index in range(TRIALS):
        length = min(experts.lengths[index + 1], 0.5 * count) if index else 0.0
        if every or experts.leads[index] >= length:
            trial = experts.trials[index]
            trial.level[ALL], trial.slope[ALL], experts.leads[index] = level, experts.slope[ALL], 0


@inline
def distrust_factors(experts: Record, error: float) -> None:
    """Add to the errors of the experts whose pattern is a share of the level."""
    for index in range(TRIALS):
        experts.trials[index].error[ALL] += _HAS_FACTOR[ALL] * error


@inline
def step_trials(experts: Record) -> None:
    """Move every forecast on to the next step."""
    for index in range(TRIALS):
        trial = experts.trials[index]
        trial.level[ALL] += trial.slope[ALL]
        trial.slope[ALL] *= experts.damping[ALL]
        experts.leads[index] += 1


@inline
def errors_ahead(experts: Record) -> tuple[Lanes, Lanes, float]:
    """The errors and biases to expect now, and how many times the trials' reach this lead is."""
    root, reached = math.sqrt(experts.leads[0]), max(experts.root_leads[0], 1.0)
    errors, biases = experts.trials[0].error[ALL], experts.trials[0].bias[ALL]
    for index in range(1, TRIALS):
        if root <= reached:
            break
        share = (root - reached) / max(experts.root_leads[index] - reached, root - reached)
        later = greater(experts.trials[index].error[ALL], experts.trials[0].error[ALL])
        errors += share * (later - errors)
        biases += share * (experts.trials[index].bias[ALL] - biases)
        reached = max(reached, experts.root_leads[index])
    return errors, biases, max(root / reached, 1.0) ** 2


@inline
def window_level(experts: Record, index: int) -> Lanes:
    window = experts.windows[index]
    return window.level[ALL] + _trend(experts, window.lag[ALL])


@inline
def preference(excess: Lanes) -> Lanes:
    """A weight that falls to exactly zero, so that a poor forecast cannot blur an exact one."""
    left = greater(1.0 - excess, 0.0)
    return left * left


@inline
def _trend(experts: Record, lag: Lanes) -> Lanes:
    """What brings a level up to date. A slope says nothing of the time before its memory."""
    return experts.slope[ALL] * lesser(lag, 1.5 * experts.memory[ALL])


@inline
def _judge_trials(experts: Record, level: Lanes, factor: Lanes, count: int) -> None:
    for index in range(TRIALS):
        trial = experts.trials[index]
        least_rate = 1 / max(experts.error_memory, 4 * experts.lengths[index + 1])
        trial.count[ALL] += 1.0
        # Twice the rate of a mean, so that the errors of a poor start are soon forgotten.
        rate = greater(2.0 / (trial.count[ALL] + 1.0), least_rate)
        miss = factor * (level - trial.level[ALL])
        trial.error[ALL] += rate * (magnitude(miss) - trial.error[ALL])
        trial.bias[ALL] += rate * (miss - trial.bias[ALL])
        change = math.sqrt(experts.leads[index]) - experts.root_leads[index]
        experts.root_leads[index] += max(2 / (count + 1), least_rate) * change


@inline
def _choose_slopes(experts: Record, floor: float) -> None:
    """A slope is held against the steps of the calmest random walk that the trials allow."""
    step = experts.trials[0].error[ALL]
    for index in range(1, TRIALS):
        step = lesser(step, experts.trials[index].error[ALL] * (1 / experts.root_leads[index]))
    slope = experts.covariance[ALL] / (experts.variance[ALL] + 1e-300)
    ratio = lesser(magnitude(slope) / (step + floor), 1e6)
    span = lesser(experts.count[ALL], 2.0 * experts.memory[ALL])
    evidence = 0.64 * span * ratio * ratio
    experts.slope[ALL] = slope * (evidence / (evidence + _DOUBTS[ALL]))
    experts.damping[ALL] = 1.0 - 1.0 / (1.0 + span * (1.0 + evidence))
