"""Files written by earlier releases still open, and still mean the same.

Never rewrite a fixture. A new format adds new ones. Results are compared with a tolerance, since
bits differ between processors.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tsbatch

FIXTURES = Path(__file__).with_name("fixtures")


def read(name):
    return pd.read_csv(FIXTURES / name, parse_dates=["ds"])


def assert_close(result, expected):
    columns = list(expected.select_dtypes("float"))
    assert result.ds.tolist() == expected.ds.tolist()
    assert_allclose(result[columns], expected[columns], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("kind", ["native", "imported"])
def test_a_model_of_format_1(kind):
    model = tsbatch.Model.load(FIXTURES / f"{kind}-1.safetensors")
    assert_close(tsbatch.forecast(read("rows.csv"), 6, model=model), read(f"{kind}-1-forecast.csv"))


@pytest.mark.parametrize("kind", ["bundled", "imported"])
def test_a_state_file_of_format_1(kind, tmp_path):
    """It has had the rows but the last ten, the latest delivery being the ten before those."""
    model = None if kind == "bundled" else tsbatch.Model.load(FIXTURES / f"{kind}-1.safetensors")
    rows, scores = read("rows.csv"), read(f"{kind}-1-scores.csv")
    with tsbatch.Streams(shutil.copy(FIXTURES / f"{kind}-1.db", tmp_path), model=model) as streams:
        assert streams.info().points.tolist() == [200, 5]
        with pytest.warns(tsbatch.InputWarning, match="original scores"):
            assert_close(streams.score(rows[-20:-10]), scores[:10])
        assert_close(streams.score(rows[-10:]), scores[10:])
        assert_close(streams.forecast(6), read(f"{kind}-1-forecast.csv"))
