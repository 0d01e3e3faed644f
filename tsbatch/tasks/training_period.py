"""How far a model has seen each series in training, so that a backtest of that part can warn."""

import math
from collections.abc import Mapping
from itertools import islice

import numpy as np
import xxhash

from tsbatch.arrays import Ints
from tsbatch.errors import Notices
from tsbatch.tables.source import quoted
from tsbatch.tables.table import SeriesTable

_MOST_SERIES = 100_000  # each adds about 40 bytes to a model file


def trained_until(table: SeriesTable, earlier: Mapping[str, int] | None) -> dict[str, int]:
    """For `NativeSpec.trained_until`, once a model that had `earlier` is trained on `table`."""
    panel, earlier = table.panel, earlier or {}
    series = np.flatnonzero(panel.points)
    series = series[:: math.ceil(len(series) / _MOST_SERIES)]
    known = np.flatnonzero(~np.isnan(panel.values))
    lasts = known[known.searchsorted(panel.offsets[series + 1]) - 1] - panel.offsets[series]
    keys, ends = _keys(table), table.calendars.times(series, lasts).instants.tolist()
    own = {
        keys[at]: max(end, earlier.get(keys[at], end)) for at, end in zip(series, ends, strict=True)
    }
    others = ((key, end) for key, end in earlier.items() if key not in own)
    return own | dict(islice(others, _MOST_SERIES))


def warn_of_overlap(
    until: Mapping[str, int], table: SeriesTable, series: Ints, cuts: Ints, notices: Notices
) -> None:
    """Of windows that start after the first `cuts` steps of `series`."""
    ends = np.array([until.get(key, np.iinfo(np.int64).min) for key in _keys(table)])
    seen = table.calendars.times(series, cuts).instants <= ends[series]
    if seen.any():
        example = quoted(table.name_of(int(series[seen.argmax()])))
        notices.warn(
            f"The backtest covers a period that the model was trained on, as in series {example}, "
            "so its errors will look too small. Test on later data, or train on the rows up to "
            "the first cutoff."
        )


def _keys(table: SeriesTable) -> list[str]:
    """Model files keep these, so they never change. They are hashes, to keep names out."""
    kind = "dates" if table.time_format.dated else "numbers"
    return [xxhash.xxh64_hexdigest(f"{kind} {name}".encode()) for name in table.id_texts]
