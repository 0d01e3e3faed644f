"""What the calendar says of each step, as further columns of a panel's covariates."""

from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Float64s, Ints, ranges
from tsbatch.errors import InputError, Notices
from tsbatch.series.grid import Grid
from tsbatch.series.time.civil import month_of
from tsbatch.series.time.frequency import DAY, ELAPSED, MONTHS
from tsbatch.series.time.holidays import holiday_columns, year_of, years_known
from tsbatch.series.time.times import Times
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import TimeFormat, in_zone

_SECOND = DAY // 86_400
_WORKING_DAYS = 5  # so few steps may not show a frequency yet
_GIVE_DATES = "Set time_col or time_format, or in JSON give start and freq."


@dataclass(frozen=True)
class Calendar:
    """The columns are those of any holidays, then the day since 1970 and the UTC offset in steps.

    The day is NaN for steps longer than one, and the offset for those that follow the local clock.
    """

    grid: Grid
    time_format: TimeFormat
    row_offsets: Ints | None
    """The UTC offset of each of the grid's rows."""
    holidays: str | None
    notices: Notices

    @staticmethod
    def of(table: SeriesTable, holidays: str | None, notices: Notices) -> "Calendar":
        offsets = table.rows.get("utc_offset")
        return Calendar(table.grid, table.time_format, offsets, holidays, notices)

    def with_history(self, covariates: Float64s) -> Float64s:
        """`covariates` has a row for each of the grid's steps."""
        lengths = np.diff(self.grid.offsets)
        return self._added(covariates, np.zeros_like(lengths), lengths, is_past=True)

    def with_future(self, future: Float64s) -> Float64s:
        """`future` is as in a panel."""
        series, horizon, width = future.shape
        steps = np.diff(self.grid.offsets), np.full(series, horizon)
        columns = self._added(future.reshape(series * horizon, width), *steps, is_past=False)
        return columns.reshape(series, horizon, columns.shape[1])

    def seconds(self, horizon: int = 0) -> Float64s:
        """The wall-clock time since 1970 of the grid's steps, or of a horizon after each series."""
        if not self._has_dates:
            raise InputError(
                "This model reads the hour, the weekday and the like, but these series have no "
                f"dates. {_GIVE_DATES}"
            )
        lengths = np.diff(self.grid.offsets)
        starts, counts = (
            (lengths, np.full_like(lengths, horizon)) if horizon else (0 * lengths, lengths)
        )
        series = np.arange(len(counts)).repeat(counts)
        times = self.grid.calendars.times(series, ranges(starts, counts))
        wall = times.wall
        if times.utc_offsets is not None:
            elapses = (self.grid.calendars.records["unit"] == ELAPSED)[series]
            wall = np.where(elapses, self._local(times, series, not horizon).wall, wall)
        return (wall // _SECOND).astype(np.float64)

    def check_frequency(self, name: str) -> None:
        """A model's lags count steps, so even closed days that are skipped would move them."""
        found, which = self.grid.calendars.frequencies()
        shown = np.unique(which[np.diff(self.grid.offsets) > _WORKING_DAYS])
        others = [found[at].name for at in shown if found[at].name != name]
        if others and self._has_dates:
            self.notices.warn(
                f"The model was trained at the frequency {name}, and some series have another: "
                f"{others[0]}. Set freq to {name} to read them as the model expects."
            )

    @property
    def _has_dates(self) -> bool:
        return self.time_format.dated and self.time_format.kind != "duration"

    def _added(self, covariates: Float64s, starts: Ints, lengths: Ints, is_past: bool) -> Float64s:
        calendars, own = self.grid.calendars, np.full((len(covariates), 2), np.nan)
        if self.holidays and not self._has_dates:
            raise InputError(f"holidays needs dates, and these series have none. {_GIVE_DATES}")
        spans, parts = calendars.spans, [covariates, own]
        if self._has_dates and (self.holidays or (spans <= DAY).any()):
            series = np.arange(len(lengths)).repeat(lengths)
            times = calendars.times(series, ranges(starts, lengths))
            wall = times.wall
            if times.utc_offsets is not None:
                elapses = (calendars.records["unit"] == ELAPSED)[series]
                local = self._local(times, series, is_past)
                own[:, 1] = np.where(elapses, (local.wall - local.instants) / spans[series], np.nan)
                wall = np.where(elapses, local.wall, wall)
            own[:, 0] = days = wall // DAY
            if (spans > DAY).any():
                own[spans[series] > DAY, 0] = np.nan
            if self.holidays:
                parts.insert(1, self._holidays(self.holidays, series, days))
        return np.hstack(parts) if covariates.shape[1] or self.holidays else own

    def _local(self, times: Times, series: Ints, is_past: bool) -> Times:
        """Without the name of their zone, steps have the offset of the next row."""
        if self.time_format.has_named_zone:
            return in_zone(times.instants, self.time_format.zone)
        if not is_past or self.row_offsets is None or not len(times):
            return times
        placed = np.flatnonzero(self.grid.row_steps >= 0)
        steps = self.grid.row_steps[placed]
        last = steps.searchsorted(self.grid.offsets[1:]) - 1
        following = np.minimum(steps.searchsorted(np.arange(len(times))), last[series])
        return Times(times.instants, self.row_offsets[placed[following]] if len(placed) else None)

    def _holidays(self, region: str, series: Ints, days: Ints) -> Float64s:
        calendars, (first, last) = self.grid.calendars, years_known(region)
        if len(days) and not first <= year_of(days.min()) <= year_of(days.max()) <= last:
            self.notices.warn(
                f"The holidays of {region} are known from {first} to {last} only. Steps in other "
                "years were taken to have none."
            )
        spans = np.maximum(calendars.spans // DAY, 1)[series]
        if (is_monthly := (calendars.records["unit"] == MONTHS)[series]).any():
            months, count = month_of(days), calendars.records["count"][series] * is_monthly
            months -= (count - 1) * (days - _first_day(months) >= 25)  # it is labelled by its end
            days = np.where(is_monthly, _first_day(months), days)
            spans = np.where(is_monthly, _first_day(months + count) - days, spans)
        return holiday_columns(region, days, spans)


def _first_day(months: Ints) -> Ints:
    return months.astype("M8[M]").astype("M8[D]").view(np.int64)
