"""A series' origin (the time of step 0) and slack (how long before its time a step begins)."""

import numpy as np

from tsbatch.arrays import Bools, Ints, Records
from tsbatch.series.ragged import Ragged
from tsbatch.series.time.cadence import day_rules
from tsbatch.series.time.civil import day_in, month_of
from tsbatch.series.time.frequency import DAY, HOUR, MONTH, MONTH_END, WEEK, Frequency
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
    wall: Ragged, usual_gaps: Ints, counts: Ints, freq: Frequency | None
) -> tuple[Ints, Ints, Ints]:
    """The origin, the slack in months, and the rule for the day."""
    months, rules, slacks = month_of(wall.first // DAY), day_rules(wall)[0], (counts - 1) // 2
    gathered = aligned = _are_finer(usual_gaps, counts * MONTH)
    at_end = freq is not None and freq.ends_on == MONTH_END
    month, rule = (11, MONTH_END) if at_end else (0, 1)
    if freq and freq.anchor:
        month, rule = freq.anchor.month, freq.anchor.day
        aligned = gathered | (not freq.is_default)
    if aligned.any():
        rules = np.where(aligned, rule, rules)
        slacks = np.where(aligned, (counts - 1) * at_end, slacks)
        months = np.where(aligned, months + slacks - (months + slacks - month) % counts, months)
    return day_in(months, rules) * DAY + _time_of_day(wall) * ~gathered, slacks, rules


def anchor_schedule(records: Records, wall: Ragged, usual_gaps: Ints, freq: Frequency) -> None:
    """Make `records` follow `freq`. Only the time of day is the rows' own."""
    assert freq.anchor is not None
    origin, records["day"] = freq.anchor
    records["unit"], records["count"], records["cycle"] = freq.unit, freq.count, freq.cycle
    records["runs"][:, : len(freq.runs)] = freq.runs
    gathered = _are_finer(usual_gaps, freq.intervals.min() * freq.count)
    time_of_day = _time_of_day(wall) * ~gathered * (freq.count >= DAY)
    records["origin"] = origin + time_of_day
    records["slack"] = schedule_slack(freq, time_of_day) * ~gathered
    records["ends"] = gathered & (freq.ends_on is not None)


def schedule_slack(freq: Frequency, times_of_day: Ints) -> Ints:
    """A row goes to its nearest span, or to the nearest period if the steps are periods."""
    slacks = slack_around(times_of_day, np.array([freq.count]), np.array([freq.count == DAY]))
    is_weekly = freq.cycle * freq.count == WEEK
    return slacks if is_weekly else slacks + (freq.intervals.min() - 1) // 2 * freq.count


def _are_finer(usual_gaps: Ints, steps: Ints) -> Bools:
    return (usual_gaps > 0) & (usual_gaps < steps * 3 // 4)


def _time_of_day(wall: Ragged) -> Ints:
    usual, jitter = usual_phase(wall.tail(_NEAR), np.full_like(wall.lengths, DAY))
    return (roundest(usual % DAY, 2 * jitter) if jitter.any() else usual) % DAY
