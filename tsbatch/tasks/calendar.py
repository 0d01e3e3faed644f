"""What the calendar says of each step, as further columns of a panel's covariates."""

from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Float64s, Ints, ranges
from tsbatch.errors import InputError, Notices
from tsbatch.series.grid import Grid
from tsbatch.series.time.frequency import DAY, ELAPSED
from tsbatch.series.time.holidays import holiday_columns, year_of, years_known
from tsbatch.series.time.times import Times
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import TimeFormat, in_zone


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

    def _added(self, covariates: Float64s, starts: Ints, lengths: Ints, is_past: bool) -> Float64s:
        calendars, own = self.grid.calendars, np.full((len(covariates), 2), np.nan)
        has_dates = self.time_format.dated and self.time_format.kind != "duration"
        if self.holidays and not has_dates:
            raise InputError(
                "holidays needs dates, and these series have none. Set time_col or time_format, "
                "or in JSON give start and freq."
            )
        spans = calendars.spans
        if has_dates and (self.holidays or (spans <= DAY).any()):
            series = np.arange(len(lengths)).repeat(lengths)
            times = calendars.times(series, ranges(starts, lengths))
            if times.utc_offsets is not None:
                elapses = (calendars.records["unit"] == ELAPSED)[series]
                local = self._local(times, is_past)
                own[:, 1] = np.where(elapses, (local.wall - local.instants) / spans[series], np.nan)
                times = Times(np.where(elapses, local.wall, times.wall))
            days = times.instants // DAY
            own[:, 0] = (
                days
                if spans.max(initial=0) <= DAY
                else np.where(spans[series] <= DAY, days, np.nan)
            )
            if self.holidays:
                return np.hstack([covariates, self._holidays(self.holidays, series, days), own])
        return np.hstack([covariates, own]) if covariates.shape[1] else own

    def _local(self, times: Times, is_past: bool) -> Times:
        """Without the name of their zone, steps have the offset of the row before them."""
        if self.time_format.has_named_zone:
            return in_zone(times.instants, self.time_format.zone)
        if not is_past or self.row_offsets is None or not len(times):
            return times
        placed = np.flatnonzero(self.grid.row_steps >= 0)
        steps, step_offsets = np.arange(len(times)), self.grid.offsets
        before = self.grid.row_steps[placed].searchsorted(steps, "right") - 1
        # A stream may resume with a gap, whose steps take the offset of the first row after it.
        first = (
            self.grid.row_steps[placed]
            .searchsorted(step_offsets[:-1])
            .repeat(np.diff(step_offsets))
        )
        rows = placed[np.maximum(before, first).clip(max=len(placed) - 1)]
        return Times(times.instants, self.row_offsets[rows])

    def _holidays(self, region: str, series: Ints, days: Ints) -> Float64s:
        calendars = self.grid.calendars
        spans = np.maximum(calendars.spans // DAY, 1)[series]
        if len(days):
            (first, last), (start, end) = (
                year_of(np.array([days.min(), days.max()])),
                years_known(region),
            )
            if first < start or last > end:
                self.notices.warn(
                    f"The holidays of {region} are known from {start} to {end} only. Steps in "
                    "other years were taken to have none."
                )
        return holiday_columns(region, days, spans)
