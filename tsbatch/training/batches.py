"""Training batches, made as in the engine: a slot takes a new series when its own ends.

Each batch moves every slot on by a few steps, then forecasts from a copy of its state, called a
fork. So no work is spent on padding, every batch mixes frequencies and ages, and the network's
state is carried through series of any length.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tsbatch.arrays import Bools, Float32s, Float64s, offsets_of, ranges
from tsbatch.predictors.native_v2.columns import Columns
from tsbatch.predictors.native_v2.fold import Pieces
from tsbatch.predictors.native_v2.state import FeatureState
from tsbatch.training.loss import targets

STRIDE = 16
HORIZONS = (8, 16, 24, 48, 96)
"""A fork's length is rounded up to one of these, so that forks run in a few rectangular stages."""

_ONE_STEP_WEIGHT = 0.4


@dataclass(frozen=True)
class Episode:
    """A stretch of one series to learn from."""

    values: Float64s
    shown: Float64s
    """The values as the model sees them. Hiding long blocks teaches gaps and long horizons."""
    columns: Float64s
    """As `Columns` describes them. NaN stands for any that it lacks at the end."""
    seasons: tuple[float, float]
    warm_up: int
    """Steps that only the features read, at a small part of the network's cost."""
    horizon: int


@dataclass(frozen=True)
class Minibatch:
    rows: Float32s
    """The stages one after the other, each as (steps, slots) flattened."""
    wanted: Float32s
    stages: list[tuple[int, int]]
    """Steps and slots of each stage. The first is the history, and the rest continue the fork."""
    order: list[int]
    """The slots by falling horizon: a stage of n slots runs the first n."""
    fresh: Bools
    """The slots whose series has just begun."""


class Minibatches(Iterator[Minibatch]):
    def __init__(self, episodes: Iterator[Episode], slots: int, columns: Columns) -> None:
        self._episodes, self._rng = episodes, np.random.default_rng(0)
        self._state = FeatureState(np.zeros((slots, 2)), columns, any_seasons=True)
        self._width = columns.count + 2
        self._current: dict[int, Episode] = {}
        self._positions = np.zeros(slots, np.int64)
        self._ends = np.zeros(slots, np.int64)
        self._horizons = np.zeros(slots, np.int64)

    def __next__(self) -> Minibatch:
        fresh = self._positions >= self._ends
        for slot in np.flatnonzero(fresh).tolist():
            self._admit(slot)
        order = np.argsort(-self._horizons, kind="stable")
        horizons = self._horizons[order]
        values, shown, columns = self._read(order.tolist(), STRIDE + int(horizons[0]))
        starts = np.arange(len(order)) * (len(values) // len(order))
        self._positions += STRIDE

        rows, wanted, stages = [], [], []
        state, done = self._state, 0
        for end in (STRIDE, *(STRIDE + np.unique(horizons)).tolist()):
            steps, slots = end - done, int((STRIDE + horizons >= end).sum())
            lengths = np.full(slots, steps)
            firsts = starts[:slots] + done
            stage, bases = state.advance(
                Pieces(order[:slots].copy(), firsts, lengths), shown, columns
            )
            weight = np.sqrt(STRIDE / horizons[:slots]) if done else [_ONE_STEP_WEIGHT] * slots
            wanted_values = values[ranges(firsts, lengths)]
            goal = targets(wanted_values, bases, np.repeat(weight, steps), self._rng)
            by_step = (offsets_of(lengths)[:-1] + np.arange(steps)[:, None]).ravel()
            rows.append(stage[by_step])
            wanted.append(goal[:, by_step])
            stages.append((steps, slots))
            state, done = state if done else state.fork(), end
        return Minibatch(np.concatenate(rows), np.hstack(wanted), stages, order.tolist(), fresh)

    def _admit(self, slot: int) -> None:
        episode = self._current[slot] = next(self._episodes)
        self._state.reset(slot, episode.seasons)
        warm_up = Pieces(*np.array([[slot], [0], [episode.warm_up]]))
        self._state.fill(
            warm_up, episode.shown, self._widened(episode.columns), *self._state.blanks(0)
        )
        self._positions[slot] = episode.warm_up
        # The last fork should still have most of its future inside the series.
        margin = min(episode.horizon, HORIZONS[-1]) // 2
        self._ends[slot] = len(episode.values) - STRIDE + 1 - margin
        self._horizons[slot] = next((h for h in HORIZONS if h >= episode.horizon), HORIZONS[-1])

    def _read(self, order: list[int], steps: int) -> tuple[Float64s, Float64s, Float64s]:
        """The next steps of every slot, end to end. Only the first `STRIDE` are shown."""
        values, shown = np.full((2, len(order), steps), np.nan)
        columns = np.full((len(order), steps, self._width), np.nan)
        for index, slot in enumerate(order):
            episode, at = self._current[slot], int(self._positions[slot])
            ahead, visible = episode.values[at : at + steps], episode.shown[at : at + STRIDE]
            values[index, : len(ahead)] = ahead
            shown[index, : len(visible)] = visible
            if width := episode.columns.shape[1]:
                columns[index, : len(ahead), :width] = episode.columns[at : at + steps]
        return values.ravel(), shown.ravel(), columns.reshape(values.size, self._width)

    def _widened(self, columns: Float64s) -> Float64s:
        missing = np.full((len(columns), self._width - columns.shape[1]), np.nan)
        return np.hstack([columns, missing])
