"""Streams' latest steps, exactly as the model read them. This is part of the state file's format.

A point only adds a step to its stream's log, and the far larger state is written now and then. So
the state at the last step always comes from running the log again, and a retry, a late point and a
correction need nothing more than that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Bools, Float64s, Ints, offsets_of, ranges
from tsbatch.series.grid import Grid
from tsbatch.series.panel import Panel
from tsbatch.streams.record import NEVER

FIRST_TIME, LAST_TIME, THRESHOLD, VALUE, COVARIATES = range(5)
"""The words of a step. The times are those of its rows, or NEVER. The rest are floats."""


@dataclass(frozen=True)
class Log:
    words: Ints
    """(steps, words)"""
    offsets: Ints

    @staticmethod
    def of(logs: Sequence[bytes], covariates: int) -> "Log":
        width = COVARIATES + covariates
        words = np.frombuffer(bytearray().join(logs), "<i8").reshape(-1, width)
        return Log(words, offsets_of(np.array([len(log) for log in logs]) // (8 * width)))

    @staticmethod
    def of_rows(panel: Panel, grid: Grid, times: Ints, threshold: float) -> "Log":
        """`grid` has placed rows with these times on the panel's steps."""
        words = np.empty((len(panel.values), COVARIATES + panel.covariates.shape[1]), "<i8")
        numbers, placed = words.view("<f8"), np.flatnonzero(grid.row_steps >= 0)
        numbers[:, THRESHOLD], numbers[:, VALUE] = threshold, panel.values
        numbers[:, COVARIATES:], words[:, :THRESHOLD] = panel.covariates, NEVER
        words[grid.row_steps[placed[::-1]], FIRST_TIME] = times[placed[::-1]]
        words[grid.row_steps[placed], LAST_TIME] = times[placed]
        return Log(words, panel.offsets)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def thresholds(self) -> Float64s:
        return self.words.view("<f8")[:, THRESHOLD]

    @property
    def has_rows(self) -> Bools:
        has_rows: Bools = self.words[:, FIRST_TIME] != NEVER
        return has_rows

    @property
    def points(self) -> Ints:
        counted = np.append(0, ~np.isnan(self.words.view("<f8")[:, VALUE])).cumsum()
        return np.diff(counted[self.offsets])

    @property
    def last_times(self) -> Ints:
        """NEVER for a stream that has no row here."""
        times = np.maximum.reduceat(np.append(self.words[:, LAST_TIME], NEVER), self.offsets[:-1])
        return np.where(self.lengths > 0, times, NEVER)

    @property
    def lengths_before_last_row(self) -> Ints:
        """Up to the row before each stream's last one."""
        rows = np.append([-1, -1], np.flatnonzero(self.has_rows))
        return np.maximum(rows[rows.searchsorted(self.offsets[1:]) - 2] + 1 - self.offsets[:-1], 0)

    def panel(self, seasons: Float64s) -> Panel:
        numbers = self.words.view("<f8")
        return Panel(
            numbers[:, VALUE].copy(), self.offsets, seasons, numbers[:, COVARIATES:].copy()
        )

    def part(self, starts: Ints, stops: Ints) -> "Log":
        """A range of each stream's steps."""
        steps = ranges(self.offsets[:-1] + starts, stops - starts)
        return Log(self.words[steps], offsets_of(stops - starts))

    def by_stream(self) -> list[bytes]:
        whole, cuts = self.words.tobytes(), (8 * self.words.shape[1] * self.offsets).tolist()
        return [whole[cuts[at] : cuts[at + 1]] for at in range(len(cuts) - 1)]
