"""How wrong an imported model has lately been about a series: a resumable fold.

Squared errors are summed in blocks of steps, and only the current block and the one before it
count. So the state is a few numbers, a glitch is forgotten entirely, and a forecast needs the
model's predictions for only the end of a series, yet has the bits of a pass over all of it.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tsbatch.arrays import Float64s, Ints, Records
from tsbatch.jit import inline, jit
from tsbatch.series.panel import Panel
from tsbatch.series.prediction import Prediction

EXPECTED, SPREAD, COUNT = range(3)
"""The rows of what is known before each step: its prediction, and the size and number of errors."""

# A head that gives several steps at once is held to this many of its forecasts at a time, evenly
# spaced. Keeping every one would make the state grow with the square of its length.
_OPEN_FORECASTS = 8


def history_dtype(leads: int, outputs: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("steps_read", "i8"),
            ("outputs", "f8", (outputs,)),  # the latest
            ("open", "f8", (min(leads - 1, _OPEN_FORECASTS), leads)),
            ("squares", "f8", (2, leads)),  # the earlier block, then the current one
            ("counts", "i8", (2, leads)),
        ]
    )


def new_histories(count: int, leads: int, outputs: int) -> Records:
    histories = np.zeros(count, history_dtype(leads, outputs))
    histories["outputs"] = histories["open"] = np.nan
    return histories


def block_steps(leads: int) -> int:
    return max(100, 4 * leads)


def steps_that_count(leads: int) -> int:
    """Predictions made before this many last steps have left no trace."""
    return 2 * block_steps(leads) + leads + 1


def spreads(histories: Records) -> tuple[Float64s, Ints]:
    """(series, leads): the root mean square of the errors, and their number."""
    counts = histories["counts"].sum(axis=1)
    return np.sqrt(histories["squares"].sum(axis=1) / np.where(counts, counts, np.nan)), counts


@lru_cache(maxsize=64)
def reaches(levels: tuple[float, ...], leads: int) -> Float64s:
    """(levels, number of errors): half an interval, in spreads, by Student's t."""
    from scipy.special import stdtrit  # slow to load, and the bundled model never needs it

    counts = np.arange(2 * block_steps(leads) + 1)
    return np.asarray(stdtrit(counts, 0.5 + np.array(levels)[:, None] / 200), np.float64)


def prediction(known: Float64s, levels: Sequence[float], leads: int, mean: bool) -> Prediction:
    median, spread, count = known.reshape(3, -1)
    reach = np.empty((0, len(median)))
    if levels:
        reach = reaches(tuple(levels), leads)[:, count.astype(np.int64)] * spread
    return Prediction(median, median - reach, median + reach, median if mean else None)


def learn_from(histories: Records, panel: Panel, expected: Float64s) -> Float64s:
    """`learn`, where each step's prediction is at hand."""
    starts, lengths = panel.offsets[:-1], panel.lengths
    pieces = np.array([np.arange(len(panel)), starts, lengths, starts, lengths])
    known = learn(histories, panel.values - expected, np.zeros((len(expected), 1)), 0, pieces)
    known[EXPECTED] = expected
    return known


def learn(
    histories: Records,
    values: Float64s,
    outputs: Float64s,
    column: int,
    pieces: Ints,
) -> Float64s:
    """Take in the kept steps of some pieces, and give what was known before each.

    `outputs` holds every predicted column for one step ahead after another.
    """
    known = np.empty((3, len(outputs)))
    series, starts, lengths, _, keep = pieces
    # Plain arrays, as each shape of record would be compiled anew.
    fields = {name: histories[name][series] for name in histories.dtype.names or ()}
    block = block_steps(histories["counts"].shape[2])
    _learn(values, outputs, column, starts, lengths, keep, block, known, *fields.values())
    for name, field in fields.items():
        histories[name][series] = field
    return known


@jit
def _learn(
    values: Float64s,
    outputs: Float64s,
    column: int,
    starts: Ints,
    lengths: Ints,
    keep: Ints,
    block: int,
    known: Float64s,
    steps_read: Ints,
    latest: Float64s,
    open_forecasts: Float64s,
    squares: Float64s,
    counts: Ints,
) -> None:
    _, held, leads = open_forecasts.shape
    stride, columns = -(-leads // max(held, 1)), outputs.shape[1] // leads
    row = 0
    for piece in range(len(starts)):
        square, count, forecasts = squares[piece], counts[piece], open_forecasts[piece]
        for step in range(lengths[piece] - keep[piece], lengths[piece]):
            position, value = steps_read[piece] + step, values[starts[piece] + step]
            known[EXPECTED, row] = latest[piece, column]
            known[COUNT, row] = count[0, 0] + count[1, 0]
            known[SPREAD, row] = math.sqrt((square[0, 0] + square[1, 0]) / known[COUNT, row])
            if position % block == 0:
                for lead in range(leads):
                    square[0, lead], count[0, lead] = square[1, lead], count[1, lead]
                    square[1, lead], count[1, lead] = 0.0, 0
            _note(square, count, 0, value - latest[piece, column])
            if held and position % stride == 0:
                for lead in range(leads):
                    made = latest[piece, column + lead * columns]
                    forecasts[position // stride % held, lead] = made
            for age in range(held):
                lead = position % stride + age * stride
                if 0 < lead < leads:
                    made = forecasts[(position // stride - age) % held, lead]
                    _note(square, count, lead, value - made)
            for output in range(outputs.shape[1]):
                latest[piece, output] = outputs[row, output]
            row += 1
        steps_read[piece] += lengths[piece]


@inline
def _note(squares: Float64s, counts: Ints, lead: int, error: float) -> None:
    if math.isfinite(error):
        squares[1, lead] += min(error * error, 1e300)
        counts[1, lead] += 1


@jit
def judge(values: Float64s, known: Float64s) -> tuple[Float64s, Float64s]:
    """Each value's normal deviate and negative log-likelihood, if errors follow Student's t."""
    z, nll = np.full(len(values), math.nan), np.full(len(values), math.nan)
    for at in range(len(values)):
        value, expected, count = values[at], known[EXPECTED, at], known[COUNT, at]
        if count and math.isfinite(value - expected):
            spread = max(known[SPREAD, at], 1e-7 * abs(expected), 1e-150)
            surprise = math.log1p(min(abs(value - expected) / spread, 1e150) ** 2 / count)
            nll[at] = (
                math.log(spread * math.sqrt(count * math.pi))
                + (math.lgamma(count / 2) - math.lgamma((count + 1) / 2))
                + (count + 1) / 2 * surprise
            )
            # Wallace's approximation of the normal deviate that is as rare as this t.
            z[at] = math.copysign(math.sqrt((count - 0.5) * surprise), value - expected)
    return z, nll
