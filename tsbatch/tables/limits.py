"""The limits that keep a small file from taking gigabytes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsbatch.arrays import Ints
from tsbatch.errors import InputError
from tsbatch.tables.source import is_bytes, quoted

LONGEST_LINE = 16 << 20
MOST_COLUMNS = 200_000
_LONGEST_ID = 4096
_UNPACKED_PER_BYTE = 100
_SPARE_CELLS, _CELLS_PER_FIELD = 2_000_000, 20
_SPARE_ID_BYTES, _ID_BYTES_PER_ROW = 128 << 20, 256


def most_unpacked(stored: int) -> int:
    """How many bytes a file of `stored` bytes may unpack to, if it must be read whole."""
    return LONGEST_LINE + _UNPACKED_PER_BYTE * stored


def check_unpacked(size: int, stored: int, where: str) -> None:
    if size > most_unpacked(stored):
        raise InputError(
            f"{where} must be read whole, and unpacks past the limit of {LONGEST_LINE >> 20} MB "
            f"plus {_UNPACKED_PER_BYTE} times its size. Save it as CSV or JSON Lines."
        )


def check_columns(count: int, where: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{where} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Give each value a row of its own."
        )


def check_cells(rows: int, columns: int, fields: int, where: str, remedy: str) -> None:
    """A table takes memory for every cell, though its file may hold only a few `fields`."""
    check_columns(columns, where)
    if rows * columns > _SPARE_CELLS + _CELLS_PER_FIELD * fields:
        raise InputError(
            f"{where} spreads {fields:,} values over {rows:,} rows and {columns:,} columns. The "
            f"limit is {_SPARE_CELLS:,} cells plus {_CELLS_PER_FIELD} for each value. {remedy}"
        )


def check_id_bytes(ids: pa.Array, repeats: Ints) -> None:
    """Call before each of `ids` is copied `repeats` times."""
    if not is_bytes(ids.type):
        return
    lengths = np.where(repeats, pc.binary_length(ids).fill_null(0), 0).astype(np.int64)
    rows = int(repeats.sum())
    if lengths.max(initial=0) > _LONGEST_ID:
        problem = f"The limit is {_LONGEST_ID:,}"
    elif lengths @ repeats > _SPARE_ID_BYTES + _ID_BYTES_PER_ROW * rows:
        problem = (
            f"Over {rows:,} rows, such ids pass the limit of {_SPARE_ID_BYTES >> 20} MB plus "
            f"{_ID_BYTES_PER_ROW} bytes a row"
        )
    else:
        return
    raise InputError(
        f"The id {quoted(ids[lengths.argmax()])} has {lengths.max():,} bytes. {problem}. "
        "Shorten the ids, or set id_col to another column."
    )
