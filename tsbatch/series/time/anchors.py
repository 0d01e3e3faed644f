"""A series' origin (the time of step 0) and slack (how long before its time a step begins)."""

import numpy as np

from tsbatch.arrays import Bools, Ints
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.cadence import day_rules
from tsbatch.series.time.civil import day_in, month_of
from tsbatch.series.time.frequency import DAY, HOUR, MONTH, MONTH_END, WEEK
from tsbatch.series.time.spacing import roundest, usual_phase

_NEAR = 15  # how many times at each end of a series show its phase


def slack_around(times: Ints, steps: Ints, daily: Bools) -> Ints:
    """A row goes to the nearest step. A daily row stays on its date, unless it is near midnight."""
    return np.where(daily, np.minimum(np.maximum(times % DAY, 2 * HOUR), 22 * HOUR), steps // 2)


def anchor_off_grid(
    times: Ragged, usual_gaps: Ints, steps: Ints, daily: Bools, ends_on: int | None
) -> tuple[Ints, Ints]:
    """The origin and slack of series whose times are not all exactly whole steps apart.

    The first times fix where steps begin, so that later rows never move earlier ones. The last
    times fix a step's own time, so that forecasts continue them.
    """
    usual, jitter = usual_phase(times.head(_NEAR), steps)
    edges: Ints = usual - slack_around(usual, steps, daily)
    starts: Ints = times.first - np.mod(times.first - edges, steps)
    recent = times.tail(_NEAR)
    latest, spread = usual_phase(recent, steps)
    shared = recent.count((recent.values - recent.spread(latest)) % recent.spread(steps) == 0)
    tolerances = np.minimum(2 * spread, steps // 4) * (3 * shared <= 2 * recent.lengths)
    slacks: Ints = (roundest(latest, tolerances) - starts) % steps

    # Scattered or finer rows are gathered into whole hours, days or weeks instead.
    gathered = (jitter > steps // 6) | (usual_gaps < steps - steps // 3)
    weekly = steps % WEEK == 0
    week_start = weekly * ((0 if ends_on is None else ends_on + 1) - 3) * DAY
    starts = np.where(gathered, times.first - (times.first - week_start) % steps, starts)
    slacks = np.where(gathered, (steps - DAY) * (weekly & (ends_on is not None)), slacks)
    return starts + slacks, slacks


def anchor_months(
    wall: Ragged, usual_gaps: Ints, counts: Ints, ends_on: int | None
) -> tuple[Ints, Ints, Ints]:
    """The origin, the slack in months, and the rule for the day."""
    months = month_of(wall.first // DAY)
    usual, jitter = usual_phase(wall.tail(_NEAR), np.full_like(counts, DAY))
    time_of_day = usual % DAY
    if jitter.any():
        time_of_day = roundest(time_of_day, 2 * jitter) % DAY
    rules, slacks = day_rules(wall)[0], (counts - 1) // 2
    if (gathered := (usual_gaps > 0) & (usual_gaps < counts * MONTH * 3 // 4)).any():
        at_end = ends_on == MONTH_END
        rules = np.where(gathered, MONTH_END if at_end else 1, rules)
        slacks = np.where(gathered, (counts - 1) * at_end, slacks)
        months = np.where(gathered, months - months % counts + slacks, months)
        time_of_day *= ~gathered
    return day_in(months, rules) * DAY + time_of_day, slacks, rules
