"""Appending to streams and forecasting from them, on arrays, a bounded number at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsbatch.arrays import Float64s, Ints, Records
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.native_v1.predictor import NativePredictor
from tsbatch.predictors.protocol import Prediction, Scores
from tsbatch.series.time.calendar import Calendars
from tsbatch.series.time.times import Times
from tsbatch.streams.batch import Advance, AppendBatch
from tsbatch.streams.record import (
    BLANK,
    HEADER,
    KIND_NAMES,
    NEVER,
    WHOLE_NUMBERS,
    ZONED,
    State,
    StreamRecord,
    headers_of,
    pack_states,
    unpack_states,
)
from tsbatch.streams.stores.sqlite import Store
from tsbatch.tasks.dispatch import Method

_CHUNK_STREAMS = 512
_CHUNK_STEPS = 2_000_000
_SKIPPED = (
    "{count:,} points were skipped, since they are not after their stream's last time (first in "
    "{stream!r}). To restate history, delete the stream and resend it."
)
_RESENT = (
    "{count:,} points repeat their stream's latest delivery (first in {stream!r}). They were not "
    "applied again, and have their original scores."
)
_STRAYS = (
    "{count:,} points lie far from the rest of their stream and were left out (first in "
    "{stream!r}), so check the year. If the series does resume there, send two points together."
)
_CROWDED = (
    "{count:,} points fall on an earlier point's step at their stream's frequency (first in "
    "{stream!r}). They were merged with it if it came with them, and else skipped. If the "
    "frequency is wrong, delete the stream and resend it with freq."
)
_KEPT = (
    "{count:,} streams keep the frequency and season that they started with, not those now given "
    "(first {stream!r}). To change them, delete the stream and resend it."
)


class UnknownStreamError(InputError):
    pass


@dataclass(frozen=True)
class Group:
    """Some streams whose times are of one kind, and are written alike."""

    ids: list[str]
    records: list[StreamRecord]
    headers: Records

    @property
    def kind(self) -> int:
        return int(self.headers["kind"][0])

    @property
    def calendars(self) -> Calendars:
        """With step 0 at the first step that has not been taken."""
        return Calendars(self.headers["calendar"].copy()).from_step(self.headers["steps"].copy())

    @property
    def last_times(self) -> Times:
        offsets = self.headers["calendar"]["utc_offset"] * np.int64(1_000_000)
        instants = self.headers["last_time"].copy()
        return Times(instants, offsets if self.kind == ZONED else None, self.kind != WHOLE_NUMBERS)

    @property
    def frequencies(self) -> list[str | None]:
        """None until there is more to go by than a single time."""
        calendars = Calendars(self.headers["calendar"].copy())
        named = zip(calendars.names(), calendars.guessed, strict=True)
        return [None if guessed else name for name, guessed in named]


def groups(store: Store, ids: Iterable[str]) -> Iterator[Group]:
    """The streams with these ids, in that order."""
    remaining = iter(ids)
    while chunk := list(islice(remaining, _CHUNK_STREAMS)):
        records = store.read(chunk)
        if BLANK in records:
            raise UnknownStreamError(f"There is no stream {chunk[records.index(BLANK)]!r}.")
        headers, first = headers_of([record.header for record in records]), 0
        for _, run in groupby(headers[["kind", "time_format"]].tolist()):
            stop = first + len(list(run))
            yield Group(chunk[first:stop], records[first:stop], headers[first:stop])
            first = stop


def look_ahead(
    method: Method,
    group: Group,
    horizon: int,
    levels: Sequence[float],
    mean: bool,
    future: Float64s,
) -> Task[Prediction]:
    state: Any = _restore(method, group.headers, [record.state for record in group.records])
    return method.predictor.look_ahead(state, horizon, levels, mean, future)


class Appending:
    """One call's appends. Run them inside a writing transaction, and `report` before it ends."""

    def __init__(
        self, store: Store, method: Method, levels: Sequence[float], threshold: float | None
    ) -> None:
        self.store, self._method = store, method
        self._levels, self._threshold = levels, threshold
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self.created = 0

    def append(self, delivery: AppendBatch) -> Task[Scores]:
        """Scores for each row; empty for one that was skipped."""
        scores = Scores.empty(len(delivery.rows), len(self._levels))
        for first in range(0, len(delivery.ids), _CHUNK_STREAMS):
            stop = min(first + _CHUNK_STREAMS, len(delivery.ids))
            yield from self._append(delivery, first, stop, scores)
        return scores

    def report(self, warn: Callable[[str], None]) -> None:
        for message, count in self._counts.items():
            warn(message.format(count=count, stream=self._examples[message]))

    def _append(self, whole: AppendBatch, first: int, stop: int, scores: Scores) -> Task[None]:
        delivery = whole.part(first, stop)
        records, resent = self._read(delivery)
        advance = Advance(delivery, records, self._method.options)
        if advance.grid.offsets[-1] > _CHUNK_STEPS and stop - first > 1:
            middle = (first + stop) // 2
            yield from self._append(whole, first, middle, scores)
            yield from self._append(whole, middle, stop, scores)
            return

        predictor: Any = self._method.predictor
        panel = advance.panel(needs_seasons=isinstance(predictor, NativePredictor))
        stored = [r.state if on else b"" for r, on in zip(records, advance.resumed, strict=True)]
        state = _restore(self._method, advance.headers, stored)
        judged = yield from predictor.advance(state, panel, self._levels, self._threshold)

        row_steps = advance.row_steps()
        _copy_to_rows(judged, row_steps, delivery.rows["value"], scores, int(whole.offsets[first]))
        used = np.add.reduceat(row_steps >= 0, delivery.offsets[:-1], dtype=np.int64)
        strays, crowded = advance.oddities()
        self._note(_SKIPPED, delivery.ids, np.diff(delivery.offsets) - advance.new_counts)
        self._note(_STRAYS, delivery.ids, strays)
        self._note(_CROWDED, delivery.ids, crowded * advance.resumed)
        self._note(_RESENT, delivery.ids, used * resent)
        self._note(_KEPT, delivery.ids, advance.overruled())
        self._write(delivery, records, advance, state, np.flatnonzero((used > 0) & ~resent))

    def _read(self, delivery: AppendBatch) -> tuple[list[StreamRecord], NDArray[np.bool_]]:
        """The streams, with those whose latest delivery has come again set back to before it."""
        records = self.store.read(delivery.ids)
        headers = headers_of([record.header for record in records])
        exists = headers["last_time"] != NEVER
        if (clashes := exists & (headers["kind"] != delivery.kind)).any():
            stream = int(clashes.argmax())
            raise InputError(
                f"The times of stream {delivery.ids[stream]!r} are "
                f"{KIND_NAMES[headers['kind'][stream]]}, but these are {KIND_NAMES[delivery.kind]}."
            )
        resent = np.zeros(len(records), np.bool_)
        starts, ends = delivery.offsets[:-1], delivery.offsets[1:]
        overlaps = delivery.rows["time"][starts] <= headers["last_time"]
        for stream in np.flatnonzero(overlaps).tolist():
            if earlier := records[stream].rewound(delivery.rows[starts[stream] : ends[stream]]):
                records[stream], resent[stream] = earlier, True
        return records, resent

    def _write(
        self,
        delivery: AppendBatch,
        records: list[StreamRecord],
        advance: Advance,
        state: State,
        moved: Ints,
    ) -> None:
        states, headers, rows = (
            pack_states(state),
            advance.headers.tobytes(),
            advance.rows.tobytes(),
        )
        ends = advance.offsets * advance.rows.itemsize
        news = (ends[1:] - advance.new_counts * advance.rows.itemsize).tolist()
        bounds, settled, size = ends.tolist(), advance.headers["settled"].tolist(), HEADER.itemsize

        def successor(at: int) -> StreamRecord:
            kept = b"" if settled[at] else advance.placed_rows(at).tobytes()
            header, new = headers[at * size : (at + 1) * size], rows[news[at] : bounds[at + 1]]
            return records[at].succeeded_by(header, states[at], kept, new)

        self.store.write((delivery.ids[at], successor(at)) for at in moved.tolist())
        self.created += sum(records[at] is BLANK for at in moved.tolist())

    def _note(self, message: str, ids: Sequence[str], counts: NDArray[Any]) -> None:
        if counts.any():
            self._counts[message] += int(counts.sum())
            self._examples.setdefault(message, ids[int((counts > 0).argmax())])


def _restore(method: Method, headers: Records, stored: list[bytes]) -> State:
    state = method.predictor.start(headers["seasons"].copy())
    unpack_states(state, stored)
    return state


def _copy_to_rows(
    steps: Scores, row_steps: Ints, values: Float64s, rows: Scores, first: int
) -> None:
    """Rows that share a step share its scores, but only the first with a value gets its alarm."""
    used = np.flatnonzero(row_steps >= 0)
    for name in "median", "lower", "upper":
        getattr(rows.expected, name)[..., first + used] = getattr(steps.expected, name)[
            ..., row_steps[used]
        ]
    for name in "anomaly_score", "nll", "reason":
        getattr(rows, name)[first + used] = getattr(steps, name)[row_steps[used]]
    valued = used[~np.isnan(values[used])]
    speakers = valued[np.diff(row_steps[valued], prepend=-1) != 0]
    rows.anomaly[first + speakers] = steps.anomaly[row_steps[speakers]]
