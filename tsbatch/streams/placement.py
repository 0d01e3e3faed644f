"""The steps that a batch's rows come to, given what each stream has seen."""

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
from tsbatch.streams.batch import AppendBatch
from tsbatch.streams.late import NEW, SKIPPED, merge_rows
from tsbatch.streams.record import WHOLE_NUMBERS, StreamRecord
from tsbatch.tables.options import TableOptions
from tsbatch.tasks.calendar import Calendar

ROWS_FOR_FREQUENCY = 16
ROWS_FOR_SEASON = 400
"""A stream's rows are kept, and read again with each batch, until there are this many."""
_TIME_FOR_SCHEDULE = 5 * WEEK
LONGEST_GAP = 5_000_000


class Placement:
    """Works out where a batch takes its streams. It writes nothing to the store.

    A stream is settled once its frequency and seasons are final, and its steps here then start at
    its checkpoint. Until then it starts again from the rows that it has kept.
    """

    def __init__(
        self,
        batch: AppendBatch,
        records: list[StreamRecord],
        headers: Records,
        options: TableOptions,
        lateness: int,
    ) -> None:
        self._options, self._batch, self._lateness, self.headers = options, batch, lateness, headers
        self.resumed: Bools = headers["settled"].copy()
        self.first_steps: Ints = (headers["steps"] - headers["logged"]) * self.resumed
        self.is_new: Bools = batch.rows["time"] > headers["last_time"][batch.owners]
        self.fates = np.full(len(batch.rows), NEW)
        """Of the batch's rows. Those of settled streams are decided later, by their steps."""

        lists = [
            b"" if on else it.rows for it, on in zip(records, self.resumed.tolist(), strict=True)
        ]
        overlapping = np.flatnonzero(~self.resumed & ~self.is_new[batch.offsets[:-1]])
        for stream in overlapping.tolist():
            lists[stream] = self._merge(stream, lists[stream])
        kept = np.frombuffer(b"".join(lists), batch.rows.dtype)
        kept_counts = np.array([len(rows) for rows in lists]) // kept.itemsize
        self._taken = np.flatnonzero(self.fates != SKIPPED)
        counts = np.bincount(batch.owners[self._taken], minlength=len(records))
        self.offsets = offsets_of(kept_counts + counts)
        self._places = ranges(self.offsets[:-1] + kept_counts, counts)
        self.rows = np.empty(self.offsets[-1], kept.dtype)
        self.rows[ranges(self.offsets[:-1], kept_counts)] = kept
        self.rows[self._places] = batch.rows[self._taken]
        self._owners = np.arange(len(records)).repeat(kept_counts + counts)
        if len(overlapping):
            order = np.lexsort((self.rows["time"], self._owners))
            self.rows, self._places = self.rows[order], order.argsort()[self._places]
        self.grid = self._place()

    def panel(self, predictor: Predictor[Any]) -> Panel:
        """The steps, with only these rows. Call it once: it also moves `headers` past them."""
        options, grid, headers = self._options, self.grid, self.headers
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
        # Or a late row could still come before the first, or that one's clock could be wrong.
        knows_start = panel.lengths > max(self._lateness, 1)
        headers["settled"] |= has_frequency & has_seasons & knows_start
        headers["seasons_given"] |= options.implied_seasons is not None
        headers["calendar"], headers["seasons"] = grid.calendars.records, panel.seasons
        headers["kind"] = self._batch.kind
        headers["time_format"] = self._batch.time_format or headers["time_format"]
        headers["steps"] = self.first_steps + panel.lengths
        return panel

    def calendar(self, holidays: str | None, notices: Notices) -> Calendar:
        """Of the steps of `panel`, once that has been called."""
        grid, offsets = self.grid, stored.times_of(self.rows, self._batch.kind).utc_offsets
        calendars = grid.calendars.from_step(self.first_steps)
        own = Grid(calendars, grid.offsets, grid.row_steps)
        return Calendar(own, self._batch.written_as, offsets, holidays, notices)

    def row_steps(self) -> Ints:
        """The step that each row of the batch is on, or STRAY if it is not used."""
        row_steps = np.full(len(self.is_new), STRAY)
        row_steps[self._taken] = self.grid.row_steps[self._places]
        return row_steps

    def misplaced(self) -> tuple[Bools, Bools]:
        """Which of the batch's rows are strays, and which are on the step of an earlier time."""
        row_steps, instants = self.grid.row_steps, self.rows["time"]
        shares = np.zeros(len(row_steps), np.bool_)
        shares[1:] = (row_steps[1:] == row_steps[:-1]) & (instants[1:] != instants[:-1])
        found = np.zeros((2, len(self.is_new)), np.bool_)
        found[:, self._taken] = self._is_stray[self._places], shares[self._places]
        return found[0], found[1] & ~found[0]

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

    def _merge(self, stream: int, kept: bytes) -> bytes:
        """The kept rows that the batch does not replace."""
        own, header = slice(*self._batch.offsets[stream : stream + 2]), self.headers[stream]
        given = self._batch.rows[own]
        times, owners = stored.times_of(given, self._batch.kind), self._batch.owners[own]
        behind = header["steps"] - 1 - Calendars(self.headers["calendar"]).steps(owners, times)
        is_recent = (behind <= self._lateness) & (self._lateness > 0)
        rows, self.fates[own] = merge_rows(np.frombuffer(kept, given.dtype), given, is_recent)
        return rows.tobytes()

    def _place(self) -> Grid:
        counts, times = np.diff(self.offsets), stored.times_of(self.rows, self._batch.kind)
        calendars, owners = Calendars(self.headers["calendar"].copy()), self._owners
        steps, logged = np.empty(len(owners), np.int64), self.headers["logged"] * self.resumed
        fixed = self.resumed | self.headers["frequency_given"]

        own = fixed[owners]
        steps[own] = calendars.steps(owners[own], times[own]) - self.first_steps[owners[own]]
        if len(young := np.flatnonzero(fixed & ~self.resumed & (counts > 0))):
            earliest = np.zeros_like(counts)  # a late row may come before the first
            earliest[young] = np.minimum(steps[self.offsets[young]], 0)
            calendars, steps = calendars.from_step(earliest), steps - earliest[owners]
        self._is_stray = own & self._leaps_alone(steps, times, logged)
        steps[self._is_stray] = STRAY
        lengths = logged.copy()
        np.maximum.at(lengths, owners[own], steps[own] + 1)
        if (lengths - logged > counts + LONGEST_GAP).any():
            stream = int((lengths - logged - counts).argmax())
            raise InputError(
                f"Stream {self._batch.ids[stream]!r} would leap {(lengths - logged)[stream]:,} "
                "steps ahead. Check its times, or delete the stream to start afresh."
            )
        if times.utc_offsets is not None:
            moving = np.flatnonzero(self.is_new[self._batch.offsets[1:] - 1])
            latest = times.utc_offsets[self.offsets[moving + 1] - 1]
            calendars.records["utc_offset"][moving] = latest // SECOND

        if not fixed.all():
            hints = Hints(
                self._options.frequency, self._options.fill == "zero", self._batch.written_as.finest
            )
            grid = place(times[~own], offsets_of(counts[~fixed]), hints)
            calendars.records[~fixed] = grid.calendars.records
            lengths[~fixed] = np.diff(grid.offsets)
            steps[~own] = grid.row_steps - grid.offsets[:-1].repeat(counts[~fixed])
            self._is_stray[~own] = grid.row_steps == STRAY
        offsets = offsets_of(lengths)
        return Grid(calendars, offsets, np.where(steps >= 0, steps + offsets[owners], STRAY))

    def _leaps_alone(self, steps: Ints, times: Times, logged: Ints) -> Bools:
        """The last new rows that lie so far beyond their streams that the year looks mistyped."""
        leaps = np.zeros(len(steps), np.bool_)
        streams = np.flatnonzero(self.is_new[self._batch.offsets[1:] - 1])
        last = self.offsets[streams + 1] - 1
        alone, last_time = last == self.offsets[streams], self.headers["last_time"][streams]
        earlier_step = np.maximum(np.where(alone, -1, steps[last - 1]), logged[streams] - 1)
        earlier_time = np.where(alone, last_time, np.maximum(times.instants[last - 1], last_time))
        history = self.first_steps[streams] + earlier_step + 1
        far = far_apart(times.dated, sparse=self._options.fill == "zero")
        leaps[last] = (steps[last] - earlier_step > wide_gap(history)) & (
            times.instants[last] - earlier_time > far
        )
        return leaps
