"""Generated metrics, for the tests of anomalies."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def timed(columns, freq="min", start="2026-01-01"):
    frame = pd.DataFrame(columns)
    frame.insert(0, "ds", pd.date_range(start, periods=len(frame), freq=freq))
    return frame


def noise(steps=3600, seed=0):
    return 100 + np.random.default_rng(seed).normal(size=steps)


def machine(steps=2000, seed=0):
    """`cpu` follows `load` closely, and the other two are on their own."""
    rng = np.random.default_rng(seed)
    load = 50 + 3 * lfilter([1], [1, -0.95], rng.normal(size=steps))
    cpu = 0.5 * load + rng.normal(0, 0.3, steps)
    memory, errors = rng.normal(30, 1, steps), rng.poisson(3, steps).astype(float)
    return timed({"load": load, "cpu": cpu, "memory": memory, "errors": errors})
