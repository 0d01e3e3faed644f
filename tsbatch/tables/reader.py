"""The one way from a user's table to series, for files, request bodies and frames."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints
from tsbatch.errors import InputError, Notices
from tsbatch.series.grid import PADDING, Grid, padding, place, place_in_order
from tsbatch.series.panel import Panel
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.times import Times
from tsbatch.tables import words
from tsbatch.tables.diagnostics import Diagnostics
from tsbatch.tables.formats.frames import Frame
from tsbatch.tables.formats.inputs import Input, opened
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.metadata import TableMetadata
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.parse.ids import keys_of
from tsbatch.tables.parse.row_reader import RowReader
from tsbatch.tables.prefetch import prefetched
from tsbatch.tables.rows import Rows, by_series_and_time
from tsbatch.tables.spool import Spool
from tsbatch.tables.table import SeriesTable

_NO_REQUIREMENTS, _SILENCE = Requirements(), Notices()


def read_frame(
    data: object,
    options: TableOptions,
    requirements: Requirements = _NO_REQUIREMENTS,
    notices: Notices = _SILENCE,
) -> SeriesTable:
    """From a pandas frame or Series, or a Polars or Arrow table."""
    frame = Frame(data)
    reader = RowReader([frame.source], options, requirements, notices)
    with closing(Spool(None)) as spool:
        for rows in reader:
            spool.add(rows)
        metadata = TableMetadata.of(reader, notices)
        (table,) = Tabulator(metadata, options, requirements, notices, None).tables(spool)
    return replace(table, restore=frame.restore)


def read_files(
    inputs: Sequence[Input],
    options: TableOptions,
    requirements: Requirements = _NO_REQUIREMENTS,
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
            reader = RowReader(files.sources, options, requirements, notices)
            for rows in reader:
                spool.add(rows)
                on_progress("reading", files.bytes_read, files.size)
            tabulator = Tabulator(
                TableMetadata.of(reader, notices), options, requirements, notices, max_rows
            )
        done = 0
        with closing(prefetched(tabulator.tables(spool))) as tables:
            for table in tables:
                on_progress("series", done, spool.total)
                yield table
                done += len(table.row_series)
        on_progress("series", done, spool.total)


class Tabulator:
    """Makes tables from the rows of a reader that has reached its end."""

    def __init__(
        self,
        metadata: TableMetadata,
        options: TableOptions,
        requirements: Requirements,
        notices: Notices,
        max_rows: int | None,
    ) -> None:
        self.metadata, self.options, self.requirements, self.max_rows = (
            metadata,
            options,
            requirements,
            max_rows,
        )
        self.diagnostics = Diagnostics(options, requirements, notices)
        self.cutoff = None if options.cutoff is None else metadata.times.read_cutoff(options.cutoff)

    def tables(self, spool: Spool) -> Generator[SeriesTable, None, None]:
        done = 0
        for rows in spool.groups():
            for table in self._split(by_series_and_time(rows)):
                done += len(table.row_series)
                self.diagnostics.note(table)
                if done == spool.total:
                    self.diagnostics.report(table)
                yield table

    def _split(self, rows: Rows) -> Iterator[SeriesTable]:
        """One table, or several where gaps make the series much longer than their rows."""
        series = np.arange(rows["series"][0], rows["series"][-1] + 1)
        offsets = np.searchsorted(rows["series"], np.append(series, series[-1] + 1))
        if not self.metadata.layout.time:
            rows["time"] = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
        grid = self._grid(rows, offsets)
        if self.max_rows and grid.offsets[-1] > 2 * self.max_rows and len(series) > 1:
            middle = offsets[len(series) // 2]
            for half in (slice(middle), slice(middle, None)):
                yield from self._split({name: rows[name][half] for name in rows})
            return
        layout = self.metadata.layout
        columns = max(len(layout.values), 1)
        positions = rows["row"]
        if columns > 1:
            positions = rows["series"] % columns * self.metadata.count + positions
        own = [column.take(series // columns) for column in self.metadata.ids]
        yield SeriesTable(
            self._panel(rows, grid),
            grid,
            self.metadata.times.time_format,
            layout,
            _id_table(layout, own, series % columns),
            own,
            rows,
            rows["series"] - series[0],
            positions,
            vars(self.metadata.dialect),
        )

    def _grid(self, rows: Rows, offsets: Ints) -> Grid:
        time_format, options = self.metadata.times.time_format, self.options
        if not self.metadata.layout.time and self.cutoff is None:
            return Grid(Calendars.counting(len(offsets) - 1), offsets, np.arange(offsets[-1]))
        times = Times(rows["time"], rows.get("utc_offset"), time_format.dated)
        freq = time_format.frequency(options.frequency)
        if self.requirements.consecutive:
            if self.cutoff is not None:
                raise InputError("This model takes rows as they come, so cutoff does not apply.")
            return place_in_order(times, offsets, freq, time_format.finest)
        settings = freq, options.fill == "zero", self.cutoff, time_format.finest
        is_wide = len(self.metadata.layout.values) > 1 and times.dated and freq is None
        if not is_wide or not (blank := padding(times, offsets, ~np.isnan(rows["value"]))).any():
            return place(times, offsets, *settings)
        grid = place(times[~blank], np.append(0, np.cumsum(~blank))[offsets], *settings)
        row_steps = np.full(len(blank), PADDING)
        row_steps[~blank] = grid.row_steps
        return replace(grid, row_steps=row_steps)

    def _panel(self, rows: Rows, grid: Grid) -> Panel:
        options = self.options
        if "value" in rows:
            values = grid.gather(rows["value"], options.duplicates, options.fill)
        else:
            values = np.full(grid.offsets[-1], np.nan)
        columns = [rows[f"covariate{at}"] for at in range(len(self.metadata.layout.covariates))]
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
