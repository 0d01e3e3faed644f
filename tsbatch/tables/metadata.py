"""What is known of a table once all its rows have been read."""

from dataclasses import dataclass

import pyarrow as pa

from tsbatch.errors import Notices
from tsbatch.tables.diagnostics import check_ids
from tsbatch.tables.infer.dialect import Dialect
from tsbatch.tables.infer.layout import Layout
from tsbatch.tables.parse.row_reader import RowReader
from tsbatch.tables.parse.time_reader import TimeReader


@dataclass(frozen=True)
class TableMetadata:
    """With this, any range of whole series can be made into a table, in any process."""

    layout: Layout
    times: TimeReader
    dialect: Dialect
    ids: list[pa.Array]
    """The id columns, with a row for each code."""
    count: int
    """The input's rows."""

    @staticmethod
    def of(reader: RowReader, notices: Notices) -> "TableMetadata":
        """From a reader that has reached its end."""
        ids = reader.ids.finish()
        if reader.layout.ids:
            check_ids(ids, notices, near_misses=reader.reads_text)
        return TableMetadata(reader.layout, reader.times, reader.dialect, ids, reader.count)
