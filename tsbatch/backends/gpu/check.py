"""Checking that a GPU backend agrees with the CPU kernel on a small input."""

import numpy as np

from tsbatch.arrays import Float32s
from tsbatch.backends.cpu.backend import NumbaBackend
from tsbatch.backends.plan import FEEDBACK, HELD, NOWHERE, SEGMENT, ZERO, Backend, Plan
from tsbatch.model.network import Network

_MOST_SLOTS = 40  # more than one tile and one bucket, and a multiple of neither
_STEPS = 6
_TOLERANCE = 1e-4  # relative to the largest result; rounding errors are far smaller


def check_against_cpu(backend: Backend, network: Network) -> None:
    slots = min(backend.slots, _MOST_SLOTS)
    expected = _run_sample(NumbaBackend(network, slots, threads=1), network, slots)
    for ours, theirs in zip(_run_sample(backend, network, slots), expected, strict=True):
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        if not np.allclose(ours, theirs, rtol=0, atol=_TOLERANCE * scale, equal_nan=True):
            difference = np.abs(ours - theirs).max()
            raise RuntimeError(f"its results differ from the CPU kernel's by {difference:.2g}")


def _run_sample(backend: Backend, network: Network, slots: int) -> tuple[Float32s, Float32s]:
    """In each slot, a series is saved, replaced by another, and restored to run two spans."""
    inputs = np.random.default_rng(0).standard_normal((slots, _STEPS, network.inputs), np.float32)
    states = np.full((slots, network.state_size), np.nan, np.float32)
    outputs = np.full((slots, _STEPS, network.outputs), np.nan, np.float32)
    spans: list[list[tuple[int, ...]]] = [[], [], []]
    for slot in range(slots):
        x, y = ([row.ctypes.data for row in rows[slot]] for rows in (inputs, outputs))
        state, swap = states[slot].ctypes.data, 1 + slot % 2
        last_source = FEEDBACK if network.can_feed_back else x[5]
        spans[0].append((0, slot, 0, swap, x[0], ZERO, state, 0, y[0]))
        spans[0].append((0, slot, swap, 3 - swap, x[swap], ZERO, NOWHERE, 0, y[swap]))
        spans[1].append((0, slot, 0, 2, x[3], state, NOWHERE, 0, y[3]))
        spans[2].append((0, slot, 0, 1, last_source, HELD, state, 0, y[5]))
    for segments, ticks in zip(spans, (3, 2, 1), strict=True):
        backend.execute(Plan(np.array(segments, SEGMENT), ticks, ticks * slots, ticks))
        backend.wait()
    return outputs, states
