"""Taking streams back far enough for a batch whose rows are not all new."""

import numpy as np

from tsbatch.arrays import Bools, Ints, Records
from tsbatch.series.time.calendar import Calendars
from tsbatch.streams import format1
from tsbatch.streams.batch import AppendBatch
from tsbatch.streams.log import LAST_TIME, Log
from tsbatch.streams.record import NEVER, StreamRecord, headers_of, times_of
from tsbatch.streams.stores.protocol import Store, read_records

_LEAST_LEAP = 8  # steps; a clock that is off by fewer soon comes right again


class Rewound:
    """Some streams, each with a checkpoint from before the batch's rows, if it still has one."""

    def __init__(
        self,
        store: Store,
        batch: AppendBatch,
        records: list[StreamRecord],
        headers: Records,
        lateness: int,
    ) -> None:
        self.records, self.headers = records.copy(), headers
        self.undone: Ints = np.zeros(len(records), np.int64)
        """How many of the log's steps lead up to the stored checkpoint."""
        self.is_replayed: Bools = np.zeros(len(records), np.bool_)
        """Of format 1, and before its latest batch, which has come again."""
        self.has_leapt: Bools = np.zeros(len(records), np.bool_)
        """It ended in a lone point far ahead, which has been taken off."""

        times, starts = batch.rows["time"], batch.offsets[:-1]
        streams = np.flatnonzero(times[starts] <= headers["last_time"])
        if not len(streams):
            return
        calendars, last = Calendars(headers["calendar"]), headers["steps"][streams] - 1
        first_steps, last_steps = (
            calendars.steps(streams, times_of(batch.rows[rows], batch.kind))
            for rows in (starts[streams], batch.offsets[streams + 1] - 1)
        )
        ends_early = last_steps < last - lateness
        is_deep = (first_steps <= last - headers["logged"][streams]) | ends_early
        deep = streams[is_deep & headers["settled"][streams]].tolist()
        whole = read_records(store, [batch.ids[at] for at in deep], undo=True) if deep else []
        for at, record in zip(deep, whole, strict=True):
            if headers["is_format_1"][at]:
                self._replay(at, record, batch[at : at + 1].rows)
            else:
                self._undo(at, record)
        for own in np.flatnonzero(ends_early).tolist():
            at, steps = streams[own], (first_steps[own], last_steps[own])
            if headers["settled"][at]:
                self._set_aside_leap(at, *steps)
            else:
                self._drop_leap(at, batch, *steps)

    def _undo(self, at: int, record: StreamRecord) -> None:
        checkpoint, steps = record.earlier()
        self.records[at] = record._replace(checkpoint=checkpoint, log=steps + record.log)
        self.undone[at] = Log.of([steps], self.headers["covariates"][at]).offsets[-1]
        self.headers["logged"][at] += self.undone[at]

    def _replay(self, at: int, record: StreamRecord, rows: Records) -> None:
        if earlier := format1.before_latest_batch(record, rows):
            self.records[at], self.headers[at] = earlier, headers_of([earlier.header])[0]
            self.is_replayed[at] = True

    def _set_aside_leap(self, at: int, first_step: int, last_step: int) -> None:
        """The point is kept, in case the stream reaches it after all."""
        header, record = self.headers[at], self.records[at]
        log, first = Log.of([record.log], header["covariates"]), header["steps"] - header["logged"]
        rows = np.flatnonzero(log.has_rows)
        if len(rows) < 2 or not _is_leap(first + rows, first_step, last_step):
            return
        before = rows[-2]
        kept = log.part(np.array([0]), np.array([before + 1]))
        aside = np.append(header["steps"] - 1, log.words[-1]).tobytes()
        self.records[at] = record._replace(rows=record.rows + aside, log=kept.words.tobytes())
        header["points"] -= log.points[0] - kept.points[0]
        header["steps"], header["logged"] = first + before + 1, before + 1
        header["last_time"] = log.words[before, LAST_TIME]
        self.undone[at] *= self.undone[at] <= before + 1
        self.has_leapt[at] = True

    def _drop_leap(self, at: int, batch: AppendBatch, first_step: int, last_step: int) -> None:
        """Of a stream that is not settled, whose calendar the point would otherwise shape."""
        header, rows = self.headers[at], np.frombuffer(self.records[at].rows, batch.rows.dtype)
        calendars = Calendars(self.headers["calendar"])
        steps = calendars.steps(np.full(len(rows), at), times_of(rows, batch.kind))
        if len(rows) > 1 and _is_leap(steps, first_step, last_step):
            header["steps"], header["last_time"] = steps[-2] + 1, rows["time"][-2]
        elif len(rows) == 1 and steps[0] - last_step > _LEAST_LEAP:
            header["steps"], header["last_time"] = 0, NEVER
        else:
            return
        self.records[at] = self.records[at]._replace(rows=rows[:-1].tobytes())
        self.has_leapt[at] = True


def _is_leap(steps: Ints, first_step: int, last_step: int) -> bool:
    """Whether a stream's last row lies far ahead, and a batch goes on from the row before it.

    That row's clock was then probably wrong.
    """
    leap, usual = steps[-1] - steps[-2], (steps[-2] - steps[0]) / max(len(steps) - 2, 1)
    is_far = leap > _LEAST_LEAP * max(usual, 1)
    return bool(is_far and first_step - leap // 2 <= steps[-2] < last_step)
