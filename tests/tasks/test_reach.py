"""A forecast's times must be ones that can be written."""

import numpy as np
import pandas as pd
import pytest

import tsbatch
from tests.cli.conftest import cli  # noqa: F401
from tsbatch import InputError, Streams

DAYS = np.arange("9999-12-01", "9999-12-21", dtype="M8[D]")
NANOSECONDS = np.arange("2026", "2046", dtype="M8[Y]").astype("M8[ns]").view(np.int64)
CASES = {
    "days": (DAYS.astype("M8[us]"), 11, "the year 9999"),
    "years": (np.arange("2000", "2020", dtype="M8[Y]").astype("M8[us]"), 7980, "the year 9999"),
    "digits": (np.arange(2000, 2020) * 10000 + 101, 7980, "the year 9999"),
    "epoch nanoseconds": (NANOSECONDS, 217, "April 2262"),
    "numbers": (np.arange(20) << 56, 12, r"2\^61"),
}
OPTIONS = {"epoch nanoseconds": {"time_format": "ns"}, "numbers": {"time_format": "number"}}


@pytest.mark.parametrize("name", CASES)
def test_the_last_time_is_reached_and_never_passed(name):
    (times, most, limit), options = CASES[name], OPTIONS.get(name, {})
    rows = pd.DataFrame({"unique_id": "a", "ds": times, "y": np.arange(20.0)})
    with Streams() as streams:
        streams.score(rows, **options)
        for forecast in streams.forecast, lambda steps: tsbatch.forecast(rows, steps, **options):
            assert forecast(most).ds.is_monotonic_increasing
            with pytest.raises(InputError, match=f"'a' would pass the limit, {limit}"):
                forecast(most + 1)


@pytest.mark.parametrize("state", ["", "--state state.db"])
def test_the_command_refuses_and_writes_nothing(cli, tmp_path, state):  # noqa: F811
    outcome = cli(f"forecast data/earth.csv --horizon 100000 -o out.csv {state}")
    assert (outcome.status, "the year 9999" in outcome.err) == (2, True)
    assert not (tmp_path / "out.csv").exists()
