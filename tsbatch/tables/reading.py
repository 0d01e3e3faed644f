"""What is known of a table once all its rows have been read."""

from dataclasses import dataclass

import pyarrow as pa

from tsbatch.errors import Notices
from tsbatch.tables.findings import check_ids
from tsbatch.tables.habit import Habit
from tsbatch.tables.layout import Layout
from tsbatch.tables.row_reader import RowReader
from tsbatch.tables.time_reader import TimeReader


@dataclass(frozen=True)
class Reading:
    """With this, any range of whole series can be made into a table, in any process."""

    layout: Layout
    times: TimeReader
    habit: Habit
    ids: list[pa.Array]
    """The id columns, with a row for each code."""
    count: int
    """The input's rows."""

    @staticmethod
    def of(reader: RowReader, notices: Notices) -> "Reading":
        """From a reader that has reached its end."""
        ids = reader.ids.finish()
        if reader.layout.ids:
            check_ids(ids, notices, near_misses=reader.reads_text)
        return Reading(reader.layout, reader.times, reader.habit, ids, reader.count)
