"""Many series as flat arrays: what tables and requests become, and what tasks work on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Float64s, Ints, offsets_of


@dataclass(frozen=True)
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

    @staticmethod
    def joined(panels: Sequence["Panel"]) -> "Panel":
        return Panel(
            np.concatenate([panel.values for panel in panels]),
            offsets_of(np.concatenate([panel.lengths for panel in panels])),
            np.concatenate([panel.seasons for panel in panels]),
            np.concatenate([panel.covariates for panel in panels]),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def points(self) -> Ints:
        """How many of each series' steps have a value."""
        gaps = np.flatnonzero(np.isnan(self.values))
        return self.lengths - np.diff(np.searchsorted(gaps, self.offsets))
