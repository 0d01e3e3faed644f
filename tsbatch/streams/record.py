"""A stream as the bytes that are stored. Any change here is a change of the state file's format."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Float64s, Records
from tsbatch.predictors.imported.predictor import ImportedState
from tsbatch.predictors.native_v1.cycles import PHASE, bins_of
from tsbatch.predictors.native_v1.predictor import SeriesState
from tsbatch.series.time.calendar import CALENDAR
from tsbatch.series.time.times import Times

State: TypeAlias = SeriesState | ImportedState
Words: TypeAlias = NDArray[np.uint32]

WHOLE_NUMBERS, LOCAL, ZONED = range(3)
KIND_NAMES = "whole numbers", "dates without a time zone", "dates with a time zone"
NEVER = np.iinfo(np.int64).min

HEADER = np.dtype(
    [
        ("calendar", CALENDAR),
        ("seasons", "<f8", 2),
        ("steps", "<i8"),  # taken so far, gaps included
        ("points", "<i8"),
        ("last_time", "<i8"),
        ("kind", "<i4"),  # of its times
        ("time_format", "<i4"),  # how its tables write times: an index into the file's list, from 1
        ("settled", "?"),  # its calendar and seasons are final, so its rows are no longer kept
        ("frequency_given", "?"),
        ("seasons_given", "?"),
    ]
)
_DIGEST_SIZE = 16


class StreamRecord(NamedTuple):
    header: bytes
    state: bytes
    rows: bytes
    """All its rows so far, until it is settled."""
    receipt: bytes
    """A digest of its latest delivery, then the header and the rows or state from before it."""

    def rewound(self, delivery: Records) -> "StreamRecord | None":
        """The stream before its latest delivery, if that is what `delivery` ends with."""
        split = _DIGEST_SIZE + HEADER.itemsize
        header, rest = self.receipt[_DIGEST_SIZE:split], self.receipt[split:]
        before = np.frombuffer(header, HEADER)[0]
        if _digest(delivery[delivery["time"] > before["last_time"]].tobytes()) != self.digest:
            return None
        if not before["settled"]:
            return StreamRecord(header, b"", rest, b"")
        words = np.frombuffer(self.state, np.uint32).copy()
        mask = np.frombuffer(rest, np.uint8, -(-len(words) // 8))
        words[np.unpackbits(mask, count=len(words)).view(np.bool_)] = np.frombuffer(
            rest, np.uint32, offset=len(mask)
        )
        return StreamRecord(header, words.tobytes(), b"", b"")

    @property
    def digest(self) -> bytes:
        return self.receipt[:_DIGEST_SIZE]

    def succeeded_by(
        self, header: bytes, state: Words, rows: bytes, delivery: bytes
    ) -> "StreamRecord":
        """Of a settled stream's old state, only the words that changed go in the receipt."""
        undo = self.rows
        if self.state and not self.rows:
            old = np.frombuffer(self.state, np.uint32)
            changed = old != state
            undo = np.packbits(changed).tobytes() + old[changed].tobytes()
        return StreamRecord(header, state.tobytes(), rows, _digest(delivery) + self.header + undo)


def _blank() -> StreamRecord:
    header = np.zeros(1, HEADER)
    header["last_time"] = NEVER
    return StreamRecord(header.tobytes(), b"", b"", b"")


BLANK = _blank()


def headers_of(headers: Sequence[bytes]) -> Records:
    return np.frombuffer(bytearray().join(headers), HEADER)


def row_type(covariates: int) -> np.dtype[np.void]:
    times = [("time", "<i8"), ("utc_offset", "<i8")]
    return np.dtype([*times, ("value", "<f8"), ("covariates", "<f8", (covariates,))])


def rows_of(times: Times, values: Float64s, covariates: Float64s) -> Records:
    rows = np.zeros(len(times), row_type(covariates.shape[1]))
    rows["time"], rows["utc_offset"] = times.instants, times.wall - times.instants
    # One spelling of NaN, so that a delivery has one digest however it was read.
    rows["value"] = np.where(np.isnan(values), np.nan, values)
    rows["covariates"] = np.where(np.isnan(covariates), np.nan, covariates)
    return rows


def kind_of(times: Times) -> int:
    return WHOLE_NUMBERS if not times.dated else LOCAL if times.utc_offsets is None else ZONED


def times_of(rows: Records, kind: int) -> Times:
    utc_offsets = rows["utc_offset"].copy() if kind == ZONED else None
    return Times(rows["time"].copy(), utc_offsets, kind != WHOLE_NUMBERS)


def pack_states(state: State) -> list[Words]:
    """Each series' state, without the phases that only a neighbour's longer season needs."""
    words = np.concatenate(_parts(state), axis=1)
    if isinstance(state, ImportedState):
        return list(words)
    features = state.features
    seasons, which = np.unique(features.seasons.view(np.complex128), return_inverse=True)
    bins = np.array([bins_of(pair.real) + bins_of(pair.imag) for pair in seasons])[which.ravel()]
    sizes = words.shape[1] - (features.phases.shape[1] - bins) * (PHASE.itemsize // 4)
    return [row[:size] for row, size in zip(words, sizes.tolist(), strict=True)]


def unpack_states(state: State, stored: Sequence[bytes]) -> None:
    """Overwrite the series of a fresh state for which there is something stored."""
    parts = _parts(state)
    words = np.concatenate(parts, axis=1)
    for row, content in zip(words, stored, strict=True):
        row.data.cast("B")[: len(content)] = content
    column = 0
    for part in parts:
        part[:] = words[:, column : column + part.shape[1]]
        column += part.shape[1]


def _parts(state: State) -> list[Words]:
    arrays: list[NDArray[Any]] = [state.network, state.alarms]
    if isinstance(state, ImportedState):
        arrays += [state.histories, state.recent]
    else:
        arrays += [state.features.summaries, state.features.covariates, state.features.phases]
    return [array.reshape(-1).view(np.uint32).reshape(len(array), -1) for array in arrays]


def _digest(delivery: bytes) -> bytes:
    return hashlib.blake2b(delivery, digest_size=_DIGEST_SIZE).digest()
