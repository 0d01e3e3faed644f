"""Severities, reasons, incidents and blame as the columns of results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tsbatch.anomalies.joint import BLAMED, MOST_COLUMNS
from tsbatch.anomalies.scale import REASONS
from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import Ints, Records
from tsbatch.tables.table import SeriesTable

CODED = "reason", "incident", "blame"
_PLACES = (MOST_COLUMNS + 1) ** np.arange(BLAMED)  # blame as one number, with a digit for each


def detail_columns(scores: Scores) -> dict[str, NDArray[Any]]:
    """As codes, in which 0 means nothing, since those can be put in rows like any number."""
    blame = {"blame": _PLACES @ scores.blame} if len(scores.blame) else {}
    return {
        "severity": scores.severity,
        "reason": scores.reason,
        "incident": scores.incident,
        **blame,
    }


def in_words(result: pa.Table, names: Sequence[str]) -> pa.Table:
    """Spell out a result's codes. `names` are those of the joint columns."""
    for at, name in enumerate(result.column_names):
        if name in CODED and (names or name != "blame"):  # else an input's column has that name
            result = result.set_column(at, name, spelled(name, result[name].to_numpy(), names))
    return result


def spelled(column: str, codes: Ints, names: Sequence[str]) -> pa.Array:
    if column == "incident":
        return pa.array(codes, pa.int64(), mask=codes == 0)
    if column == "reason":
        return pa.array(REASONS, pa.string()).take(codes)
    distinct, which = np.unique(codes, return_inverse=True)
    digits = (distinct[:, None] // _PLACES % (MOST_COLUMNS + 1)).tolist()
    texts = [",".join(names[digit - 1] for digit in own if digit) or None for own in digits]
    return pa.array(texts, pa.string()).take(which)


def incident_table(table: SeriesTable, found: Records) -> pa.Table:
    """`found` are `summary.INCIDENT` records of the table's series."""
    columns = {
        "incident": found["number"],
        "start": found["start"],
        "end": np.where(found["is_open"], -1, found["end"]),
        "peak": found["peak"],
        "peak_at": found["peak_at"],
        "reason": found["reason"],
    }
    if table.layout.joint:
        columns["blame"] = found["blame"] @ _PLACES
    columns = {name: np.ascontiguousarray(column) for name, column in columns.items()}
    series = np.ascontiguousarray(found["series"])
    rows = table.per_event(series, columns, steps=["start", "end", "peak_at"])
    return in_words(rows, table.layout.joint)
