"""How far apart a series' times usually lie, despite gaps and jitter."""

import numpy as np

from tsbatch.arrays import Ints
from tsbatch.jit import inline, jit
from tsbatch.series.frequency import DAY, HOUR, MINUTE, SECOND

SAMPLE = 512
_ROUND_SPANS = np.array(
    [DAY, HOUR, 5 * MINUTE, MINUTE, 5 * SECOND, SECOND, 100_000, 10_000, 1000, 100, 10]
)


@jit
def common_divisor(times: Ints) -> int:
    """The longest step whose grid holds every time; 0 if there is only one."""
    divisor = 0
    for i in range(1, len(times)):
        rest = abs(times[i] - times[i - 1])
        while rest and rest != divisor:
            divisor, rest = rest, divisor % rest
    return divisor


@jit
def sample_gaps(times: Ints, room: Ints) -> Ints:
    """Up to SAMPLE positive differences between neighbours, in rising order."""
    pairs, found = len(times) - 1, 0
    for k in range(pairs):
        # A prime stride visits every pair once, and cannot fall in step with a weekly pattern.
        i = k if pairs <= SAMPLE else k * 2654435761 % pairs
        gap = times[i + 1] - times[i]
        if gap > 0:
            at = found
            while at and room[at - 1] > gap:
                room[at] = room[at - 1]
                at -= 1
            room[at] = gap
            found += 1
            if found == SAMPLE:
                break
    return room[:found]


@inline
def median(gaps: Ints) -> int:
    return gaps[(len(gaps) - 1) // 2]  # type: ignore[no-any-return]


@jit
def roundest(value: int, tolerance: int) -> int:
    """The roundest span of time within `tolerance` of `value`."""
    if tolerance > 0:
        for span in _ROUND_SPANS:
            rounded: int = (value + span // 2) // span * span
            if abs(rounded - value) <= tolerance:
                return rounded
    return value


@jit
def share_on_grid(gaps: Ints, step: int, tolerance: int) -> float:
    """The share of gaps that are a whole number of steps; 0 if hardly any is a single step."""
    fitting = single = 0
    for gap in gaps:
        steps = 1 if gap == step else max((gap + step // 2) // step, 1)
        if abs(gap - steps * step) <= tolerance:
            fitting += 1
            single += steps == 1
    return fitting / len(gaps) if 20 * single >= len(gaps) else 0.0


@jit
def _without_jitter(gaps: Ints, gap: int) -> int:
    """The step that the gaps near `gap` were meant to be."""
    low = high = 0
    for other in gaps:
        low += other < gap - gap // 4
        high += other <= gap + gap // 4
    middle = median(gaps[low:high])
    return roundest(middle, min(gaps[high - 1] - gaps[low], middle // 10))


@jit
def usual_step(gaps: Ints, divisor: int, dated: bool) -> int:
    """The longest step that nine gaps in ten are a multiple of, give or take jitter."""
    if gaps[0] == gaps[-1] and gaps[0] == divisor:
        return divisor
    for quantile in (2, 4, 10, SAMPLE):
        step = _without_jitter(gaps, gaps[(len(gaps) - 1) // quantile])
        # Dates and small numbers have no jitter: 6 and 8 days are not about a week.
        exact = (divisor >= DAY or not dated) and step // 40 <= divisor
        if exact and share_on_grid(gaps, step, np.int64(0)) < 0.75:
            continue
        if share_on_grid(gaps, step, step // 7) >= 0.9:
            return step
    if (dated and divisor >= HOUR) or median(gaps) // divisor <= (4 if dated else 40):
        return divisor
    return roundest(median(gaps), median(gaps) // 5)  # no grid fits: the times are irregular


@jit
def usual_phase(times: Ints, step: int) -> tuple[int, int]:
    """A time whose place within a step is the most typical, and the others' mean distance."""
    best, least = times[-1], step
    for i in range(len(times) - 1, -1, -1):
        distance = 0
        for other in times:
            distance += abs((other - times[i] + step // 2) % step - step // 2)
        if distance // len(times) < least:
            best, least = times[i], distance // len(times)
        if least == 0:
            break
    return best, least
