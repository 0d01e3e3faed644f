import inspect
from collections import deque
from datetime import date
from importlib.metadata import version

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tsbatch
from tsbatch.tables.options import Scope, options_for

VALUES = [3.0, 5, 4, 6, 5, 7]
DAYS = pd.date_range("2025-01-01", periods=80)
SPIKED = np.where(np.arange(80) == 70, 90, np.arange(80) % 7)


def test_the_version_is_the_installed_one():
    assert tsbatch.__version__ == version("tsbatch")


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(tsbatch, name) for name in tsbatch.__all__ if name.islower()),
        tsbatch.Streams.score,
        tsbatch.Streams.forecast,
    ],
)
def test_signatures_spell_out_the_table_options(function):
    parameters = inspect.signature(function).parameters
    defaults = {name: option.default for name, option in options_for(Scope.FRAME).items()}
    assert {name: parameters[name].default for name in defaults} == defaults
    assert "options" not in parameters


@pytest.mark.parametrize("kind", [list, tuple, deque, np.array, pd.array, pd.Index, pa.array])
def test_an_array_or_a_list_is_a_series(kind):
    series = pd.Series(VALUES)
    pd.testing.assert_frame_equal(tsbatch.forecast(kind(VALUES), 2), tsbatch.forecast(series, 2))
    pd.testing.assert_frame_equal(tsbatch.score(kind(VALUES)), tsbatch.score(series))


def test_none_and_masked_values_are_missing():
    for values in (
        [1, None, 3],
        np.ma.masked_equal([1, 2, 3], 2),
        pa.chunked_array([[1, None], [3]]),
    ):
        np.testing.assert_array_equal(tsbatch.score(values).y, [1, np.nan, 3])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("https://localhost/sales.csv", "not a path or a URL"),
        ([[1, 2], [3]], "one series"),
        ([], "no rows"),
    ],
)
def test_what_is_no_series(data, message):
    with pytest.raises(tsbatch.InputError, match=message):
        tsbatch.forecast(data, 1)


def test_a_model_may_be_given_by_its_path(tmp_path):
    (model := tsbatch.Model.bundled(1)).save(path := tmp_path / "first.safetensors")
    df = pd.Series(VALUES)
    expected = tsbatch.forecast(df, 2, model=model)
    assert not expected.equals(tsbatch.forecast(df, 2))
    for name in path, str(path), "bundled-1":
        assert tsbatch.forecast(df, 2, model=name).equals(expected)
    with tsbatch.Engine(path) as engine, tsbatch.Streams(model=path) as streams:
        assert tsbatch.forecast(df, 2, engine=engine).equals(expected)
        streams.score(df)
        assert streams.forecast(2).forecast.equals(expected.forecast)
    with pytest.raises(tsbatch.InputError, match="no model file at"):
        tsbatch.score(df, model=tmp_path / "absent.safetensors")


def times_of_every_result(df):
    tested, found = tsbatch.backtest(df, 2, 1), tsbatch.incidents(df)
    return [
        *(tsbatch.forecast(df, 2)["ds"], tsbatch.score(df)["ds"], tested["ds"], tested["cutoff"]),
        *(found["start"], found["end"], tsbatch.score(df, summary=True)["max_score_at"]),
    ]


@pytest.mark.parametrize(
    "times",
    [
        pl.Series(DAYS).cast(pl.Date),
        pl.Series(DAYS).cast(pl.Datetime("ms")),
        pl.Series(DAYS).cast(pl.Datetime("ns")).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series(DAYS - DAYS[0]).cast(pl.Duration("ms")),
        pl.Series(range(80), dtype=pl.UInt16),
        pl.Series(range(80), dtype=pl.Float64),
        pl.Series(range(80), dtype=pl.Float32) / 2,
    ],
    ids=lambda times: str(times.dtype),
)
def test_polars_and_arrow_times_keep_their_type_and_so_join(times):
    df = pl.DataFrame({"ds": times, "y": SPIKED})
    assert {column.dtype for column in times_of_every_result(df)} == {times.dtype}
    assert len(df.join(tsbatch.score(df), on="ds")) == len(df)
    table = df.to_arrow()
    assert {column.type for column in times_of_every_result(table)} == {table["ds"].type}


@pytest.mark.parametrize(
    "times",
    [
        pd.Series(pd.period_range("2020-01", periods=80, freq="M")),
        pd.Series(pd.period_range("2020-01-01", periods=80, freq="W")),
        pd.Series(DAYS.date),
        pd.Series(DAYS.date, dtype=pd.ArrowDtype(pa.date32())),
        pd.Series((DAYS - DAYS[0]).as_unit("s")),
    ],
    ids=lambda times: str(times.dtype),
)
def test_pandas_times_keep_their_type_and_so_join(times):
    df = pd.DataFrame({"ds": times, "y": SPIKED})
    assert {column.dtype for column in times_of_every_result(df)} == {times.dtype}
    assert len(df.merge(tsbatch.score(df), on="ds")) == len(df)
    with tsbatch.Streams() as streams:
        assert streams.score(df).ds.equals(times)
        assert streams.forecast(2).ds.equals(tsbatch.forecast(df, 2).ds)
        assert streams.incidents().start.equals(tsbatch.incidents(df).start)
        assert streams.info().last_timestamp.equals(times[-1:].reset_index(drop=True))


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms")])
def test_streams_forecast_in_the_type_of_a_polars_frame(tmp_path, dtype):
    df = pl.DataFrame({"ds": DAYS, "y": SPIKED}).cast({"ds": dtype})
    with tsbatch.Streams(tmp_path / "state.db") as streams:
        streams.score(df)
    with tsbatch.Streams(tmp_path / "state.db") as streams:
        ahead = pl.from_pandas(streams.forecast(2))["ds"]
    assert ahead.equals(tsbatch.forecast(df, 2)["ds"], check_dtypes=True)


def test_hourly_streams_keep_their_hours_beside_later_dates():
    hours = pd.date_range("2025-01-01", periods=80, freq="h")
    with tsbatch.Streams() as streams:
        streams.score(pd.DataFrame({"unique_id": "a", "ds": hours, "y": SPIKED}))
        streams.score(pd.DataFrame({"unique_id": "b", "ds": DAYS.date, "y": SPIKED}))
        assert streams.forecast(1, "a").ds.tolist() == [pd.Timestamp("2025-01-04 08:00")]


@pytest.mark.parametrize("freq", ["D", "W", "M"])
def test_dask_times_keep_their_type(freq):
    df = pd.DataFrame({"ds": pd.period_range("2025-01-01", periods=80, freq=freq), "y": SPIKED})
    result = tsbatch.backtest(dd.from_pandas(df, npartitions=2), 2, 1).compute()
    assert result.cutoff.tolist() == [df.ds[77]] * 2


@pytest.mark.filterwarnings("ignore::tsbatch.InputWarning")
def test_times_that_the_type_cannot_hold_come_back_in_a_wider_one():
    small = pl.DataFrame({"ds": np.arange(122, 128).astype(np.int8), "y": VALUES})
    assert tsbatch.forecast(small, 1)["ds"].to_list() == [128]
    days = pd.DataFrame({"ds": [date(2025, 1, 1), date(2025, 1, 2)], "y": 1})
    for df in days, pl.from_pandas(days), days.assign(ds=DAYS[:2].to_period("D")):
        assert list(tsbatch.forecast(df, 1, freq="h")["ds"]) == [pd.Timestamp("2025-01-02 01:00")]


def test_a_backtest_of_any_one_of_many_trained_series_warns():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 1500)), DAYS[:20]).add_prefix("a")
    model = tsbatch.train(wide, 2, steps=1, quiet=True)
    for name in wide.columns[:2]:
        with pytest.warns(tsbatch.InputWarning, match="trained on"):
            tsbatch.backtest(wide[[name]], 2, 1, model=model)


def test_numbered_columns_are_numbers_in_an_empty_result_too():
    found = tsbatch.incidents(pd.DataFrame({0: VALUES, 1: VALUES}))
    assert (len(found), found.unique_id.dtype) == (0, np.int64)


def test_a_value_that_the_model_cannot_hold_is_named():
    with pytest.warns(tsbatch.InputWarning, match=r"30 values are beyond ±1e\+280"):
        tsbatch.forecast([5e300] * 30, 2)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_polars_integers_of_128_bits(dtype):
    df = pl.DataFrame({"unique_id": 7, "ds": range(80), "y": np.arange(80) % 7, "other": 1})
    wide = df.cast(dtype).with_columns(unique_id=pl.lit(2**100, dtype))
    wide = wide.with_columns(nested=pl.concat_list("other"))
    with tsbatch.Streams() as streams:
        assert streams.score(wide).equals(tsbatch.score(wide))
    result = tsbatch.forecast(wide, 2)
    assert result["unique_id"].equals(wide["unique_id"][:2], check_dtypes=True)
    assert result[:, 1:].equals(tsbatch.forecast(df, 2)[:, 1:])
