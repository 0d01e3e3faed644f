"""A stream as the bytes that are stored. Any change here is a change of the state file's format."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tsbatch.anomalies.incidents import TRACKER
from tsbatch.anomalies.severity import SEVERITY
from tsbatch.arrays import Bools, Float64s, Records
from tsbatch.series.time.calendar import CALENDAR
from tsbatch.series.time.times import Times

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
        # State format 1 ends here.
        ("inputs", "<i4"),  # its columns and holidays: an index into the file's list, from 1
    ]
)
_DIGEST_SIZE = 16
_CALENDAR_1_SIZE = 40
_HEADER_1_SIZE = 91
_NEWER_STATE = TRACKER.itemsize + SEVERITY.itemsize  # comes before that of format 1


class StreamRecord(NamedTuple):
    header: bytes
    state: bytes
    rows: bytes
    """All its rows so far, until it is settled."""
    undo: bytes
    """A digest of its latest batch, then the header and the rows or state from before it."""
    incidents: bytes = b""
    version: int | None = None
    """The store's mark of the record that was read, which this one is or is to replace."""

    def upgraded(self) -> "StreamRecord":
        """Format 1 lacks the last fields of a header and its calendar, and the first of a state.

        Zero means "as before".
        """
        if len(self.header) != _HEADER_1_SIZE:
            return self

        def widened(header: bytes) -> bytes:
            calendar = header[:_CALENDAR_1_SIZE].ljust(CALENDAR.itemsize, b"\0")
            return (calendar + header[_CALENDAR_1_SIZE:]).ljust(HEADER.itemsize, b"\0")

        split = _DIGEST_SIZE + _HEADER_1_SIZE
        before, rest = widened(self.undo[_DIGEST_SIZE:split]), self.undo[split:]
        if headers_of([before])["settled"][0]:
            changed, old = _changes(rest, len(self.state) // 4)
            rest = np.packbits(np.pad(changed, (_NEWER_STATE // 4, 0))).tobytes() + old.tobytes()
        state, undo = bytes(_NEWER_STATE) + self.state, self.digest + before + rest
        return self._replace(header=widened(self.header), state=state, undo=undo)

    def rewound(self, batch: Records) -> "StreamRecord | None":
        """The stream before its latest batch, if that is what `batch` ends with."""
        split = _DIGEST_SIZE + HEADER.itemsize
        header, rest = self.undo[_DIGEST_SIZE:split], self.undo[split:]
        before = np.frombuffer(header, HEADER)[0]
        if _digest(batch[batch["time"] > before["last_time"]].tobytes()) != self.digest:
            return None
        if not before["settled"]:
            return StreamRecord(header, b"", rest, b"")
        words = np.frombuffer(self.state, np.uint32).copy()
        changed, old = _changes(rest, len(words))
        words[changed] = old
        return StreamRecord(header, words.tobytes(), b"", b"")

    @property
    def digest(self) -> bytes:
        return self.undo[:_DIGEST_SIZE]

    def succeeded_by(
        self, header: bytes, state: Words, rows: bytes, batch: bytes, incidents: bytes
    ) -> "StreamRecord":
        """Of a settled stream's old state, only the words that changed go in the undo record."""
        undo = self.rows
        if self.state and not self.rows:
            old = np.frombuffer(self.state, np.uint32)
            changed = old != state
            undo = np.packbits(changed).tobytes() + old[changed].tobytes()
        undo = _digest(batch) + self.header + undo
        return StreamRecord(header, state.tobytes(), rows, undo, incidents, self.version)


def _changes(undo: bytes, words: int) -> tuple[Bools, Words]:
    """Which words of a state its latest batch changed, and what they were."""
    mask = np.frombuffer(undo, np.uint8, -(-words // 8))
    changed = np.unpackbits(mask, count=words).view(np.bool_)
    return changed, np.frombuffer(undo, np.uint32, offset=len(mask))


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
    # One spelling of NaN, so that a batch has one digest however it was read.
    rows["value"] = np.where(np.isnan(values), np.nan, values)
    rows["covariates"] = np.where(np.isnan(covariates), np.nan, covariates)
    return rows


def kind_of(times: Times) -> int:
    return WHOLE_NUMBERS if not times.dated else LOCAL if times.utc_offsets is None else ZONED


def times_of(rows: Records, kind: int) -> Times:
    utc_offsets = rows["utc_offset"].copy() if kind == ZONED else None
    return Times(rows["time"].copy(), utc_offsets, kind != WHOLE_NUMBERS)


def _digest(batch: bytes) -> bytes:
    return hashlib.blake2b(batch, digest_size=_DIGEST_SIZE).digest()
