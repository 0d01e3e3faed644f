"""New rows for some streams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tsbatch.arrays import Ints, Records
from tsbatch.errors import InputError
from tsbatch.series.grid import STRAY
from tsbatch.streams import record as stored
from tsbatch.tables.table import SeriesTable
from tsbatch.tables.time_format import TimeFormat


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

    @cached_property
    def owners(self) -> Ints:
        """Each row's stream."""
        return np.arange(len(self.ids)).repeat(np.diff(self.offsets))
