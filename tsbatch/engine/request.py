"""Jobs that were submitted together, checked and put in the form that the planner reads."""

import math
import sys
from concurrent.futures import Future
from typing import Any

import numpy as np

from tsbatch.arrays import Float32s, Ints, Records
from tsbatch.backends.cpu.llvm.intrinsics import address_of
from tsbatch.backends.plan import NOWHERE, ZERO
from tsbatch.engine.jobs import InPlace, Jobs, Widths
from tsbatch.engine.planner import JOB
from tsbatch.errors import InputError
from tsbatch.jit import jit


class Request(Future[Float32s]):
    """The future of some jobs' outputs. It owns every buffer that their records point into.

    It is never marked as running, which would rule out cancelling it.
    """

    def __init__(self, jobs: Jobs, widths: Widths) -> None:
        super().__init__()
        self.arrived = math.nan
        self.started = math.nan
        """When its first job took a slot. Both times are by the scheduler's clock."""
        self.preempted_states: dict[int, Float32s] = {}

        inputs, first_row, row_bytes, input_rows = _inputs(jobs, widths.inputs)
        states = np.empty((0, widths.state), np.float32) if jobs.states is None else jobs.states
        if states.shape[1:] != (widths.state,) or states.dtype != np.float32:
            raise InputError(f"States must be float32 rows of {widths.state} values.")
        if not states.flags.carray:
            raise InputError("States must be contiguous and writable.")

        columns = _columns(jobs)
        if widths.inputs != widths.outputs and jobs.fed is not None and jobs.fed.any():
            raise InputError("Only a network with as many outputs as inputs can feed them back.")
        faulty, kept = _check(columns, input_rows, len(states))
        if faulty >= 0:
            raise InputError(f"Job {faulty} has no steps, or reaches beyond its rows or states.")
        self.outputs = np.empty((kept, widths.outputs), np.float32)
        self.records = np.zeros(len(jobs.lengths), JOB)
        self._buffers = inputs, states
        _fill(self.records, columns, first_row, row_bytes, self.outputs, states)

    def put_longest_first(self) -> None:
        """Sort the jobs so that no long one runs alone at the end. The outputs keep their order."""
        self.records = self.records.take(np.argsort(-self.records["steps"], kind="stable"))

    def settle(self, error: BaseException | None = None) -> None:
        """Deliver the outputs or an error, unless cancelled, and release the buffers."""
        outputs = self.outputs
        del self.outputs, self.records, self._buffers, self.preempted_states
        if not self.set_running_or_notify_cancel():
            return
        if error is None:
            self.set_result(outputs)
        else:
            self.set_exception(error)


def _inputs(jobs: Jobs, width: int) -> tuple[object, int, int, int]:
    """The rows' owner, the address of row 0, the bytes in a row, and the number of rows."""
    if isinstance(jobs.inputs, InPlace):
        return jobs.inputs, 0, 1, sys.maxsize  # starts are addresses, which need no check
    rows = np.ascontiguousarray(jobs.inputs, np.float32)
    if rows.shape[1:] != (width,):
        raise InputError(f"Inputs of shape {rows.shape} need {width} columns.")
    return rows, rows.ctypes.data, width * rows.itemsize, len(rows)


def _columns(jobs: Jobs) -> Ints:
    columns = np.empty((len(jobs.lengths), 6), np.int64)
    start, length, fed, keep, load, save = columns.T
    start[:], length[:] = jobs.starts, jobs.lengths
    fed[:] = 0 if jobs.fed is None else jobs.fed
    keep[:] = length + fed if jobs.keep is None else jobs.keep
    load[:] = -1 if jobs.load is None else jobs.load
    save[:] = -1 if jobs.save is None else jobs.save
    return columns


@jit
def _check(columns: Ints, input_rows: int, state_rows: int) -> tuple[int, int]:
    """The first job that would touch memory it does not own (or -1), and the outputs kept."""
    kept = 0
    for index in range(len(columns)):
        start, length, fed, keep, load, save = columns[index]
        reads = 0 <= start <= input_rows and 0 <= length <= input_rows - start
        steps = fed >= 0 and length + fed > 0 and 0 <= keep <= length + fed
        if not (reads and steps and -1 <= load < state_rows and -1 <= save < state_rows):
            return index, 0
        kept += keep
    return -1, kept


@jit
def _fill(
    records: Records,
    columns: Ints,
    first_row: int,
    row_bytes: int,
    outputs: Float32s,
    states: Float32s,
) -> None:
    kept = 0
    for index in range(len(columns)):
        start, length, fed, keep, load, save = columns[index]
        job: Any = records[index]
        job.steps = length + fed
        job.given = length
        job.skip = length + fed - keep
        job.source = first_row + start * row_bytes
        job.sink = address_of(outputs, kept)
        job.load = ZERO if load < 0 else address_of(states, load)
        job.save = NOWHERE if save < 0 else address_of(states, save)
        kept += keep
