"""From batches of a user's columns to rows of plain numbers."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.errors import Notices
from tsbatch.prefetch import prefetched
from tsbatch.tables import words
from tsbatch.tables.infer.dialect import Dialect
from tsbatch.tables.infer.layout import Layout, find_columns, find_layout
from tsbatch.tables.infer.sample import Sample
from tsbatch.tables.infer.time_columns import time_column
from tsbatch.tables.infer.times_in_columns import (
    has_times_in_columns,
    headings_name,
    melted,
    melted_source,
)
from tsbatch.tables.options import Requirements, TableOptions
from tsbatch.tables.parse.categories import read_covariate
from tsbatch.tables.parse.ids import Ids, id_column
from tsbatch.tables.parse.missing import is_missing
from tsbatch.tables.parse.numbers import NumberReader
from tsbatch.tables.parse.time_reader import TimeReader, missing_times
from tsbatch.tables.rows import Rows, joint_columns
from tsbatch.tables.source import Batch, NoRowsError, Source, is_text, quoted

_Batches: TypeAlias = Generator[tuple[Source, Batch], None, None]


class RowReader:
    """Reads all sources by the layout that the first rows show."""

    def __init__(
        self,
        sources: Sequence[Source],
        options: TableOptions,
        requirements: Requirements,
        notices: Notices,
        layout: Layout | None = None,
    ) -> None:
        self._sources, self._options, self._notices = list(sources), options, notices
        source, sample = self._start(self._all_batches())
        dialect = Dialect.of(requirements.dialect)
        self._headings: str | None = None
        if layout is None:
            inferred = options.time_col is None and options.target_col is None
            is_known = dialect.for_columns(sample.names).time
            if inferred and not is_known and has_times_in_columns(sample):
                source, sample = self._melt(sample)
            dialect = dialect.for_columns(sample.names)
            completed = dialect.applied_to(options)
            layout = find_layout(sample, completed, requirements, source.name, notices)
        by_file = len(sources) > 1 or (dialect.by_file and source.label != "")
        self.layout = replace(layout, by_file=by_file and not layout.ids)
        self._dialect = replace(dialect, columns=sample.names)
        self.reads_text = source.is_text
        self.ids = Ids()
        self.times = TimeReader(" and ".join(layout.time), options, notices, dialect)
        self.count, self._categories = 0, requirements.categories

    @property
    def dialect(self) -> Dialect:
        layout = self.layout
        return replace(
            self._dialect,
            ids=layout.ids,
            time=layout.time,
            values=layout.values,
            by_file=layout.by_file,
            date_order=self.times.order,
            weeks=self.times.has_weeks,
            step_digits=self.times.step_digits,
        )

    def __iter__(self) -> Iterator[Rows]:
        with closing(self._batches):
            yield from self._all_rows()
        if not self.count:
            raise NoRowsError(f"{self._sources[0].name} has no rows of data.")

    def _all_rows(self) -> Iterator[Rows]:
        layout, current = self.layout, None
        for source, batch in self._batches:
            if source is not current:
                current = source
                renamed = replace(source, batches=partial(self._renamed_batches, source))
                numeric = [*layout.values, *layout.joint, *layout.covariates]
                usual = self._dialect.decimal
                numbers = NumberReader(
                    renamed, numeric, self._options, usual, self._notices, self._headings
                )
                self.times.begin(partial(self._whole_time_column, source))
            batch = self._without_filler(self._renamed(batch, source))
            if len(batch):
                yield self._read(batch, source, numbers)
                self._dialect = replace(self._dialect, decimal=numbers.decimal or usual)

    def _start(self, batches: _Batches) -> tuple[Source, Sample]:
        ahead = deque(islice(batches, 2))
        if not ahead:
            raise NoRowsError(f"{self._sources[0].name} has no rows of data.")
        self._batches: _Batches = _resumed(ahead, batches)
        (source, first), *later = ahead
        is_whole = all(other is not source for other, _ in later)
        return source, Sample(first, is_whole, self._options)

    def _melt(self, sample: Sample) -> tuple[Source, Sample]:
        """Start again, with a row for each value."""
        self._headings = headings_name(sample.names)
        rows = "a series" if self._headings == "ds" else "a year"
        self._notices.inform(f"The column names are times, so each row was taken as {rows}.")
        by_id = {id(source): melted_source(source, self._options) for source in self._sources}
        self._sources = list(by_id.values())
        read = self._batches  # opening the files again would repeat their notices
        return self._start((by_id[id(s)], melted(batch, self._options)) for s, batch in read)

    def _all_batches(self) -> _Batches:
        for source in self._sources:
            empty = True
            for batch in source.batches(self._notices):
                if len(batch):
                    empty = False
                    yield source, batch
            if empty and len(self._sources) > 1:
                self._notices.warn(f"{source.name} has no rows of data.")

    def _renamed(self, batch: Batch, source: Source) -> Batch:
        """Only the layout's columns, under the names that they have in the first file."""
        names = batch.table.column_names
        wanted = self.layout.columns
        if tuple(names) == wanted:
            return batch
        if self._is_one_series(names):  # the file's name is its id, so its header may differ
            keys = {words.key(name): name for name in wanted}
            spare = (name for name in wanted if words.key(name) not in map(words.key, names))
            names = [keys.get(words.key(name)) or next(spare, name) for name in names]
            batch = replace(batch, table=batch.table.rename_columns(names))
        if source is not self._sources[0] and not self.layout.ignored:
            known = set(map(words.key, wanted))
            if extra := [n for n in names if words.key(n) not in known and not words.is_unnamed(n)]:
                self._notices.warn(
                    f"{source.name}: column {quoted(extra[0])} is not in the first file and was "
                    "ignored. Set target_col, or read the files one by one."
                )
        found = find_columns(wanted, names, "one that the table before it has", source.name)
        return replace(batch, table=batch.table.select(found).rename_columns(list(wanted)))

    def _is_one_series(self, names: Sequence[str]) -> bool:
        """Whether a file with these columns has just a time and a value, like the first."""
        layout = self.layout
        inferred = self._options.target_col is None and not layout.covariates
        alike = len(set(map(words.key, names))) == len(names) == len(layout.columns)
        return layout.by_file and inferred and alike and len(layout.values) == 1

    def _renamed_batches(self, source: Source, notices: Notices) -> Iterator[Batch]:
        return (self._renamed(batch, source) for batch in source.batches(notices) if len(batch))

    def _whole_time_column(self, source: Source) -> Iterator[pa.Array]:
        for each in sorted(self._sources, key=lambda other: other is not source):
            for batch in self._renamed_batches(each, Notices()):
                yield time_column(batch, self.layout.time)

    def _without_filler(self, batch: Batch) -> Batch:
        """Drop blank rows, and the header where joined files repeat it."""
        keys = (*self.layout.time, *self.layout.ids)
        if not keys:
            return batch  # here a blank row is a missing value
        first = batch.column(keys[0])
        blank = missing_times(first) if self.layout.time else np.asarray(first.is_null())
        if blank.any():
            suspects = batch.without(~blank)
            columns = map(suspects.column, self.layout.columns)
            blank[blank] = np.logical_and.reduce([is_missing(column) for column in columns])
        if is_text(first.type) and (header := pc.equal(first, keys[0])).true_count:
            last = self.layout.columns[-1]
            if is_text(batch.column(last).type):
                header = pc.and_(header, pc.equal(batch.column(last), last))
                blank |= np.asarray(header.fill_null(False))
        return batch.without(blank) if blank.any() else batch

    def _read(self, batch: Batch, source: Source, numbers: NumberReader) -> Rows:
        layout = self.layout
        if layout.ids:
            codes = self.ids.encode([id_column(batch, n) for n in layout.ids], source.is_text)
        else:
            label = source.label if layout.by_file else ""
            codes = self.ids.encode([pa.array([label])], False).repeat(len(batch))
        rows: Rows = {"series": codes, "row": np.arange(self.count, self.count + len(batch))}
        self.count += len(batch)
        if layout.time:
            rows |= self._read_times(batch)
        for at, name in enumerate(layout.covariates):
            if self._categories:
                rows[f"covariate{at}"] = read_covariate(batch, name, self._options, numbers)
            else:
                rows[f"covariate{at}"] = numbers.read(batch, name, is_covariate=True)
        if layout.joint:
            rows |= joint_columns([numbers.read(batch, name) for name in layout.joint])
        values = [numbers.read(batch, name) for name in layout.values]
        if len(values) > 1:
            rows = {name: np.tile(column, len(values)) for name, column in rows.items()}
            rows["series"] = (codes * len(values) + np.arange(len(values))[:, None]).ravel()
        if values:
            rows["value"] = np.concatenate(values)
        return rows

    def _read_times(self, batch: Batch) -> Rows:
        column = time_column(batch, self.layout.time)
        if (missing := missing_times(column)).any():
            raise batch.error(
                int(missing.argmax()),
                f"there is no time in column {quoted(self.layout.time[0])}. Fill it in, remove "
                "the row, or set time_col.",
            )
        times = self.times.read(batch, column)
        rows: Rows = {"time": times.instants}
        if times.utc_offsets is not None:
            rows["utc_offset"] = times.utc_offsets
        time_format = self.times.time_format
        if time_format.kind == "decimal" and pa.types.is_floating(column.type):
            rows["exact_time"] = np.asarray(column.cast(pa.float64()))
        elif time_format.kind == "epoch" and time_format.unit == "ns":
            column = pc.utf8_trim_whitespace(column) if is_text(column.type) else column
            rows["exact_time"] = np.asarray(column.cast(pa.int64(), safe=False))
        elif getattr(column.type, "unit", None) == "ns":
            rows["exact_time"] = np.asarray(column.view(pa.int64()))
        return rows


def _resumed(ahead: deque[tuple[Source, Batch]], rest: _Batches) -> _Batches:
    more = len(ahead) > 1
    while ahead:
        yield ahead.popleft()
    if more:
        yield from prefetched(rest)
