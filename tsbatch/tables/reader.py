"""The one way from a user's table to series, for files, request bodies and frames."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints
from tsbatch.errors import InputError, Notices
from tsbatch.series.calendar import Calendars
from tsbatch.series.grid import PADDING, Grid, padding, place, place_in_order
from tsbatch.series.panel import Panel
from tsbatch.series.times import Times
from tsbatch.tables import words
from tsbatch.tables.ahead import one_ahead
from tsbatch.tables.findings import Findings
from tsbatch.tables.frames import Frame
from tsbatch.tables.ids import keys_of
from tsbatch.tables.inputs import Input, opened
from tsbatch.tables.layout import Layout
from tsbatch.tables.options import Needs, TableOptions
from tsbatch.tables.reading import Reading
from tsbatch.tables.row_reader import RowReader
from tsbatch.tables.rows import Rows, by_series_and_time
from tsbatch.tables.spool import Spool
from tsbatch.tables.table import SeriesTable

_NO_NEEDS, _SILENCE = Needs(), Notices()


def read_frame(
    data: object, options: TableOptions, needs: Needs = _NO_NEEDS, notices: Notices = _SILENCE
) -> SeriesTable:
    """From a pandas frame or Series, or a Polars or Arrow table."""
    frame = Frame(data)
    reader = RowReader([frame.source], options, needs, notices)
    with closing(Spool(None)) as spool:
        for rows in reader:
            spool.add(rows)
        reading = Reading.of(reader, notices)
        (table,) = Tabulator(reading, options, needs, notices, None).tables(spool)
    return replace(table, restore=frame.restore)


def read_files(
    inputs: Sequence[Input],
    options: TableOptions,
    needs: Needs = _NO_NEEDS,
    notices: Notices = _SILENCE,
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    max_rows: int | None = 500_000,
) -> Iterator[SeriesTable]:
    """Tables of whole series, in order of first appearance, of about `max_rows` rows at most.

    All input is read, and any fault in it raised, before the first table. Progress is "reading"
    in bytes, and then "series" in rows.
    """
    with closing(Spool(max_rows)) as spool:
        with opened(inputs, options, notices) as files:
            reader = RowReader(files.sources, options, needs, notices)
            for rows in reader:
                spool.add(rows)
                on_progress("reading", files.bytes_read, files.size)
            tabulator = Tabulator(Reading.of(reader, notices), options, needs, notices, max_rows)
        done = 0
        with closing(one_ahead(tabulator.tables(spool))) as tables:
            for table in tables:
                on_progress("series", done, spool.total)
                yield table
                done += len(table.row_series)
        on_progress("series", done, spool.total)


class Tabulator:
    """Makes tables from the rows of a reader that has reached its end."""

    def __init__(
        self,
        reading: Reading,
        options: TableOptions,
        needs: Needs,
        notices: Notices,
        max_rows: int | None,
    ) -> None:
        self.reading, self.options, self.needs, self.max_rows = reading, options, needs, max_rows
        self.findings = Findings(options, needs, notices)
        self.cutoff = None if options.cutoff is None else reading.times.read_cutoff(options.cutoff)

    def tables(self, spool: Spool) -> Generator[SeriesTable, None, None]:
        done = 0
        for rows in spool.groups():
            for table in self._split(by_series_and_time(rows)):
                done += len(table.row_series)
                self.findings.note(table)
                if done == spool.total:
                    self.findings.report(table)
                yield table

    def _split(self, rows: Rows) -> Iterator[SeriesTable]:
        """One table, or several where gaps make the series much longer than their rows."""
        series = np.arange(rows["series"][0], rows["series"][-1] + 1)
        offsets = np.searchsorted(rows["series"], np.append(series, series[-1] + 1))
        if not self.reading.layout.time:
            rows["tick"] = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
        grid = self._grid(rows, offsets)
        if self.max_rows and grid.offsets[-1] > 2 * self.max_rows and len(series) > 1:
            middle = offsets[len(series) // 2]
            for half in (slice(middle), slice(middle, None)):
                yield from self._split({name: rows[name][half] for name in rows})
            return
        layout = self.reading.layout
        columns = max(len(layout.values), 1)
        positions = rows["row"]
        if columns > 1:
            positions = rows["series"] % columns * self.reading.count + positions
        own = [column.take(series // columns) for column in self.reading.ids]
        yield SeriesTable(
            self._panel(rows, grid),
            grid,
            self.reading.times.clock,
            layout,
            _id_table(layout, own, series % columns),
            own,
            rows,
            rows["series"] - series[0],
            positions,
            vars(self.reading.habit),
        )

    def _grid(self, rows: Rows, offsets: Ints) -> Grid:
        clock, options = self.reading.times.clock, self.options
        if not self.reading.layout.time and self.cutoff is None:
            return Grid(Calendars.counting(len(offsets) - 1), offsets, np.arange(offsets[-1]))
        times = Times(rows["tick"], rows.get("utc_offset"), clock.dated)
        freq = clock.frequency(options.frequency)
        if self.needs.consecutive:
            if self.cutoff is not None:
                raise InputError("This model takes rows as they come, so cutoff does not apply.")
            return place_in_order(times, offsets, freq, clock.finest)
        settings = freq, options.fill == "zero", self.cutoff, clock.finest
        is_wide = len(self.reading.layout.values) > 1 and times.dated and freq is None
        if not is_wide or not (blank := padding(times, offsets, ~np.isnan(rows["value"]))).any():
            return place(times, offsets, *settings)
        grid = place(times[~blank], np.append(0, np.cumsum(~blank))[offsets], *settings)
        cells = np.full(len(blank), PADDING)
        cells[~blank] = grid.cells
        return replace(grid, cells=cells)

    def _panel(self, rows: Rows, grid: Grid) -> Panel:
        options = self.options
        if "value" in rows:
            values = grid.gather(rows["value"], options.duplicates, options.fill)
        else:
            values = np.full(grid.offsets[-1], np.nan)
        columns = [rows[f"covariate{at}"] for at in range(len(self.reading.layout.covariates))]
        covariates = grid.gather_columns(columns, options.duplicates)
        seasons = grid.calendars.seasons()
        if implied := options.implied_seasons:
            seasons[:] = implied
        return Panel(values, grid.offsets, seasons, covariates)


def _id_table(layout: Layout, own: list[pa.Array], columns: Ints) -> pa.Table:
    parts = list(own) if layout.ids or layout.by_file else []
    if len(layout.values) > 1 or not parts:
        names = layout.values if len(layout.values) > 1 else [layout.value_name]
        parts.append(pa.array(names).take(columns))
    table = {layout.id_name: parts[0] if len(parts) == 1 else keys_of(parts, "/")}
    if len(parts) > 1:
        named = zip(layout.ids, own, strict=False)
        table |= {n: column for n, column in named if n not in table and not words.is_unnamed(n)}
    return pa.table(table)
