"""Frames for the cluster tests, and the comparison that all of them make."""

import dask.dataframe as dd
import numpy as np
import pandas as pd


def long_frame(series=7, steps=40, freq="D", seed=0):
    """Series of uneven length, whose ids are not in sorted order."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-03-01", periods=steps, freq=freq)
    parts = []
    for number in rng.permutation(series):
        own = times[rng.integers(steps // 2) :]
        values = 50 + 10 * np.sin(np.arange(len(own))) + rng.normal(size=len(own))
        parts.append(pd.DataFrame({"unique_id": f"s{number}", "ds": own, "y": values}))
    return pd.concat(parts, ignore_index=True)


def shuffled(frame):
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def split(frame, partitions=3):
    return dd.from_pandas(frame, npartitions=partitions, sort=False)


def from_parts(*parts):
    return dd.from_map(lambda at: parts[at], range(len(parts)), meta=parts[0].iloc[:0])


def assert_same(computed, local):
    pd.testing.assert_frame_equal(computed.reset_index(drop=True), local, check_exact=True)
