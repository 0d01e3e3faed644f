"""Appending tables to streams: read their records, advance them, and write them back."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tsbatch.anomalies.scores import Scores
from tsbatch.anomalies.summary import list_incidents
from tsbatch.arrays import Bools, Ints, Records
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.rounds import groups
from tsbatch.series.grid import Grid, mostly_gaps
from tsbatch.streams import incidents
from tsbatch.streams.batch import Advance, AppendBatch
from tsbatch.streams.inputs import Inputs, note_values
from tsbatch.streams.record import BLANK, HEADER, KIND_NAMES, NEVER, StreamRecord, Words, headers_of
from tsbatch.streams.state import StreamStates
from tsbatch.streams.stores.protocol import Store
from tsbatch.streams.tables import SavedFormat
from tsbatch.tables.options import TableOptions
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks import joint
from tsbatch.tasks.score import Score

CHUNK_STREAMS = 512
"""Streams whose state is in memory at once."""
_CHUNK_STEPS = 2_000_000
_BYTES_OF_A_STEP = 128  # what covariates add to the state counts toward the steps
_MOST_ATTEMPTS = 10
_SKIPPED = (
    "{count:,} points were skipped, since they are not after their stream's last time (first in "
    "{stream!r}). To restate history, delete the stream and resend it."
)
_RESENT = (
    "{count:,} points repeat their stream's latest batch (first in {stream!r}). They were not "
    "applied again, and have their original scores."
)
_STRAYS = (
    "{count:,} points lie far from the rest of their stream and were left out (first in "
    "{stream!r}), so check the year. If the series does resume there, send two points together."
)
_SHARED_STEPS = (
    "{count:,} points fall on an earlier point's step at their stream's frequency (first in "
    "{stream!r}). They were merged with it if it came with them, and else skipped. If the "
    "frequency is wrong, delete the stream and resend it with freq."
)
_DOUBTFUL = (
    "{count:,} streams changed their sampling rate, or have lately had hardly any rows at some "
    "times of the week (first {stream!r}). Their forecasts will have steps that their rows now "
    "lack. To choose the steps, delete the stream and resend it with freq."
)
_MOSTLY_GAPS = (
    "{count:,} streams have a value on under 1% of their steps (first {stream!r}). Check the "
    "times. If the frequency is wrong, delete the stream and resend it with freq."
)
_OPTIONS_IGNORED = (
    "{count:,} streams keep the frequency and season that they started with, not those now given "
    "(first {stream!r}). To change them, delete the stream and resend it."
)


class Append:
    """Call it with each table that was read by `SavedFormat.requirements`."""

    def __init__(self, store: Store, score: Score, check_steps: Callable[[int], None]) -> None:
        """`check_steps` is told the steps so far, gaps included, and may refuse to take them."""
        self._store, self._score, self._check_steps = store, score, check_steps
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self.created = self._steps = 0

    def __call__(self, table: SeriesTable) -> Task[Scores]:
        """Scores for each of the table's steps; empty for a row that was skipped."""
        if not table.layout.time or table.time_format.kind == "decimal":
            raise InputError(
                "Streams need a time column of dates or whole numbers, to tell new points from "
                "ones they have seen. Add one, or name it with time_col."
            )
        joint.check_columns(table.layout.joint, self._score.notices, is_continued=True)
        time_format = 0 if table.dialect is None else SavedFormat.save(self._store, table)
        batch, parts = AppendBatch.of(table, time_format), []
        most = min(CHUNK_STREAMS, self._score.predictor.most_series) // max(len(batch.joint), 1)
        for chunk in groups(len(table), max(most, 1)):
            parts.append((yield from self._append(batch[chunk], table.options)))
        return Scores.joined(parts).clipped(self._score.bounds)

    def report(self) -> None:
        for message, count in self._counts.items():
            self._score.notices.warn(message.format(count=count, stream=self._examples[message]))

    def _append(self, batch: AppendBatch, options: TableOptions, attempt: int = 1) -> Task[Scores]:
        records = self._store.read(batch.ids)
        headers = headers_of([record.header for record in records])
        inputs = np.where(headers["last_time"] == NEVER, -1, headers["inputs"])
        if (inputs < 0).any():
            inputs[inputs < 0] = Inputs.of(self._score, batch.joint).save(self._store)
        if (inputs != inputs[0]).any():
            return (yield from self._append_apart(batch, options, inputs))
        own = Inputs.load(self._store, inputs[0])
        score = own.applied_to(self._score, batch.ids[0], needs_covariates=True)
        given, batch, width = batch, batch.with_joint(own.joint), len(own.joint)
        resent = _rewind_resent(batch, records, headers)
        advance, predictor = Advance(batch, records, options), score.predictor
        advance.headers["inputs"] = inputs
        steps = int(advance.grid.offsets[-1]) * max(width, 1)
        if steps > _CHUNK_STEPS and len(batch.ids) > 1:
            halves = np.arange(len(inputs)) >= len(inputs) // 2
            return (yield from self._append_apart(given, options, halves))

        if attempt == 1:
            state_cost = max(width, 1) * predictor.state_cost + joint.state_cost(width)
            self._steps += steps * (1 + predictor.step_cost)
            self._steps += len(records) * state_cost // _BYTES_OF_A_STEP
            self._check_steps(self._steps)
        panel = advance.panel(predictor)
        if attempt == 1:
            score.check_history(panel)
            if predictor.learns_covariates and predictor.covariates:
                note_values(self._store, predictor.covariates, panel.covariates[:, width:])
        if predictor.uses_calendar:
            calendar = advance.calendar(predictor.holidays, score.notices)
            panel = replace(panel, covariates=calendar.with_history(panel.covariates))
        stored = [r.state if on else b"" for r, on in zip(records, advance.resumed, strict=True)]
        columns = joint.by_column(panel, width)
        states = StreamStates(predictor, columns.seasons, stored, width)
        residuals = yield from predictor.advance(states.model, columns, score.levels)
        by_step = states.detector.score(columns, residuals, score.threshold)
        grid = Grid(advance.grid.calendars, advance.grid.offsets, advance.row_steps())
        scores = by_step.map(lambda column: grid.to_rows(column, batch.rows["value"]))
        scores = replace(scores, blame=joint.renumbered(scores.blame, own.joint, given.joint))

        used = np.add.reduceat(grid.row_steps >= 0, batch.offsets[:-1], dtype=np.int64)
        found, moved = list_incidents(panel.offsets, by_step), (used > 0) & ~resent
        conflicted = self._write(batch, records, advance, states.pack(), found, moved)
        strays, sharing = advance.misplaced()
        for message, counts in {
            _SKIPPED: np.diff(batch.offsets) - advance.new_counts,
            _STRAYS: strays,
            _SHARED_STEPS: sharing * advance.resumed,
            _RESENT: used * resent,
            _DOUBTFUL: advance.has_doubtful_calendar(),
            _MOSTLY_GAPS: mostly_gaps(panel.points, panel.lengths)
            & mostly_gaps(advance.headers["points"], advance.headers["steps"]),
            _OPTIONS_IGNORED: advance.ignores_options(),
        }.items():
            self._note(message, batch.ids, counts * ~conflicted)
        if conflicted.any():
            return (yield from self._retry(given, options, scores, conflicted, attempt + 1))
        return scores

    def _append_apart(
        self, batch: AppendBatch, options: TableOptions, keys: Ints | Bools
    ) -> Task[Scores]:
        """Append each run of streams with the same key by itself."""
        cuts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
        parts = []
        for start, stop in pairwise(cuts):
            parts.append((yield from self._append(batch[start:stop], options)))
        return Scores.joined(parts)

    def _retry(
        self,
        batch: AppendBatch,
        options: TableOptions,
        scores: Scores,
        conflicted: Bools,
        attempt: int,
    ) -> Task[Scores]:
        """Append again to the streams that another writer changed meanwhile."""
        if attempt > _MOST_ATTEMPTS:
            stream = batch.ids[int(conflicted.argmax())]
            raise TimeoutError(f"Other writers keep changing stream {stream!r}. Try again.")
        parts = []
        for at in range(len(conflicted)):
            if conflicted[at]:
                parts.append((yield from self._append(batch[at : at + 1], options, attempt)))
            else:
                parts.append(scores[batch.offsets[at] : batch.offsets[at + 1]])
        return Scores.joined(parts)

    def _write(
        self,
        batch: AppendBatch,
        records: list[StreamRecord],
        advance: Advance,
        states: list[Words],
        found: Records,
        moved: Bools,
    ) -> Bools:
        """Write the streams that have moved. Returns those that another writer changed first."""
        headers, rows = advance.headers.tobytes(), advance.rows.tobytes()
        ends = advance.offsets[1:] * advance.rows.itemsize
        starts, stops = (ends - advance.new_counts * advance.rows.itemsize).tolist(), ends.tolist()
        settled, size = advance.headers["settled"].tolist(), HEADER.itemsize
        cuts = found["series"].searchsorted(np.arange(len(records) + 1)).tolist()
        taken = (advance.headers["steps"] - np.diff(advance.grid.offsets)).tolist()

        def successor(at: int) -> StreamRecord:
            kept = b"" if settled[at] else advance.placed_rows(at).tobytes()
            header, new = headers[at * size : (at + 1) * size], rows[starts[at] : stops[at]]
            earlier = records[at].incidents if advance.resumed[at] else b""
            listed = incidents.continued(earlier, found[cuts[at] : cuts[at + 1]], taken[at])
            return records[at].succeeded_by(header, states[at], kept, new, listed)

        changed = np.flatnonzero(moved).tolist()
        conflicts = self._store.write({batch.ids[at]: successor(at) for at in changed})
        conflicted = np.array([stream in conflicts for stream in batch.ids])
        self.created += sum(records[at] is BLANK and not conflicted[at] for at in changed)
        return conflicted

    def _note(self, message: str, ids: Sequence[str], counts: Ints) -> None:
        if counts.any():
            self._counts[message] += int(counts.sum())
            self._examples.setdefault(message, ids[int((counts > 0).argmax())])


def _rewind_resent(batch: AppendBatch, records: list[StreamRecord], headers: Records) -> Bools:
    """Set the streams whose latest batch has come again back to before it. Gives which they are."""
    exists = headers["last_time"] != NEVER
    if (clashes := exists & (headers["kind"] != batch.kind)).any():
        stream = int(clashes.argmax())
        raise InputError(
            f"The times of stream {batch.ids[stream]!r} are "
            f"{KIND_NAMES[headers['kind'][stream]]}, but these are {KIND_NAMES[batch.kind]}."
        )
    resent = np.zeros(len(records), np.bool_)
    starts, ends = batch.offsets[:-1], batch.offsets[1:]
    overlaps = batch.rows["time"][starts] <= headers["last_time"]
    for stream in np.flatnonzero(overlaps).tolist():
        if earlier := records[stream].rewound(batch.rows[starts[stream] : ends[stream]]):
            records[stream], resent[stream] = earlier, True
    return resent
