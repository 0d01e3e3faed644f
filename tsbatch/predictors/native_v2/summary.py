"""A running summary of a series, and the baseline forecast that follows from it.

The baseline blends the experts by their errors at the lead in question. The network only has to
correct it and give its spread, which is why a small one is enough.
"""

import math

import numpy as np

from tsbatch.arrays import Record, Records
from tsbatch.backends.cpu.llvm.lanes import ALL, WIDTH, lanes_of, least, total
from tsbatch.jit import inline, subroutine
from tsbatch.predictors.native_v2.clock import CLOCK, shift_of
from tsbatch.predictors.native_v2.cycles import CYCLE, PATTERN, is_ready, recall
from tsbatch.predictors.native_v2.dates import DATES, TODAY
from tsbatch.predictors.native_v2.experts import EXPERTS, errors_ahead, preference
from tsbatch.predictors.native_v2.percentiles import PERCENTILES
from tsbatch.predictors.native_v2.support import FEW_POINTS, SUPPORT, grain

SHORT, LONG, FOUND = range(3)
"""The cycles: of the two seasons that are given, and of one that the values show."""
RECENT_STEPS = 512

SUMMARY = np.dtype(
    [
        ("experts", EXPERTS),
        ("percentiles", PERCENTILES),
        ("cycles", CYCLE, 3),
        ("support", SUPPORT),
        ("clock", CLOCK),
        ("today", TODAY),
        ("yesterday", TODAY),  # the last day with values, until it is learnt from
        ("long_season", "f8"),
        ("nested", "i8"),  # whether that is a whole number of shorter ones
        ("silence", "i8"),  # steps since the last value
        # The rest knows only sizes: the values but for the zeros of an unsigned series.
        ("count", "i8"),
        ("age", "i8"),  # steps since the first one
        ("origin", "f8"),  # levels are kept relative to this, so a jump moves them all at once
        ("jumped", "f8"),  # how far it has moved of late
        ("last", "f8"),
        ("level", "f8"),  # over about a season
        ("surprise", "f8"),  # the last size's distance from that, and the one a season before it
        ("old_surprise", "f8"),
        ("differences", "f8", 2),  # of late, from the value one season before
        ("slopes", "f8", 4),  # mean changes, over ever longer times
        ("errors", "f8", 2),  # the baseline's last two
        ("volatilities", "f8", 3),
        ("bias", "f8"),
        *((shape, "f8") for shape in ("evenness", "sign", "skew", "persistence")),  # of the errors
        ("peak", "f8"),  # the largest error of late
        ("withheld", "f8"),  # the part of the last size that was held back as a possible glitch
        ("disturbed", "i8"),  # sizes in a row that were beyond the limit for a glitch
        ("tiny_run", "i8"),  # changes in a row that were tiny beside the usual error
        ("restarted", "i8"),
        ("next_search", "i8"),  # the count at which to look for a season again
        ("found_strength", "f8"),
    ]
)
ARCHIVE = np.dtype([("recent", "f8", RECENT_STEPS), ("dates", DATES)])
"""What only a value can change, like the phases. So a forecast need not copy it."""

BASELINE = np.dtype(
    [
        *((name, "f8", WIDTH) for name in ("shapes", "factors", "forecasts", "errors", "weights")),
        ("patterns", PATTERN, 3),
        ("scratch", PATTERN),
        ("centre", "f8"),  # relative to the origin
        ("seasonal", "f8"),  # the part of it that is not level
        ("bias", "f8"),
        ("floor", "f8"),  # the least error to assume
        ("unit", "f8"),  # the size of error to expect
        ("beyond", "f8"),  # the lead, as a multiple of the longest that has been tried
        ("shift", "f8"),  # what dates and covariates add to the centre
        ("share", "f8"),  # of the values at this phase that are not zero
        ("lift", "f8"),  # what covariates add to the mean instead, where many values are zero
        ("doubt", "f8"),  # the effects' standard deviation
    ]
)


@inline
def pattern_step(summary: Record, cycle: int) -> int:
    return int(summary.age + (0 if cycle == FOUND else shift_of(summary.clock)))


@inline
def seasonal_naive(summary: Record, baseline: Record, cycle: int) -> float:
    added = baseline.patterns[SHORT].slow if cycle == LONG and not summary.nested else 0.0
    return float(baseline.patterns[cycle].naive + added)


@inline
def usual_patterns(summary: Record, baseline: Record) -> tuple[float, float]:
    """The shorter season's and what the longer adds: the averages that a fault changes least."""
    short, long, found = baseline.patterns[SHORT], baseline.patterns[LONG], baseline.patterns[FOUND]
    if not is_ready(summary.cycles[SHORT]):
        return found.slow, 0.0
    is_nested = summary.nested and is_ready(summary.cycles[LONG])
    return short.slow, long.smooth - (short.smooth if is_nested else 0.0)


@subroutine
def fill_baseline(summary: Record, phases: Records, baseline: Record) -> None:
    """Work out the baseline forecast of the next step."""
    for which in range(3):
        step = pattern_step(summary, which)
        recall(summary.cycles[which], phases, step, baseline.patterns[which])
    _assign_patterns(summary, baseline)
    experts, floor = summary.experts, _floor(summary)
    errors, biases, beyond = errors_ahead(experts)
    errors += experts.idle[ALL] + floor
    best, levels = least(errors), experts.trials[0].level[ALL]
    weights = preference((errors - best) * (min(0.4 * math.sqrt(summary.count), 3.0) / best))
    weights *= 1 / total(weights)
    forecasts = baseline.shapes[ALL] + baseline.factors[ALL] * levels
    baseline.forecasts[ALL], baseline.weights[ALL] = forecasts, weights
    baseline.errors[ALL] = errors * math.sqrt(beyond)
    baseline.centre, baseline.bias = total(weights * forecasts), total(weights * biases)
    baseline.seasonal = total(weights * (forecasts - levels))
    baseline.floor, baseline.unit, baseline.beyond = floor, best * math.sqrt(beyond), beyond


@inline
def _assign_patterns(summary: Record, baseline: Record) -> None:
    """Give each expert its seasonal shape, or its factor."""
    short, long, found = baseline.patterns[SHORT], baseline.patterns[LONG], baseline.patterns[FOUND]
    detail, long_gain = short.slow - short.smooth, long.gain
    if summary.nested:
        added = 0.0
    else:  # the longer cycle is then given the values less the shorter pattern
        added = detail = short.slow
        level = summary.origin + summary.cycles[LONG].mean
        long_gain = (1 + short.gain) * (1 + long.smooth / level) - 1 if level > 0 else 0.0
    gain, long_gain = max(short.gain, -0.95), min(max(long_gain, -0.95), 20.0)
    scaled, long_scaled = gain * summary.origin, long_gain * summary.origin
    if summary.support.negative:  # a share of the level would mean nothing
        gain, long_gain, scaled, long_scaled = 0.0, 0.0, short.slow, long.fast + added
    # fmt: off
    baseline.shapes[ALL] = lanes_of(
        0, 0, 0, 0,
        short.latest, short.fast, short.slow, short.smooth, scaled, scaled,
        long.latest + added, long.slow + added, long.smooth + detail, long_scaled,
        found.slow, found.slow + short.smooth,
    )
    # fmt: on
    gains = lanes_of(0, 0, 0, 0, 0, 0, 0, 0, gain, gain, 0, 0, 0, long_gain, 0, 0)
    baseline.factors[ALL] = 1.0 + gains


@inline
def _floor(summary: Record) -> float:
    level, plain_error = abs(summary.origin + summary.last), summary.experts.trials[0].error[0]
    floor = max(1e-3 * plain_error, 0.005 * summary.peak, 1e-14 * level, 1e-300)
    if summary.support.count <= FEW_POINTS:  # no error says anything yet, at whatever level
        return 1e290
    if summary.count <= FEW_POINTS:
        floor = max(floor, 0.3 * level / summary.count**2)
    return float(max(floor, 0.15 * grain(summary.support)))
