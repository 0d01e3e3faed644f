"""New rows for some streams, and the steps that they come to given what each stream has seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tsbatch.arrays import Bools, Ints, Records, offsets_of, ranges
from tsbatch.errors import InputError, Notices
from tsbatch.predictors.protocol import Predictor
from tsbatch.series.grid import STRAY, Grid, far_apart, place, wide_gap
from tsbatch.series.panel import Panel
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.frequency import DAY, NUMBERS, SECOND, WEEK
from tsbatch.series.time.inference import Hints
from tsbatch.series.time.times import Times
from tsbatch.streams import record as stored
from tsbatch.streams.record import WHOLE_NUMBERS, StreamRecord, headers_of
from tsbatch.tables.options import TableOptions
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import TimeFormat
from tsbatch.tasks.calendar import Calendar

ROWS_FOR_FREQUENCY = 16
ROWS_FOR_SEASON = 400
"""A stream's rows are kept, and read again with each batch, until there are this many."""
_TIME_FOR_SCHEDULE = 5 * WEEK
LONGEST_GAP = 5_000_000


@dataclass(frozen=True)
class AppendBatch:
    ids: Sequence[str]
    offsets: Ints
    rows: Records
    """By stream, and in time order within each. Every stream has at least one."""
    kind: int
    written_as: TimeFormat
    time_format: int
    """Its number in the store, or 0 to leave each stream's as it is."""
    joint: tuple[str, ...]
    """The value columns that come first among the rows' covariates."""

    @staticmethod
    def of(table: SeriesTable, time_format: int) -> "AppendBatch":
        panel, times = table.panel, table.row_times[table.grid.row_steps != STRAY]
        rows, kind = stored.rows_of(times, panel.values, panel.covariates), stored.kind_of(times)
        times_as = kind, table.time_format, time_format
        return AppendBatch(table.id_texts, panel.offsets, rows, *times_as, table.layout.joint)

    def with_joint(self, names: tuple[str, ...]) -> "AppendBatch":
        """With the columns that its streams have. Those that it lacks are missing values."""
        if names == self.joint:
            return self
        if new := sorted({*self.joint} - {*names}):
            raise InputError(
                f"Stream {self.ids[0]!r} started without the column {new[0]!r}. Leave it out with "
                "target_col, or delete the stream and send its history again."
            )
        given, width = self.rows["covariates"], len(self.joint)
        values = np.full((len(given), len(names)), np.nan)
        values[:, list(map(names.index, self.joint))] = given[:, :width]
        times = stored.times_of(self.rows, self.kind)
        columns = np.hstack([values, given[:, width:]])
        return replace(self, rows=stored.rows_of(times, self.rows["value"], columns), joint=names)

    def __getitem__(self, streams: slice) -> "AppendBatch":
        first, stop, _ = streams.indices(len(self.ids))
        offsets = self.offsets[first : stop + 1]
        rows = self.rows[offsets[0] : offsets[-1]]
        return replace(self, ids=self.ids[streams], offsets=offsets - offsets[0], rows=rows)


class Advance:
    """Works out where a batch takes its streams. It writes nothing to the store.

    A stream is settled once its frequency and seasons are final, and then continues from its last
    step. Until then it starts again from the rows that it has kept.
    """

    def __init__(
        self, batch: AppendBatch, records: list[StreamRecord], options: TableOptions
    ) -> None:
        self._options, self._batch = options, batch
        self.headers = headers = headers_of([record.header for record in records])
        self.resumed: Bools = headers["settled"].copy()
        owners = np.arange(len(records)).repeat(np.diff(batch.offsets))
        self.is_new: Bools = batch.rows["time"] > headers["last_time"][owners]
        self.new_counts: Ints = np.bincount(owners[self.is_new], minlength=len(records))

        kept = np.frombuffer(b"".join(record.rows for record in records), batch.rows.dtype)
        kept_counts = np.array([len(record.rows) for record in records]) // kept.itemsize
        self.offsets = offsets_of(kept_counts + self.new_counts)
        self.new_rows = ranges(self.offsets[:-1] + kept_counts, self.new_counts)
        self.rows = np.empty(self.offsets[-1], kept.dtype)
        self.rows[ranges(self.offsets[:-1], kept_counts)] = kept
        self.rows[self.new_rows] = batch.rows[self.is_new]
        self.grid = self._place()

    def panel(self, predictor: Predictor[Any]) -> Panel:
        """The steps to take. Call it once: it also moves `headers` past them."""
        options, grid, headers, young = self._options, self.grid, self.headers, ~self.resumed
        values = grid.gather(self.rows["value"], options.duplicates, options.fill)
        columns, width = list(self.rows["covariates"].T), len(self._batch.joint)
        joint = columns[:width], options.fill
        covariates = grid.gather_columns(columns[width:], options.duplicates, *joint)
        seasons = np.where(
            (self.resumed | headers["seasons_given"])[:, None],
            headers["seasons"],
            options.implied_seasons or grid.calendars.seasons(),
        )
        if not predictor.uses_seasons:
            seasons[:] = 0
        elif width:
            seasons = np.nan_to_num(seasons)
        panel = Panel(values, grid.offsets, seasons, covariates)

        rows = np.diff(self.offsets)
        headers["frequency_given"] |= options.frequency is not None
        has_frequency = (rows >= ROWS_FOR_FREQUENCY) & ~self._awaits_schedule()
        has_frequency |= headers["frequency_given"]
        has_seasons = (rows >= ROWS_FOR_SEASON) | ~np.isnan(panel.seasons[:, 0])
        seasons[:] = predictor.find_seasons(values, grid.offsets[:-1], grid.offsets[1:], seasons)
        headers["settled"] |= has_frequency & has_seasons
        headers["seasons_given"] |= options.implied_seasons is not None
        headers["calendar"], headers["seasons"] = grid.calendars.records, panel.seasons
        headers["kind"] = self._batch.kind
        headers["time_format"] = self._batch.time_format or headers["time_format"]
        headers["steps"][young] = headers["points"][young] = 0
        headers["steps"] += panel.lengths
        headers["points"] += panel.points
        last = self._last_placed_rows()
        headers["last_time"][last >= 0] = self.rows["time"][last[last >= 0]]
        return panel

    def calendar(self, holidays: str | None, notices: Notices) -> Calendar:
        """Of the steps of `panel`, once that has been called."""
        grid, offsets = self.grid, stored.times_of(self.rows, self._batch.kind).utc_offsets
        calendars = grid.calendars.from_step(self.headers["steps"] - np.diff(grid.offsets))
        own = Grid(calendars, grid.offsets, grid.row_steps)
        return Calendar(own, self._batch.written_as, offsets, holidays, notices)

    def row_steps(self) -> Ints:
        """The step that each row of the batch is on, or STRAY if it is not used."""
        row_steps = np.full(len(self.is_new), STRAY)
        row_steps[self.is_new] = self.grid.row_steps[self.new_rows]
        return row_steps

    def misplaced(self) -> tuple[Ints, Ints]:
        """For each stream, how many new rows are strays, and how many share a step."""
        row_steps, instants = self.grid.row_steps, self.rows["time"]
        shares = np.zeros(len(row_steps), np.bool_)
        shares[1:] = (row_steps[1:] == row_steps[:-1]) & (instants[1:] != instants[:-1])
        owners = np.arange(len(self.headers)).repeat(self.new_counts)
        strays = self.is_stray[self.new_rows]
        sharing = ((row_steps < 0) | shares)[self.new_rows] & ~strays
        count = partial(np.bincount, minlength=len(self.headers))
        return count(owners[strays]), count(owners[sharing])

    def placed_rows(self, stream: int) -> Records:
        own = slice(self.offsets[stream], self.offsets[stream + 1])
        return self.rows[own][self.grid.row_steps[own] >= 0]

    def ignores_options(self) -> Bools:
        """The settled streams whose frequency or season is not the one that was asked for."""
        freq, seasons = self._options.frequency, self._options.seasons
        differs = np.zeros(len(self.headers), np.bool_)
        if freq and (freq.unit == NUMBERS or self._batch.kind != WHOLE_NUMBERS):
            differs |= ~self.grid.calendars.follow(freq)
        if seasons:
            differs |= (self.headers["seasons"] != seasons).any(axis=1)
        return differs & self.resumed

    def has_doubtful_calendar(self) -> Bools:
        """The streams that this batch settled on a calendar which their latest rows do not fit."""
        calendars = self.headers["calendar"]
        doubtful: Bools = calendars["rate_changed"] | calendars["has_rare_steps"]
        doubtful &= self.headers["settled"] & ~self.resumed
        return doubtful

    def _awaits_schedule(self) -> Bools:
        """The streams whose gaps may yet turn out to be nights or days off."""
        calendars, rows, steps = (
            self.grid.calendars,
            np.diff(self.offsets),
            np.diff(self.grid.offsets),
        )
        if self._batch.kind == WHOLE_NUMBERS or self._options.fill == "zero":
            return np.zeros(len(rows), np.bool_)
        has_gaps = (steps > rows) | (calendars.records["cycle"] > 0)
        is_short = (rows < ROWS_FOR_SEASON) & (steps * calendars.spans < _TIME_FOR_SCHEDULE)
        awaits: Bools = has_gaps & is_short & (calendars.spans <= DAY)
        return awaits

    def _place(self) -> Grid:
        counts, times = np.diff(self.offsets), stored.times_of(self.rows, self._batch.kind)
        owners = np.arange(len(counts)).repeat(counts)
        calendars = Calendars(self.headers["calendar"].copy())
        steps, lengths = np.empty(len(owners), np.int64), np.zeros(len(counts), np.int64)
        fixed = self.resumed | self.headers["frequency_given"]

        own = fixed[owners]
        taken = (self.headers["steps"] * self.resumed)[owners[own]]
        steps[own] = calendars.steps(owners[own], times[own]) - taken
        self.is_stray = own & self._leaps_alone(owners, steps, times)
        steps[self.is_stray] = STRAY
        np.maximum.at(lengths, owners[own], steps[own] + 1)
        if (lengths > counts + LONGEST_GAP).any():
            stream = int((lengths - counts).argmax())
            raise InputError(
                f"Stream {self._batch.ids[stream]!r} would leap {lengths[stream]:,} steps "
                "ahead. Check its times, or delete the stream to start afresh."
            )
        if times.utc_offsets is not None:
            latest = times.utc_offsets[self.offsets[1:][counts > 0] - 1]
            calendars.records["utc_offset"][counts > 0] = latest // SECOND

        if not fixed.all():
            hints = Hints(
                self._options.frequency, self._options.fill == "zero", self._batch.written_as.finest
            )
            grid = place(times[~own], offsets_of(counts[~fixed]), hints)
            calendars.records[~fixed] = grid.calendars.records
            lengths[~fixed] = np.diff(grid.offsets)
            steps[~own] = grid.row_steps - grid.offsets[:-1].repeat(counts[~fixed])
            self.is_stray[~own] = grid.row_steps == STRAY
        offsets = offsets_of(lengths)
        return Grid(calendars, offsets, np.where(steps >= 0, steps + offsets[owners], STRAY))

    def _leaps_alone(self, owners: Ints, steps: Ints, times: Times) -> Bools:
        """The last new rows that lie so far beyond their streams that the year looks mistyped."""
        leaps = np.zeros(len(owners), np.bool_)
        streams = np.flatnonzero(self.new_counts)
        last, headers = self.offsets[streams + 1] - 1, self.headers[streams]
        alone = last == self.offsets[streams]
        earlier_step = np.where(alone, -1, steps[last - 1])
        earlier_time = np.where(alone, headers["last_time"], times.instants[last - 1])
        history = headers["steps"] * self.resumed[streams] + earlier_step + 1
        far = far_apart(times.dated, sparse=self._options.fill == "zero")
        leaps[last] = (steps[last] - earlier_step > wide_gap(history)) & (
            times.instants[last] - earlier_time > far
        )
        return leaps

    def _last_placed_rows(self) -> Ints:
        """-1 for a stream that has none. A mistyped year must not become the last time."""
        placed = np.flatnonzero(self.grid.row_steps >= 0)
        last = np.full(len(self.headers), -1)
        np.maximum.at(last, np.searchsorted(self.offsets, placed, "right") - 1, placed)
        return last
