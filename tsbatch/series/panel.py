"""Many series as flat arrays: what tables and requests become, and what tasks work on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tsbatch.arrays import Float64s, Ints, offsets_of, ranges


@dataclass(slots=True)
class Panel:
    """Series laid end to end, each on its own regular grid of steps.

    The arrays are contiguous and writable, so that compiled code sees one type of each.
    """

    values: Float64s
    """(steps,), NaN where a value is missing."""
    offsets: Ints
    """(series + 1,): series i is `values[offsets[i]:offsets[i + 1]]`."""
    seasons: Float64s
    """(series, 2): the shorter and the longer season in steps, such as 24 and 168 for hours or
    52.18 and 0 for weeks. 0 stands for none, and NaN for "find it from the values"."""
    covariates: Float64s
    """(steps, columns): the other columns that the model asks for, in its order."""
    future: Float64s = field(default_factory=lambda: np.empty((0, 0, 0)))
    """(series, horizon, columns): the steps to forecast, with their covariates if needed."""
    seeds: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """(series,): what sets apart each series' random draws, if it gets any."""
    lengths: Ints = field(init=False)

    def __post_init__(self) -> None:
        self.lengths = self.offsets[1:] - self.offsets[:-1]

    @staticmethod
    def joined(panels: Sequence["Panel"]) -> "Panel":
        return Panel(
            np.concatenate([panel.values for panel in panels]),
            offsets_of(np.concatenate([panel.lengths for panel in panels])),
            np.concatenate([panel.seasons for panel in panels]),
            np.concatenate([panel.covariates for panel in panels]),
            np.concatenate([panel.future for panel in panels]),
            np.concatenate([panel.seeds for panel in panels]),
        )

    def __getitem__(self, series: slice) -> "Panel":
        """A range of the series, which shares these arrays."""
        first, stop, _ = series.indices(len(self))
        if stop - first == len(self):
            return self
        offsets = self.offsets[first : stop + 1]
        steps = slice(offsets[0], offsets[-1])
        values, covariates, future = self.values[steps], self.covariates[steps], self.future[series]
        seasons, seeds = self.seasons[series], self.seeds[series]
        return Panel(values, offsets - offsets[0], seasons, covariates, future, seeds)

    def pieces(self, starts: Ints, lengths: Ints, seasons: Float64s) -> "Panel":
        """A series for each of some ranges of steps."""
        steps = ranges(starts, lengths)
        return Panel(self.values[steps], offsets_of(lengths), seasons, self.covariates[steps])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def with_future(self, future: Float64s) -> "Panel":
        return Panel(self.values, self.offsets, self.seasons, self.covariates, future)

    @property
    def ranges(self) -> tuple[Ints, Ints]:
        """Where each series starts and ends."""
        return self.offsets[:-1], self.offsets[1:]

    @property
    def leading_gaps(self) -> Ints:
        """The steps before each series' first value, as when a wide table's column begins late."""
        starts, ends = self.ranges
        if not np.isnan(self.values[starts[starts < ends]]).any():
            return np.zeros_like(starts)
        known = np.append(np.flatnonzero(~np.isnan(self.values)), len(self.values))
        firsts: Ints = np.minimum(known[known.searchsorted(starts)], ends)
        return firsts - starts

    @property
    def points(self) -> Ints:
        """How many of each series' steps have a value."""
        gaps = np.isnan(self.values).nonzero()[0]
        return self.lengths - (np.diff(gaps.searchsorted(self.offsets)) if len(gaps) else 0)
