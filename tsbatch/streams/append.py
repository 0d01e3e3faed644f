"""Appending tables to streams: read their records, advance them, and write them back."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from tsbatch.anomalies.scale import DEFAULT_THRESHOLD
from tsbatch.anomalies.scores import Scores
from tsbatch.arrays import Bools, Ints, Records, offsets_of, ranges
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.predictors.rounds import groups
from tsbatch.series.grid import STRAY, Grid, mostly_gaps
from tsbatch.series.panel import Panel
from tsbatch.streams import notes
from tsbatch.streams.batch import AppendBatch
from tsbatch.streams.checkpoints import RECENT_STEPS, run_log
from tsbatch.streams.inputs import Inputs, note_values
from tsbatch.streams.late import LATE, NEW, RESENT, SKIPPED, merge_steps, restore_set_aside
from tsbatch.streams.log import Log
from tsbatch.streams.placement import Placement
from tsbatch.streams.record import BLANK, KIND_NAMES, NEVER, StreamRecord, headers_of
from tsbatch.streams.rewind import Rewound
from tsbatch.streams.stores.protocol import Store, read_records
from tsbatch.streams.tables import SavedFormat
from tsbatch.tables.options import TableOptions
from tsbatch.tables.table import SeriesTable
from tsbatch.tasks import joint
from tsbatch.tasks.score import Score
from tsbatch.tasks.step_columns import StepColumns

CHUNK_STREAMS = 512
"""Streams whose state is in memory at once."""
_CHUNK_STEPS = 2_000_000
_BYTES_OF_A_STEP = 128  # what covariates add to the state counts toward the steps
_BULK = 32
_OUTCOMES = {SKIPPED: "skipped", RESENT: "resent", LATE: "late", NEW: "new"}


class Append:
    """Call it with each table that was read by `SavedFormat.requirements`."""

    def __init__(
        self, store: Store, score: Score, lateness: int, check_steps: Callable[[int], None]
    ) -> None:
        """`check_steps` is told the steps so far, gaps included, and may refuse to take them."""
        self._store, self._score, self._check_steps = store, score, check_steps
        self._lateness, self._steps, self.notes = lateness, 0, notes.Notes()
        self.counts: Counter[str] = Counter()
        """Points by their outcome, `alarms` at those applied, `gaps` and `created` streams."""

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

    def _append(self, given: AppendBatch, options: TableOptions) -> Task[Scores]:
        records = read_records(self._store, given.ids)
        headers = headers_of([record.header for record in records])
        inputs = np.where(headers["last_time"] == NEVER, -1, headers["inputs"])
        if (inputs < 0).any():
            inputs[inputs < 0] = Inputs.of(self._score, given.joint).save(self._store)
        if (inputs != inputs[0]).any():
            return (yield from self._append_apart(given, options, inputs))
        own = Inputs.load(self._store, inputs[0])
        score = own.applied_to(self._score, given.ids[0], needs_covariates=True)
        batch, width = given.with_joint(own.joint), len(own.joint)
        _check_kinds(batch, headers)
        rewound = Rewound(self._store, batch, records, headers, self._lateness)
        placement = Placement(batch, rewound.records, headers, options, self._lateness)
        if placement.grid.offsets[-1] * max(width, 1) > _CHUNK_STEPS and len(records) > 1:
            halves = np.arange(len(records)) >= len(records) // 2
            return (yield from self._append_apart(given, options, halves))

        headers["inputs"] = inputs
        self._count_cost(score, placement, width)
        log, step_fates = self._log_of(score, batch, placement, rewound.records, width)
        row_steps = placement.row_steps()
        fates = np.minimum(
            placement.fates, np.append(step_fates, SKIPPED)[np.maximum(row_steps, -1)]
        )
        fates[rewound.is_replayed[batch.owners] & (fates == NEW)] = RESENT
        moved = np.maximum.reduceat(fates, batch.offsets[:-1]) >= LATE
        is_late = np.logical_or.reduceat(fates == LATE, batch.offsets[:-1])
        by_step, after = yield from self._run(
            score, batch.ids, placement, rewound, log, moved, is_late, width
        )
        self._store.write(
            {
                one: it.encoded(one)
                for one, it, on in zip(batch.ids, after, moved.tolist(), strict=True)
                if on
            }
        )
        self.counts["gaps"] += int(((step_fates == NEW) & ~log.has_rows).sum())
        self.counts["created"] += sum(records[at] is BLANK for at in np.flatnonzero(moved))

        grid = Grid(placement.grid.calendars, log.offsets, np.where(fates, row_steps, STRAY))
        scores = by_step.map(lambda column: grid.to_rows(column, batch.rows["value"]))
        self._note(batch, placement, rewound, log, fates, scores)
        return replace(scores, blame=joint.renumbered(scores.blame, own.joint, given.joint))

    def _append_apart(
        self, batch: AppendBatch, options: TableOptions, keys: Ints | Bools
    ) -> Task[Scores]:
        """Append each run of streams with the same key by itself."""
        cuts = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
        parts = []
        for start, stop in pairwise(cuts):
            parts.append((yield from self._append(batch[start:stop], options)))
        return Scores.joined(parts)

    def _count_cost(self, score: Score, placement: Placement, width: int) -> None:
        predictor, each, headers = score.predictor, max(width, 1), placement.headers
        steps = int(placement.grid.offsets[-1] - headers["logged"][placement.resumed].sum())
        state_cost = each * predictor.state_cost + joint.state_cost(width)
        self._steps += steps * each * (1 + predictor.step_cost)
        self._steps += len(headers) * state_cost // _BYTES_OF_A_STEP
        self._check_steps(self._steps)

    def _log_of(
        self,
        score: Score,
        batch: AppendBatch,
        placement: Placement,
        records: list[StreamRecord],
        width: int,
    ) -> tuple[Log, Ints]:
        """The streams' steps from their checkpoints on, and what the batch does to each."""
        predictor, headers, resumed = score.predictor, placement.headers, placement.resumed
        panel = placement.panel(predictor)
        # The steps that are already logged are blank here, unless the batch has a row for them.
        is_given = ranges(-headers["logged"] * resumed, panel.lengths) >= 0
        is_given |= np.isfinite(panel.values) | np.isfinite(panel.covariates).any(1)
        offsets = offsets_of(is_given)[panel.offsets]
        score.check_history(
            Panel(panel.values[is_given], offsets, panel.seasons, panel.covariates[is_given])
        )
        if predictor.learns_covariates and predictor.covariates:
            note_values(self._store, predictor.covariates, panel.covariates[:, width:])
        given_words = 1 + panel.covariates.shape[1]
        calendar = partial(placement.calendar, predictor.holidays, score.notices)
        panel = StepColumns(predictor, calendar, lambda: batch.ids).with_history(panel)
        threshold = DEFAULT_THRESHOLD if score.threshold is None else score.threshold
        log = Log.of_rows(panel, placement.grid, placement.rows["time"], threshold)
        logged = Log.of([record.log for record in records], panel.covariates.shape[1])
        fates = merge_steps(log, logged, given_words, self._lateness)
        restore_set_aside(log, records, placement.first_steps, resumed)

        headers["points"] = (headers["points"] - logged.points) * resumed + log.points
        last_times = np.where(resumed, headers["last_time"], NEVER)
        headers["last_time"] = np.maximum(last_times, log.last_times)
        headers["covariates"] = panel.covariates.shape[1]
        return log, fates

    def _run(
        self,
        score: Score,
        ids: Sequence[str],
        placement: Placement,
        rewound: Rewound,
        log: Log,
        moved: Bools,
        is_changed: Bools,
        width: int,
    ) -> Task[tuple[Scores, list[StreamRecord]]]:
        headers, records, undone = placement.headers, rewound.records, rewound.undone
        for at in np.flatnonzero(~placement.resumed).tolist():
            rows = b"" if headers["settled"][at] else placement.placed_rows(at).tobytes()
            records[at] = BLANK._replace(rows=rows)
        for at in np.flatnonzero(rewound.has_leapt & (undone == 0)).tolist():
            records[at] = records[at]._replace(undo=b"", checks=b"")
        # The last row does not count, so that a leap cannot push the recent steps out.
        recent = max(RECENT_STEPS, self._lateness + 1)
        is_long = log.lengths_before_last_row - undone >= recent - 1
        is_due = moved & (is_long | ~placement.resumed | headers["is_format_1"])
        # Streams that start together should not all have their checkpoints in the same calls.
        ahead = np.zeros_like(undone)
        for at in np.flatnonzero(headers["settled"] & ~placement.resumed).tolist():
            ahead[at] = zlib.crc32(ids[at].encode()) % min(
                recent, log.offsets[at + 1] - log.offsets[at]
            )
        # After a backfill, an overlap with its end should not have to run all of it again.
        ahead[headers["settled"] & (log.lengths - undone > _BULK * recent)] = recent
        due = np.where(is_due, log.lengths - ahead, undone)
        run = score.predictor, records, headers, log, width, score.levels
        return run_log(*run, undone, is_changed, due)

    def _note(
        self,
        batch: AppendBatch,
        placement: Placement,
        rewound: Rewound,
        log: Log,
        fates: Ints,
        scores: Scores,
    ) -> None:
        def count(rows: Bools) -> Ints:
            return np.bincount(batch.owners[rows], minlength=len(batch.ids))

        headers, is_new = placement.headers, placement.is_new
        strays, shares = placement.misplaced()
        is_skipped, added = fates == SKIPPED, count(fates == NEW)
        for message, counts in {
            notes.SKIPPED: count(is_skipped & ~is_new),
            notes.STRAYS: count(strays & is_new),
            notes.SHARED_STEPS: count((is_skipped | shares) & is_new & ~strays) * placement.resumed,
            notes.RESENT: count(fates == RESENT),
            notes.SET_ASIDE: rewound.has_leapt & placement.resumed,
            notes.DROPPED: rewound.has_leapt & ~placement.resumed,
            notes.DOUBTFUL: placement.has_doubtful_calendar(),
            notes.MOSTLY_GAPS: (added > 0)
            & mostly_gaps(log.points, log.lengths)
            & mostly_gaps(headers["points"], headers["steps"]),
            notes.OPTIONS_IGNORED: placement.ignores_options(),
        }.items():
            self.notes.add(message, batch.ids, counts)
        for fate, points in enumerate(np.bincount(fates).tolist()):
            self.counts[_OUTCOMES[fate]] += points
        self.counts["alarms"] += int(scores.anomaly[fates >= LATE].sum())


def _check_kinds(batch: AppendBatch, headers: Records) -> None:
    if (clashes := (headers["last_time"] != NEVER) & (headers["kind"] != batch.kind)).any():
        stream = int(clashes.argmax())
        raise InputError(
            f"The times of stream {batch.ids[stream]!r} are "
            f"{KIND_NAMES[headers['kind'][stream]]}, but these are {KIND_NAMES[batch.kind]}."
        )
