"""What a series has looked like at each phase of a season.

A season is cut into bins: one a step where that fits, wider ones where the season is long, so the
memory of a series is bounded at any frequency.
"""

import math

import numpy as np

from tsbatch.arrays import Record, Records
from tsbatch.jit import inline

MAX_BINS = 384

PHASE = np.dtype(
    [
        ("latest", "f8"),  # the value one season ago
        ("profile", "f8"),  # the average over the last few seasons
        ("shape", "f8"),  # the longer average, less the level at that time
        ("spread", "f8"),  # the usual size of the error here
    ]
)
CYCLE = np.dtype(
    [
        ("season", "f8"),
        ("bins", "i8"),  # 0: there is no such season
        ("first", "i8"),  # where its bins start among the series' phases
        ("ready", "i8"),  # whether a whole season has been seen
        ("closed", "i8"),  # bins closed, since the start or since it became ready
        ("level", "f8"),  # the mean of `latest`, which is free of the season
        ("shape_level", "f8"),  # the level at which `shape` was learnt
        ("open_bin", "i8"),
        ("open_count", "i8"),
        ("open_sum", "f8"),
        ("open_error", "f8"),
    ]
)


@inline
def bins_of(season: float) -> int:
    return int(season / math.ceil(season / MAX_BINS) + 0.5) if season >= 2 else 0


@inline
def position(cycle: Record, step: int) -> float:
    """Where the middle of a step lies, in bins from the start of its season."""
    time = step + 0.5
    within = time - math.floor(time / cycle.season) * cycle.season
    place: float = min(max(within * (cycle.bins / cycle.season), 0.0), cycle.bins - 1e-9)
    return place


@inline
def seasons_seen(cycle: Record) -> float:
    """How many seasons have been seen, or 0 before the first is complete."""
    return 1 + cycle.closed / cycle.bins if cycle.ready else 0.0


@inline
def phase_at(cycle: Record, phases: Records, place: float) -> tuple[float, float, float, float]:
    """The fields of `PHASE` at a position."""
    index = int(place)
    here: Record = phases[cycle.first + index]
    if cycle.season <= MAX_BINS:
        return here.latest, here.profile, here.shape, here.spread
    # The slope comes from the bin ahead, since the one behind already holds the new season.
    ahead: Record = phases[cycle.first + _wrap(cycle, index + 1)]
    offset = place - index - 0.5
    return (
        here.latest + offset * (ahead.latest - here.latest),
        here.profile + offset * (ahead.profile - here.profile),
        here.shape + offset * (ahead.shape - here.shape),
        here.spread,
    )


@inline
def roughness(cycle: Record, phases: Records, place: float) -> float:
    """How far the shape here stands out from its neighbours: detail, or else noise."""
    index, reach = int(place), 1 + cycle.bins // 48
    total = 0.0
    for neighbour in range(index - reach, index + reach + 1):
        total += phases[cycle.first + _wrap(cycle, neighbour)]["shape"]
    return float(phases[cycle.first + index]["shape"] - total / (2 * reach + 1))


@inline
def remember(cycle: Record, phases: Records, step: int, value: float, error: float) -> None:
    index = int(position(cycle, step))
    if cycle.open_count and index != cycle.open_bin:
        _close_bin(cycle, phases)
    cycle.open_bin = index
    cycle.open_count += 1
    cycle.open_sum += value
    cycle.open_error += error
    if cycle.season == cycle.bins or int(position(cycle, step + 1)) != index:
        _close_bin(cycle, phases)


@inline
def can_start(cycle: Record, steps: int) -> bool:
    return bool(not cycle.ready and steps >= cycle.season and 2 * cycle.closed > cycle.bins)


@inline
def start(cycle: Record, phases: Records, spread: float) -> None:
    """Turn the first season into a pattern. Bins that it left empty get its mean."""
    total, seen = 0.0, 0
    for index in range(cycle.first, cycle.first + cycle.bins):
        total += phases[index]["latest"]
        seen += phases[index]["spread"] > 0
    cycle.level = cycle.shape_level = total / seen
    for index in range(cycle.first, cycle.first + cycle.bins):
        phase: Record = phases[index]
        phase.latest = phase.profile = phase.latest if phase.spread > 0 else cycle.level
        phase.shape = phase.latest - cycle.level
        phase.spread = spread
    cycle.ready, cycle.closed = 1, 0


@inline
def _close_bin(cycle: Record, phases: Records) -> None:
    phase: Record = phases[cycle.first + cycle.open_bin]
    value, error = cycle.open_sum / cycle.open_count, cycle.open_error / cycle.open_count
    cycle.open_count, cycle.open_sum, cycle.open_error = 0, 0.0, 0.0
    if not cycle.ready:
        phase.latest, phase.spread = value, 1.0  # any spread marks the bin as seen
        cycle.closed += 1
        return
    seen = 1 + cycle.closed // cycle.bins
    cycle.closed += 1
    cycle.level += (value - phase.latest) / cycle.bins
    phase.latest = value
    phase.profile += max(1 / (seen + 1), 0.3) * (value - phase.profile)
    phase.spread += max(1 / (seen + 1), 0.15) * (error - phase.spread)
    # The level is a mean centred half a season back, so there a trend leaves no mark on the shape.
    centre: Record = phases[cycle.first + _wrap(cycle, cycle.open_bin - cycle.bins // 2)]
    rate = max(1 / seen, 0.1)
    centre.shape += rate * (centre.latest - cycle.level - centre.shape)
    cycle.shape_level += rate / cycle.bins * (cycle.level - cycle.shape_level)


@inline
def _wrap(cycle: Record, index: int) -> int:
    bins: int = cycle.bins
    return index + bins if index < 0 else index - bins if index >= bins else index
