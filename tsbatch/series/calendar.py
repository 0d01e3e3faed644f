"""A series' calendar: the few integers that turn a time into a step, and a step into a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints, Records
from tsbatch.jit import jit
from tsbatch.series.cadence import settle
from tsbatch.series.civil import day_in, month_of, nth_weekday, weekdays_until
from tsbatch.series.frequency import DAY, ELAPSED, MONTHS, NUMBERS, WEEKDAYS, Frequency
from tsbatch.series.times import Times

CALENDAR = np.dtype(
    [
        ("unit", "<i8"),  # what is counted: see tsbatch.series.frequency
        ("count", "<i8"),  # units in a step
        ("origin", "<i8"),  # the time of step 0: in UTC for ELAPSED, else on the local clock
        ("slack", "<i8"),  # how long before its time a step begins; in months for MONTHS
        ("utc_offset", "<i4"),  # the latest one known, in seconds
        ("day", "<i2"),  # the rule for the day of the month: see tsbatch.series.civil
        ("zoned", "?"),
        ("guessed", "?"),  # the series had a single time, and no frequency was given
    ]
)


@dataclass(frozen=True)
class Calendars:
    """One calendar for each series. The series are all dated or all not, and likewise zoned."""

    records: Records

    @staticmethod
    def counting(series: int) -> "Calendars":
        """For series without times: step n is at time n."""
        records = np.zeros(series, CALENDAR)
        records["count"] = 1
        return Calendars(records)

    @staticmethod
    def starting(times: Times, freq: Frequency) -> "Calendars":
        """Series i has its step 0 at `times[i]`."""
        return Calendars.of(times, np.arange(len(times) + 1), freq)

    @staticmethod
    def of(
        times: Times,
        offsets: Ints,
        freq: Frequency | None = None,
        sparse: bool = False,
        lone: Frequency | None = None,
    ) -> "Calendars":
        """Find each series' calendar from its times, which are in rising order.

        Each series' first row is at step 0 or next to it. `sparse` says that most steps may have
        no row, so that a few rows far apart are no sign of a long step. `lone` is the frequency
        of a series with a single time; by default a day, or 1.
        """
        records = np.zeros(len(offsets) - 1, CALENDAR)
        settle(records, times, offsets, freq, sparse)
        if lone and (guessed := records["guessed"].copy()).any():
            records[guessed] = Calendars.starting(times[offsets[:-1][guessed]], lone).records
            records["guessed"] = guessed
        return Calendars(records)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def guessed(self) -> Bools:
        return self.records["guessed"]

    @property
    def on_wall(self) -> Bools:
        """Which series keep their local time of day across a clock change."""
        return self.records["unit"] > ELAPSED

    def frequencies(self) -> tuple[list[Frequency], Ints]:
        """The distinct frequencies, and which of them each series has."""
        keys = self.records["count"] * 8 + self.records["unit"]
        distinct, which = (keys, [0]) if len(keys) == 1 else np.unique(keys, return_inverse=True)
        return [Frequency(key % 8, key // 8) for key in distinct.tolist()], np.asarray(which)

    def names(self) -> list[str]:
        frequencies, which = self.frequencies()
        names: list[str] = np.array([frequency.name for frequency in frequencies])[which].tolist()
        return names

    def seasons(self) -> Float64s:
        frequencies, which = self.frequencies()
        return np.array([frequency.seasons for frequency in frequencies]).reshape(-1, 2)[which]

    def steps(self, series: Ints, times: Times) -> Ints:
        """The step of `series[i]` that `times[i]` belongs to."""
        steps = np.empty(len(series), np.int64)
        _find_steps(self.records, series, times.ticks, times.wall, steps)
        return steps

    def times(self, series: Ints, steps: Ints) -> Times:
        """The time of step `steps[i]` of `series[i]`, at the series' latest UTC offset."""
        ticks = np.empty(len(series), np.int64)
        _find_times(self.records, series, steps, ticks)
        if len(self) and self.records["zoned"][0]:
            return Times(ticks, self.records["utc_offset"][series] * np.int64(1_000_000))
        return Times(ticks, dated=not len(self) or bool(self.records["unit"][0] != NUMBERS))

    def future(self, lengths: Ints, horizon: int) -> Times:
        """The times of the `horizon` steps that follow each series' first `lengths` steps."""
        steps = lengths[:, None] + np.arange(horizon)
        return self.times(np.arange(len(self)).repeat(horizon), steps.ravel())

    def from_step(self, steps: Ints) -> "Calendars":
        """The same calendars, counted from these steps."""
        if not steps.any():
            return self
        records = self.records.copy()
        times = self.times(np.arange(len(self)), steps)
        records["origin"] = np.where(records["unit"] == ELAPSED, times.ticks, times.wall)
        return Calendars(records)


@jit
def _find_steps(records: Any, series: Ints, ticks: Ints, wall: Ints, steps: Ints) -> None:
    for i in range(len(series)):
        calendar = records[series[i]]
        origin, slack = calendar.origin, calendar.slack
        if calendar.unit == MONTHS:
            units = month_of(wall[i] // DAY) - month_of(origin // DAY) + slack
        elif calendar.unit == WEEKDAYS:
            day = (wall[i] - origin % DAY + slack) // DAY
            units = weekdays_until(day) - weekdays_until(origin // DAY)
        else:
            units = (ticks[i] if calendar.unit == ELAPSED else wall[i]) - origin + slack
        steps[i] = units // calendar["count"]


@jit
def _find_times(records: Any, series: Ints, steps: Ints, ticks: Ints) -> None:
    for i in range(len(series)):
        calendar = records[series[i]]
        units = steps[i] * calendar["count"]
        day, time_of_day = divmod(calendar.origin, DAY)
        if calendar.unit == MONTHS:
            time = day_in(month_of(day) + units, np.int64(calendar.day)) * DAY + time_of_day  # type: ignore[arg-type]
        elif calendar.unit == WEEKDAYS:
            time = nth_weekday(weekdays_until(day) + units) * DAY + time_of_day
        else:
            time = calendar.origin + units
        ticks[i] = time if calendar.unit == ELAPSED else time - calendar.utc_offset * 1_000_000
