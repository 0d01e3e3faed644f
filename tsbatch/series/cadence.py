"""Finding each series' calendar from its own times alone."""

from typing import Any

import numpy as np

from tsbatch.arrays import Ints, Records
from tsbatch.errors import InputError
from tsbatch.jit import jit
from tsbatch.series.civil import (
    FIRST_WEEKDAY,
    LAST_WEEKDAY,
    NTH_WEEKDAY,
    day_in,
    first_day_of,
    month_of,
    nth_weekday,
    weekday_of,
    weekdays_until,
)
from tsbatch.series.frequency import (
    DAY,
    ELAPSED,
    HOUR,
    MONTH_END,
    MONTHS,
    NUMBERS,
    SECOND,
    WALL,
    WEEK,
    WEEKDAYS,
    Frequency,
)
from tsbatch.series.spacing import (
    SAMPLE,
    common_divisor,
    median,
    roundest,
    sample_gaps,
    share_on_grid,
    usual_phase,
    usual_step,
)
from tsbatch.series.times import Times

_MONTH = 2_629_746 * SECOND
_NEAR = 15  # how many times at each end of a series show its phase
_FEW = 5  # fewer gaps than this may fit a long step by chance
_NONE = -1


def settle(
    records: Records, times: Times, offsets: Ints, freq: Frequency | None, sparse: bool
) -> None:
    """Fill in blank calendar records."""
    if freq and times.dated and freq.unit == NUMBERS:
        raise InputError(f"The times are dates, so freq needs a unit, such as {freq.count}D.")
    if freq and (times.dated or freq.unit == NUMBERS):
        records["unit"], records["count"] = freq.unit, freq.count
    elif times.dated:
        records["unit"] = WALL
    ends_on = _NONE if freq is None or freq.ends_on is None else freq.ends_on
    if times.utc_offsets is not None:
        records["zoned"] = True
    room = np.empty(SAMPLE, np.int64)
    _settle(records, times.ticks, times.wall, offsets, ends_on, sparse, room)


@jit
def _settle(
    records: Any, ticks: Ints, walls: Ints, offsets: Ints, ends_on: int, sparse: bool, room: Ints
) -> None:
    for series in range(len(records)):
        calendar = records[series]
        times = ticks[offsets[series] : offsets[series + 1]]
        wall = walls[offsets[series] : offsets[series + 1]]
        if len(times) == 0:
            calendar["count"] = max(calendar["count"], 1 if calendar.unit == NUMBERS else DAY)
            continue
        calendar.utc_offset = (wall[-1] - times[-1]) // SECOND
        gaps = sample_gaps(times, room)
        if calendar.unit == ELAPSED or calendar.unit == WALL:
            step = calendar["count"] or (median(gaps) if len(gaps) else DAY)
            calendar.unit = WALL if _follows_wall(times, wall, step, calendar.zoned) else ELAPSED
        if calendar.unit != ELAPSED and calendar.zoned:
            times = wall
            gaps = sample_gaps(times, room)
        if calendar["count"] == 0:
            _find_frequency(calendar, times, gaps, sparse)
        if calendar.unit == MONTHS:
            _anchor_months(calendar, times, gaps, ends_on)
        else:
            _anchor(calendar, times, gaps, wall[0] - times[0], ends_on)


@jit
def _follows_wall(ticks: Ints, wall: Ints, step: int, zoned: bool) -> bool:
    """Across a clock change, a series keeps either its local time of day or its spacing."""
    if zoned and step < 26 * DAY:
        on_wall, elapsed = common_divisor(wall), common_divisor(ticks)
        if on_wall != elapsed and max(on_wall, elapsed) > HOUR:
            return on_wall > elapsed
    return step >= 20 * HOUR


@jit
def _find_frequency(calendar: Any, times: Ints, gaps: Ints, sparse: bool) -> None:
    dated = calendar.unit != NUMBERS
    if len(gaps) == 0:
        calendar.guessed = True
        calendar["count"] = DAY if dated else 1
        return
    divisor = common_divisor(times)
    few = sparse and len(gaps) < _FEW
    months = _months_apart(times, gaps, divisor) if calendar.unit == WALL else 0
    if months:
        calendar.unit = MONTHS
        if few:
            months = 12 if months % 12 == 0 else 3 if months % 3 == 0 and len(gaps) > 1 else 1
        calendar["count"] = months
        return
    step = usual_step(gaps, divisor, dated)
    if dated and divisor % DAY == 0 and (few or step < gaps[0]):
        step = WEEK if divisor % WEEK == 0 else DAY
    calendar["count"] = 1 if few and not dated else step
    if calendar.unit == WALL and step == DAY and _skips_weekends(times, sparse):
        calendar.unit, calendar["count"] = WEEKDAYS, 1


@jit
def _skips_weekends(wall: Ints, sparse: bool) -> bool:
    early = HOUR  # a daily reading may come just before midnight
    if wall[0] % DAY >= HOUR and wall[-1] % DAY >= HOUR:
        early = 0
    days, previous = 0, wall[0] // DAY - 2
    for time in wall:
        day = (time + early) // DAY
        if weekday_of(day) > 4:
            return False
        days += day != previous
        previous = day
    first = (wall[0] + early) // DAY
    weekdays = weekdays_until(previous) - weekdays_until(first) + 1
    if weekdays == previous - first + 1:
        return False  # no weekend has come yet
    return bool(days >= 20 or (not sparse and 5 * days >= 4 * weekdays))


@jit
def _months_apart(wall: Ints, gaps: Ints, divisor: int) -> int:
    """The step in months, or 0 if the times do not follow the months."""
    if gaps[(len(gaps) - 1) // 10] < 25 * DAY:
        return 0
    rule, fits_all = _day_rule(wall)
    if fits_all and (rule <= MONTH_END or (len(gaps) >= 3 and gaps[0] != gaps[-1])):
        months = 0
        for gap in gaps:
            rest = (gap + _MONTH // 2) // _MONTH
            while rest:
                months, rest = rest, months % rest
        return months
    months = (median(gaps) + _MONTH // 2) // _MONTH
    if len(gaps) < _FEW or divisor >= WEEK or abs(median(gaps) - months * _MONTH) > 3 * DAY:
        return 0
    return months if share_on_grid(gaps, months * _MONTH, _MONTH // 5) >= 0.8 else 0


@jit
def _day_rule(wall: Ints) -> tuple[int, bool]:
    """The rule that best gives the latest times' days of the month, and whether it gives all."""
    recent = wall[-2 * _NEAR :]
    last, before = recent[-1] // DAY, recent[max(len(recent) - 2, 0)] // DAY
    day = last - first_day_of(month_of(last))
    nth = NTH_WEEKDAY + min(day // 7, 3) * 7 + weekday_of(last)
    earlier_day = before - first_day_of(month_of(before))
    best, most = MONTH_END, 0
    for rule in (MONTH_END, day + 1, earlier_day + 1, LAST_WEEKDAY, FIRST_WEEKDAY, nth):
        hits = 0
        for time in recent:
            hits += day_in(month_of(time // DAY), rule) == time // DAY
        if hits > most:
            best, most = rule, hits
        if most == len(recent):
            break
    return best, most == len(recent)


@jit
def _anchor_months(calendar: Any, wall: Ints, gaps: Ints, ends_on: int) -> None:
    month, count = month_of(wall[0] // DAY), calendar["count"]
    if len(gaps) and median(gaps) < count * _MONTH * 3 // 4:  # finer rows are gathered
        calendar.day = MONTH_END if ends_on == MONTH_END else 1
        calendar.slack = count - 1 if ends_on == MONTH_END else 0
        month += calendar.slack - month % count
        time_of_day = 0
    else:
        calendar.day = _day_rule(wall)[0]
        calendar.slack = (count - 1) // 2
        usual, jitter = usual_phase(wall[-_NEAR:], np.int64(DAY))
        time_of_day = roundest(usual % DAY, 2 * jitter) % DAY
    calendar.origin = day_in(month, np.int64(calendar.day)) * DAY + time_of_day  # type: ignore[arg-type]


@jit
def _anchor(calendar: Any, times: Ints, gaps: Ints, utc_offset: int, ends_on: int) -> None:
    """The first times fix where steps begin, so that later rows never move earlier ones. The
    last times fix a step's own time, so that forecasts continue them."""
    step = DAY if calendar.unit == WEEKDAYS else calendar["count"]
    usual, jitter = usual_phase(times[:_NEAR], step)
    if jitter > step // 6 or (len(gaps) and median(gaps) < step - step // 3):
        # Scattered or finer rows are gathered into whole hours, days or weeks.
        weekly = calendar.unit != NUMBERS and step % WEEK == 0
        week_start = (ends_on + 1 - 3) * DAY if weekly else 0
        start = times[0] - (times[0] + utc_offset - week_start) % step
        calendar.slack = step - DAY if weekly and ends_on != _NONE else 0
    else:
        slack = step // 2
        if step == DAY and calendar.unit != ELAPSED:  # a row stays on its date where it can
            slack = min(max(usual % DAY, 2 * HOUR), 22 * HOUR)
        start = times[0] - (times[0] - usual + slack) % step
        usual, jitter = usual_phase(times[-_NEAR:], step)
        if not _is_shared(times[-_NEAR:], usual, step):
            usual = roundest(usual + utc_offset, min(2 * jitter, step // 4)) - utc_offset
        calendar.slack = (usual - start) % step
    calendar.origin = start + calendar.slack
    if calendar.unit == WEEKDAYS:
        day, time_of_day = divmod(calendar.origin, DAY)
        calendar.origin = nth_weekday(weekdays_until(day)) * DAY + time_of_day


@jit
def _is_shared(times: Ints, usual: int, step: int) -> bool:
    """Whether most of the times have exactly the phase of `usual`."""
    shared = 0
    for time in times:
        shared += (time - usual) % step == 0
    return 3 * shared > 2 * len(times)
