"""Sentinels, and series that are nearly all gaps."""

import numpy as np
import pandas as pd
import pytest

import tsbatch
from tests.tables.reading import Read


def readings(values):
    return pd.DataFrame({"ds": pd.date_range("2025-01-01", periods=len(values)), "y": values})


def spoiled(low, high, sentinels, dtype=np.float64):
    values = np.random.default_rng(0).uniform(low, high, 200).astype(dtype)
    values[10 : 10 + len(sentinels)] = sentinels
    return readings(values)


@pytest.mark.parametrize(
    ("df", "named"),
    [
        (spoiled(10, 20, [-999] * 8), "-999 in 'y'"),
        (spoiled(-30, 40, [-9999, np.nan]), "-9999 in 'y'"),
        (spoiled(0, 30, [-99.9], np.float32), "-99.9 in 'y'"),
        (spoiled(900, 1100, [-999]), "-999 in 'y'"),
        (spoiled(0, 9000, [-999] * 3), "-999 in 'y'"),
        (spoiled(10, 20, [-999.25]), "-999.25 in 'y'"),
        (spoiled(0, 60, [999.9] * 150), "999.9 in 'y'"),
        (spoiled(0, 900, [65535]), "65535 in 'y'"),
        (spoiled(0, 5, [9.96921e36], np.float32), "9.96921e+36 in 'y'"),
        (spoiled(10, 20, [-999, -9999]), "-9999 in 'y'"),
    ],
)
def test_a_likely_sentinel_is_named_with_the_option_for_it(df, named):
    (warning,) = Read(df).warnings
    assert named in warning
    assert "na_values" in warning


@pytest.mark.parametrize(
    "df",
    [
        spoiled(99, 99.8, [99.9]),
        spoiled(700, 950, [999]),
        spoiled(-900, 900, [-999]),
        spoiled(10, 20, [-998]),
        readings([999.0] * 9),
    ],
)
def test_a_number_that_fits_its_series_is_no_sentinel(df):
    assert Read(df).warnings == []


def test_a_stream_warns_of_a_lone_sentinel():
    df = readings([*range(30), -999])
    with tsbatch.Streams() as streams:
        streams.score(df[:-1])
        with pytest.warns(tsbatch.InputWarning, match="-999 in 'y'"):
            streams.score(df[-1:])


def test_a_series_that_is_nearly_all_gaps_gets_a_warning():
    df = readings(np.arange(20.0) + 0.5)
    assert Read(df, freq="min").warned("under 1% of the steps: 'y'")
    assert Read(df, freq="h").warnings == Read(df, freq="min", fill="zero").warnings == []
    with tsbatch.Streams() as streams, pytest.warns(tsbatch.InputWarning, match="under 1%"):
        streams.score(df, freq="min")
