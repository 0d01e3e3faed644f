"""The network starts from zero at fixed steps of a series, so the long memory is the summary's.

A series is cut into blocks. Each has a run of the network to itself, which first reads the end of
the block before. So a forecast needs only the last block, and one long series fills many slots.
Two runs are under way at the most, and a series keeps a state for each.
"""

import numpy as np

from tsbatch.arrays import Float32s, Ints
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.jit import jit

BLOCK, BURN_IN = 128, 32


def unneeded_steps(taken: Ints, lengths: Ints) -> Ints:
    """How many of each series' next steps leave no trace in its states after the last."""
    unneeded: Ints = np.maximum((taken + lengths) // BLOCK * BLOCK - BURN_IN - taken, 0)
    return unneeded


def current_states(states: Float32s, taken: Ints) -> Float32s:
    """A copy of each series' state in the run that predicts its next step."""
    return states[np.arange(len(states)), taken // BLOCK % 2]


def run_blocks(
    states: Float32s, taken: Ints, rows: Float32s, series: Ints, lengths: Ints, keep: bool
) -> Task[Float32s]:
    """Move some series past their rows, which lie end to end. `keep` asks for the outputs."""
    starts, steps, kept, homes, resumes, goes_on = _plan(taken, series, lengths, keep)
    # Each job gets a row to itself, since none may load a row that another saves.
    all_states, own = states.reshape(-1, states.shape[2]), np.arange(len(homes))
    copies = all_states[homes]
    load, save = np.where(resumes, own, -1), np.where(goes_on, own, -1)
    outputs = yield Jobs(rows, starts, steps, None, kept, copies, load, save, len(rows))
    all_states[homes[goes_on > 0]] = copies[goes_on > 0]
    return outputs


@jit
def _plan(taken: Ints, series: Ints, lengths: Ints, keep: bool) -> Ints:
    """A column for each job. Also moves `taken` on."""
    most = 0
    for length in lengths:
        most += length // BLOCK + 3
    jobs = np.empty((6, most), np.int64)
    count = row = 0
    for piece in range(len(series)):
        first, end = taken[series[piece]], taken[series[piece]] + lengths[piece]
        for block in range(first // BLOCK, (end - 1 + BURN_IN) // BLOCK + 1):
            start, stop = max(block * BLOCK - BURN_IN, first), min((block + 1) * BLOCK, end)
            kept = max(stop - max(block * BLOCK, first), 0) * keep
            goes_on = (block + 1) * BLOCK > end
            if kept or goes_on:
                jobs[0, count], jobs[1, count] = row + start - first, stop - start
                jobs[2, count], jobs[3, count] = kept, 2 * series[piece] + block % 2
                jobs[4, count], jobs[5, count] = block * BLOCK - BURN_IN < first, goes_on
                count += 1
        taken[series[piece]] = end
        row += lengths[piece]
    return jobs[:, :count]
