"""How many bytes a reply can take, known before any of it is computed. The estimate errs high."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.json import encode

from tsbatch.anomalies.joint import BLAMED
from tsbatch.server.http.messages import NUMBER_BYTES
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks.forecast import Forecast
from tsbatch.tasks.operation import Operation
from tsbatch.tasks.run import Run
from tsbatch.tasks.score import Score

_ROW_BYTES = 44  # a time with nanoseconds and an offset, and an alarm's flag
_NAME_BYTES = 40  # of a column
_ENTRY_BYTES = 250  # what JSON has around each series, with its summary
_SUMMARY_NUMBERS = 4


def tables_reply_size(
    operation: Operation[Any], tables: Sequence[SeriesTable], as_table: bool
) -> int:
    size = 0
    for table in tables:
        if isinstance(table.ids, list):
            columns = [table.ids]
        else:
            columns = [list(map(str, column.to_pylist())) for column in table.ids.columns]
        rows = _rows(operation, table)
        blame = sorted(len(encode(name)) for name in table.layout.joint)[-BLAMED:]
        size += reply_size(operation, columns, rows, as_table) + sum(rows) * sum(blame)
    return size


def reply_size(
    operation: Operation[Any], id_columns: list[list[Any]], rows: list[int], as_table: bool
) -> int:
    """For series with these ids and so many rows. A table repeats the ids in every row."""
    numbers = _numbers_in_a_row(operation)
    size = sum(rows) * (numbers * NUMBER_BYTES + _ROW_BYTES)
    if not as_table:
        return (
            size + len(encode(id_columns[0])) + len(rows) * (_ENTRY_BYTES + numbers * _NAME_BYTES)
        )
    for ids in id_columns:  # JSON's escapes are at least as long as CSV's
        size += sum((len(encode(one)) + 2) * count for one, count in zip(ids, rows, strict=True))
    return size + numbers * _NAME_BYTES


def _rows(operation: Operation[Any], table: SeriesTable) -> list[int]:
    match operation:
        case Forecast():
            return [operation.outputs.rows(operation.horizon)] * len(table)
        case Score(summary=True) | Run(last=True):
            return [1] * len(table)
    return list(np.diff(table.row_offsets).tolist())


def _numbers_in_a_row(operation: Operation[Any]) -> int:
    match operation:
        case Forecast():
            return operation.outputs.numbers_in_a_row
        case Score():
            return _SUMMARY_NUMBERS if operation.summary else 1 + len(operation.columns())
    return operation.predictor.output_width
