"""The one way from a user's table to series, for files, CSV bodies and frames."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tsbatch.arrays import Ints
from tsbatch.errors import Notices
from tsbatch.prefetch import prefetched
from tsbatch.series.grid import Grid
from tsbatch.series.time.calendar import Calendars
from tsbatch.tables import words
from tsbatch.tables.diagnostics import Diagnostics
from tsbatch.tables.formats.frames import Frame
from tsbatch.tables.formats.inputs import Input, opened
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.limits import check_id_bytes
from tsbatch.tables.metadata import TableMetadata
from tsbatch.tables.options import ReadSettings, Requirements, TableOptions
from tsbatch.tables.parse.ids import keys_of
from tsbatch.tables.parse.row_reader import RowReader
from tsbatch.tables.placement import gather_panel, place_rows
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
    """From a `Frame`, or anything that one can be made of."""
    frame = data if isinstance(data, Frame) else Frame(data)
    reader = RowReader([frame.source], options, requirements, notices)
    settings = ReadSettings(options, requirements, notices)
    table = one_table(list(reader), TableMetadata.of(reader, notices), settings)
    return replace(table, restore=frame.restore)


def one_table(pieces: list[Rows], metadata: TableMetadata, settings: ReadSettings) -> SeriesTable:
    """All the rows as one table. `pieces` is emptied, to free their memory."""
    with closing(Spool(None)) as spool:
        while pieces:
            spool.add(pieces.pop(0))
        (table,) = _Builder(metadata, settings, None).tables(spool)
    return table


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
    in bytes, and then "series" in values.
    """
    with closing(Spool(max_rows)) as spool:
        with opened(inputs, options, notices) as files:
            reader = RowReader(files.sources, options, requirements, notices)
            max_rows = spool.max_rows = max_rows and max_rows // max(len(reader.layout.joint), 1)
            for rows in reader:
                spool.add(rows)
                on_progress("reading", files.bytes_read, files.size)
            settings = ReadSettings(options, requirements, notices)
            builder = _Builder(TableMetadata.of(reader, notices), settings, max_rows)
        done, width = 0, max(len(reader.layout.joint), 1)
        with closing(prefetched(builder.tables(spool))) as tables:
            for table in tables:
                on_progress("series", done, spool.total * width)
                yield table
                done += table.row_count * width
        on_progress("series", done, spool.total * width)


class _Builder:
    """Makes tables from the rows of a reader that has reached its end."""

    def __init__(
        self, metadata: TableMetadata, settings: ReadSettings, max_rows: int | None
    ) -> None:
        self._metadata, self._max_rows = metadata, max_rows
        self._options, self._requirements = settings.options, settings.requirements
        self._diagnostics = Diagnostics(settings.requirements, settings.notices)
        cutoff = settings.options.cutoff
        self._cutoff = None if cutoff is None else metadata.times.read_cutoff(cutoff)

    def tables(self, spool: Spool) -> Generator[SeriesTable, None, None]:
        done = 0
        for rows in spool.groups():
            for table in self._split(by_series_and_time(rows)):
                done += table.row_count
                self._diagnostics.note(table)
                if done == spool.total:
                    self._diagnostics.report(table)
                yield table

    def _split(self, rows: Rows) -> Iterator[SeriesTable]:
        """One table, or several where gaps make the series much longer than their rows."""
        series = np.arange(rows["series"][0], rows["series"][-1] + 1)
        offsets = np.searchsorted(rows["series"], np.append(series, series[-1] + 1))
        if not self._metadata.layout.time:
            rows["time"] = np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))
        grid = self._grid(rows, offsets)
        if self._max_rows and grid.offsets[-1] > 2 * self._max_rows and len(series) > 1:
            middle = offsets[len(series) // 2]
            for half in (slice(middle), slice(middle, None)):
                yield from self._split({name: rows[name][half] for name in rows})
            return
        layout = self._metadata.layout
        columns = max(len(layout.values), 1)
        positions = rows["row"]
        if columns > 1:
            positions = rows["series"] % columns * self._metadata.count + positions
        # A forecast's rows lie in the future. Other results repeat an id for each input row.
        repeats = np.ones_like(series) if self._requirements.forecast else np.diff(offsets)
        own = [_taken(column, series // columns, repeats) for column in self._metadata.ids]
        yield SeriesTable(
            ids=_id_table(layout, own, series % columns, repeats),
            panel=gather_panel(rows, grid, len(layout.covariates), self._options),
            grid=grid,
            time_format=self._metadata.times.time_format,
            layout=layout,
            options=self._options,
            rows=rows,
            row_offsets=offsets,
            row_positions=positions,
            id_parts=own,
            dialect=vars(self._metadata.dialect),
        )

    def _grid(self, rows: Rows, offsets: Ints) -> Grid:
        layout, time_format = self._metadata.layout, self._metadata.times.time_format
        if not layout.time and self._cutoff is None:
            return Grid(Calendars.counting(len(offsets) - 1), offsets)
        rules = self._options, self._requirements, self._cutoff
        return place_rows(rows, offsets, time_format, *rules, is_wide=len(layout.values) > 1)


def _taken(ids: pa.Array, which: Ints, repeats: Ints) -> pa.Array:
    """Each series' id, if there is room to repeat it so often."""
    first, last = int(which.min()), int(which.max())
    check_id_bytes(ids[first : last + 1], np.bincount(which - first, repeats).astype(np.int64))
    return ids.take(which)


def _id_table(layout: Layout, own: list[pa.Array], columns: Ints, repeats: Ints) -> pa.Table:
    parts = list(own) if layout.ids or layout.by_file else []
    if len(layout.values) > 1 or not parts:
        names = layout.values if len(layout.values) > 1 else [layout.lone_id]
        parts.append(_taken(pa.array(names), columns, repeats))
    table = {layout.id_name: parts[0] if len(parts) == 1 else keys_of(parts, "/")}
    if len(parts) > 1:
        named = zip(layout.ids, own, strict=False)
        table |= {n: column for n, column in named if n not in table and not words.is_unnamed(n)}
    return pa.table(table)
