"""A series' pattern over one season, apart from its level and its trend.

A cycle keeps the latest season in a ring of bins: one a step where that fits, wider ones where the
season is long. The ring's mean is free of the season, and its tilt is the trend. A bin's distance
from that line is averaged into the pattern once the bin is in the middle of the ring, as in a
classical decomposition. Gaps are filled in before they reach the ring, so a line leaves no mark.
"""

import math

import numpy as np

from tsbatch.arrays import Record, Records
from tsbatch.jit import inline, subroutine

MOST_BINS = 384

PHASE = np.dtype(
    [
        ("latest", "f8"),  # the value one season ago
        ("fast", "f8"),  # averages of the distance from the level, over few seasons and many
        ("slow", "f8"),
        ("smooth", "f8"),  # `slow`, averaged with its neighbours
        ("spread", "f8"),  # the usual distance from `slow`
        ("surprise", "f8"),  # what no pattern explained, one season ago
        ("gain", "f4"),  # the average distance from the level, as a share of it
        ("fast_zeros", "f4"),  # how often the value is zero here
        ("slow_zeros", "f4"),
        ("count", "i2"),  # seasons in the averages
        ("observed", "i2"),  # whether `latest` was seen, and not filled in
    ]
)
CYCLE = np.dtype(
    [
        ("season", "f8"),
        ("bins", "i8"),  # 0: there is no such season
        ("width", "f8"),  # of a bin, in steps
        ("reach", "i8"),  # bins on each side of `smooth`
        ("first", "i8"),  # where its bins start among the series' phases
        ("began", "i8"),  # the step at which its first bin starts
        ("taken", "i8"),  # steps since then
        ("closed", "i8"),  # bins since then
        ("oldest", "i8"),  # the bin that is replaced next
        ("replaced", "f8"),  # what the newest bin held before
        ("previous", "f8"),  # the last value taken
        ("open_sum", "f8"),
        ("open_observed", "f8"),
        ("mean", "f8"),
        ("tilt", "f8"),  # the trend, by bin
        ("spread", "f8"),  # means over the phases
        ("fast_zeros", "f8"),
    ]
)
PATTERN = np.dtype(
    [
        ("phase", "i8"),  # the nearest one
        ("naive", "f8"),  # the value at this phase in the latest season
        *((name, "f8") for name in ("latest", "fast", "slow", "smooth", "gain")),
    ]
)
"""What a cycle expects of one step. All but `naive` are distances from the level."""

_FAST, _GAIN, _SLOW = 0.3, 0.12, 0.04  # the least weights of the newest season


@inline
def bins_of(season: float, most: int) -> int:
    return int(season / math.ceil(season / most)) if season >= 2 else 0


@inline
def is_ready(cycle: Record) -> bool:
    """It takes a season and one more bin to tell the pattern from the trend."""
    return bool(cycle.closed > cycle.bins)


@subroutine
def open_cycle(
    cycle: Record, phases: Records, season: float, bins: int, reach: int, step: int
) -> None:
    """Start afresh at a step, in the bins from `cycle.first` on."""
    cycle.season, cycle.bins, cycle.width, cycle.began = season, bins, season / bins, step
    cycle.reach = min(max(reach, 1), (bins - 1) // 2)
    cycle.taken = cycle.closed = cycle.oldest = 0
    cycle.open_sum = cycle.open_observed = cycle.mean = cycle.tilt = 0.0
    cycle.spread = cycle.fast_zeros = 0.0
    for index in range(cycle.first, cycle.first + bins):
        phase: Record = phases[index]
        phase.latest = phase.fast = phase.slow = phase.smooth = phase.spread = phase.surprise = 0.0
        phase.gain = phase.fast_zeros = phase.slow_zeros = 0.0


@subroutine
def recall(cycle: Record, phases: Records, step: int, pattern: Record) -> None:
    """Fill in the pattern at a step, between its two nearest bins."""
    pattern.naive = pattern.latest = pattern.fast = pattern.slow = 0.0
    pattern.smooth = pattern.gain = 0.0
    if not cycle.bins:
        return
    place = _place(cycle, step)
    behind = math.floor(place)
    for ahead in range(behind, behind + 1 + (place > behind)):
        weight = 1 - abs(place - ahead)
        rank = ahead if 0 <= ahead < cycle.bins else ahead % cycle.bins
        index = _index(cycle, rank)
        if weight >= 0.5:
            pattern.phase = index
        if is_ready(cycle):
            phase: Record = phases[index]
            # The newest bin holds this season already, which a forecast would not know.
            latest, rank = (cycle.replaced, -1) if ahead == -1 else (phase.latest, rank)
            pattern.naive += weight * latest
            pattern.latest += weight * (latest - _line(cycle, rank))
            pattern.fast += weight * phase.fast
            pattern.slow += weight * phase.slow
            pattern.smooth += weight * phase.smooth
            pattern.gain += weight * phase.gain


@inline
def level_at(cycle: Record, step: int) -> float:
    return _line(cycle, _place(cycle, step) + cycle.bins)


@subroutine
def remember(
    cycle: Record, phases: Records, step: int, value: float, origin: float, scratch: Record
) -> None:
    """Take in a value, which is relative to `origin`. `scratch` is a `PATTERN`."""
    due = cycle.began + cycle.taken
    if step < due:  # the clock was set back, and this phase has had its value
        return
    if not cycle.taken:
        cycle.previous = value
    if step > due:
        recall(cycle, phases, due - 1, scratch)
        before = cycle.previous - scratch.slow
        recall(cycle, phases, step, scratch)
        rise = (value - scratch.slow - before) / (step - due + 1)
        for missing in range(due, step):
            recall(cycle, phases, missing, scratch)
            _take(cycle, phases, before + rise * (missing - due + 1) + scratch.slow, 0.0, origin)
    _take(cycle, phases, value, 1.0, origin)


@inline
def note_zero(cycle: Record, phase: Record, step: int, is_zero: bool) -> None:
    newest = 1 / (1 + max((step - cycle.began) // cycle.season, 0.0))
    change = max(newest, _FAST) / cycle.width * (is_zero - phase.fast_zeros)
    phase.fast_zeros += change
    cycle.fast_zeros += change / cycle.bins
    phase.slow_zeros += max(newest, _SLOW) / cycle.width * (is_zero - phase.slow_zeros)


@subroutine
def _take(cycle: Record, phases: Records, value: float, observed: float, origin: float) -> None:
    """A step on the edge of two bins is shared between them, along the slope that led to it."""
    part = min((cycle.closed + 1) * cycle.width - cycle.taken, 1.0)
    moved = 0.5 * part * (1 - part) * (value - cycle.previous)
    cycle.open_sum += part * value - moved
    cycle.open_observed += part * observed
    cycle.previous = value
    cycle.taken += 1
    if (cycle.closed + 1) * cycle.width <= cycle.taken:
        _close_bin(cycle, phases, origin)
        cycle.open_sum, cycle.open_observed = (1 - part) * value + moved, (1 - part) * observed


@inline
def _close_bin(cycle: Record, phases: Records, origin: float) -> None:
    phase: Record = phases[cycle.first + cycle.oldest]
    cycle.replaced, phase.latest = phase.latest, cycle.open_sum / cycle.width
    phase.observed = cycle.open_observed >= 0.5
    rise = (phase.latest - cycle.replaced) / cycle.bins
    cycle.mean += rise
    cycle.closed += 1
    cycle.oldest = _index(cycle, 1) - cycle.first
    if not is_ready(cycle):
        return
    cycle.tilt += (rise - cycle.tilt) / min(cycle.closed - cycle.bins, cycle.bins)
    middle = cycle.bins // 2
    if cycle.closed == cycle.bins + 1:
        _start_pattern(cycle, phases, origin)
    elif phases[_index(cycle, middle)]["observed"]:
        _learn(cycle, phases, middle, origin)
    _smooth(cycle, phases, middle - cycle.reach)


@subroutine
def _start_pattern(cycle: Record, phases: Records, origin: float) -> None:
    """The newer half of the ring is yet to pass the middle, and is learnt anew when it does."""
    for rank in range(cycle.bins):
        phase: Record = phases[_index(cycle, rank)]
        phase.count = 0
        _learn(cycle, phases, rank, origin)
        phase.count = phase.observed and rank <= cycle.bins // 2
    for rank in range(cycle.bins):
        _smooth(cycle, phases, rank)


@subroutine
def _learn(cycle: Record, phases: Records, rank: int, origin: float) -> None:
    phase: Record = phases[_index(cycle, rank)]
    level = _line(cycle, rank)
    distance = phase.latest - level
    miss, newest = distance - phase.slow, 1 / (phase.count + 1)
    if phase.count:
        change = max(1 / phase.count, _GAIN) * (abs(miss) - phase.spread)
        limit = 4 * max(phase.spread, cycle.spread) if phase.count > 2 else math.inf
        miss = min(max(miss, -limit), limit)
        phase.spread += change
        cycle.spread += change / cycle.bins
    phase.fast += max(newest, _FAST) * (distance - phase.fast)
    phase.slow += max(newest, _SLOW) * miss
    if origin + level > 0:
        # Noise in a counter's first values would be a huge share of them.
        base = max(origin + level, 0.75 * (origin + _line(cycle, cycle.bins - 1)))
        gain = min(max(distance / base, -1.0), 20.0)
        phase.gain += max(newest, _GAIN) * (gain - phase.gain)
    phase.count = min(phase.count + 1, 1000)


@subroutine
def _smooth(cycle: Record, phases: Records, rank: int) -> None:
    total = 0.0
    for offset in range(-cycle.reach, cycle.reach + 1):
        total += (cycle.reach + 1 - abs(offset)) * phases[_index(cycle, rank + offset)]["slow"]
    phases[_index(cycle, rank)]["smooth"] = total / (cycle.reach + 1) ** 2


@inline
def _place(cycle: Record, step: int) -> float:
    """A step's place among the bins that are yet to close. The open one is at 0."""
    return float((step - cycle.began + 0.5) / cycle.width - 0.5 - cycle.closed)


@inline
def _line(cycle: Record, rank: float) -> float:
    """The level at a bin of the ring, ranked from the oldest."""
    return float(cycle.mean + cycle.tilt * (rank - 0.5 * (cycle.bins - 1)))


@inline
def _index(cycle: Record, rank: int) -> int:
    index = cycle.oldest + rank
    index += cycle.bins if index < 0 else 0
    index -= cycle.bins if index >= cycle.bins else 0
    index -= cycle.bins if index >= cycle.bins else 0
    return int(cycle.first + index)
