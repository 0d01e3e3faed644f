"""Imported models on data frames."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import tsbatch
from tests.model.importers.support import assert_close, gru, noise, torch_output
from tests.tasks.test_imported import Case
from tsbatch import InputError, InputWarning, Model

X = noise(series=2, steps=9).astype(np.float64)
TABLE = pd.DataFrame(X.reshape(-1, 3), columns=["a", "b", "c"]).assign(
    unique_id=np.repeat([7, 3], 9), ds=np.tile([1, 2, 3, 4, 5, 6, 7, 8, 20], 2)
)


def imported(width=3, **usage):
    """A model of two outputs, and PyTorch's outputs for the first columns of X."""
    torch.manual_seed(0)
    rnn, head = gru(width), nn.Linear(6, 2)
    expected = torch_output(head, torch_output(rnn, X[..., :width].astype(np.float32)))
    return Model.from_torch(rnn, head, **usage), expected


def test_columns_are_found_by_name_and_rows_keep_their_order():
    model, expected = imported(inputs=["a", "b", "c"], outputs=["p", "q"])
    table = (
        TABLE[["c", "ds", "b", "unique_id", "a"]].assign(other=1.5).sample(frac=1, random_state=0)
    )
    result = tsbatch.run(table, model=model)
    assert list(result) == ["unique_id", "ds", "p", "q"]
    np.testing.assert_array_equal(result[["unique_id", "ds"]], table[["unique_id", "ds"]])
    assert_close(result[["p", "q"]], expected.reshape(-1, 2)[table.index])


def test_last_gives_a_row_for_each_series():
    model, expected = imported()
    with tsbatch.Engine(model) as engine:
        result = tsbatch.run(TABLE, last=True, engine=engine).set_index("unique_id")
    assert list(result["ds"]) == [20, 20]
    assert_close(result.loc[[7, 3], ["output_1", "output_2"]], expected[:, -1])


def test_columns_that_are_absent_or_too_many():
    table = TABLE.rename(columns={"b": "z"}).assign(extra=0.5)
    named, expected = imported(inputs=["a", "b", "c"])
    with pytest.raises(InputError, match="no column 'b'"):
        tsbatch.run(table, named)
    with pytest.raises(InputError, match="takes 3 columns, and was given 4"):
        tsbatch.run(table, imported()[0])
    result = tsbatch.run(table, named, target_col=["a", "z", "c"])
    assert_close(result.iloc[:, 2:], expected.reshape(-1, 2))


def test_a_model_of_one_input_runs_on_each_column_of_a_wide_table():
    model, expected = imported(1)
    wide = pd.DataFrame({"ds": range(9), "north": X[0, :, 0], "south": X[1, :, 0]})
    result = tsbatch.run(wide, model, last=True)
    assert list(result["unique_id"]) == ["north", "south"]
    assert_close(result.iloc[:, 2:], expected[:, -1])


def test_a_missing_value_is_a_warning_or_with_strict_an_error():
    model, table = imported()[0], TABLE.assign(b=TABLE["b"].mask(TABLE["ds"] == 4))
    with pytest.warns(InputWarning, match="2 of the model's input values are missing"):
        assert tsbatch.run(table, model).notna().all(axis=None)
    with pytest.raises(InputError, match="missing"):
        tsbatch.run(table, model, strict=True)


def test_the_native_model_has_no_outputs_to_give():
    with pytest.raises(InputError, match="use forecast or score"):
        tsbatch.run(TABLE)


@pytest.mark.parametrize("kind", ["windowed", "covariate", "swapped", "windowed horizon"])
def test_forecast_score_and_backtest_take_an_imported_model(kind):
    case = Case(kind)
    [rows] = case.series(40)
    table = pd.DataFrame(rows, columns=["x", "y"][-case.width :]).assign(
        unique_id="a", ds=range(40)
    )
    future = table[36:].drop(columns="y") if kind == "covariate" else None
    expected = case.loop(rows[:36], rows[36:])
    with tsbatch.Engine(case.model, device="cpu") as engine:
        assert_close(
            tsbatch.forecast(table[:36], 4, future=future, engine=engine).forecast, expected
        )
        assert_close(tsbatch.backtest(table, 4, n_windows=1, engine=engine).forecast, expected)
        assert_close(tsbatch.score(table, engine=engine).expected[36], expected[0])


DAYS = pd.date_range("2025-01-01", periods=18)
HOURS = pd.date_range("2025-01-01", periods=18, freq="4h")
TWICE = np.tile(DAYS[:9], 2)
HALVES = np.repeat([7, 3], 9)


def with_input(name, **columns):
    table = pd.DataFrame({"a": TABLE.a, **columns})
    return table, Model.from_torch(gru(2), nn.Linear(6, 1), inputs=["a", name], outputs="a")


@pytest.mark.parametrize(
    "columns",
    [
        {"store": HALVES, "ds": TWICE},
        {"store": [7, 3] * 9, "ds": DAYS[:9].repeat(2)},
        {"store": HALVES},
    ],
)
def test_an_input_that_tells_series_apart_gets_a_warning(columns):
    table, model = with_input("store", **columns)
    for function in tsbatch.run, tsbatch.score:
        with pytest.warns(InputWarning, match="id_col"):
            function(table, model=model)
    result = tsbatch.run(table, model=model, last=True, id_col="store", strict=True)
    alone = tsbatch.run(table[table.store == 3], model=model, last=True, strict=True)
    assert (result.store.tolist(), result.a[1]) == ([7, 3], alone.a[0])


@pytest.mark.parametrize(
    ("name", "columns", "time"),
    [
        ("hr", {"date": HOURS.date, "hr": HOURS.hour}, ["date", "hr"]),
        ("cycle", {"unique_id": [7, 3] * 9, "cycle": np.c_[50:59, 1:10].ravel()}, "cycle"),
    ],
)
def test_an_input_that_would_order_the_rows_otherwise_gets_a_warning(name, columns, time):
    table, model = with_input(name, **columns)
    expected = tsbatch.run(table, model=model, strict=True)
    with pytest.warns(InputWarning, match=f"'{name}' was read only as the model's input"):
        tsbatch.run(table[::-1], model=model)
    result = tsbatch.run(table[::-1], model=model, time_col=time, strict=True)
    np.testing.assert_array_equal(result.a[::-1], expected.a)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("weather_id", {"date": HOURS.date, "hr": HOURS.hour, "weather_id": [1, 2, 3] * 6}),
        ("item_id", {"ds": DAYS[:6].repeat(3), "item_id": np.arange(18) % 11}),
        ("promo_id", {"ds": [DAYS[0], *DAYS[:-1]], "promo_id": [1, 2, 3] * 6}),
        ("hour", {"hour": [6, 18] * 9}),
        ("state", {"state": HALVES}),
    ],
)
def test_an_input_that_is_only_named_like_an_id_or_a_time_is_just_an_input(name, columns):
    table, model = with_input(name, **columns)
    assert len(tsbatch.run(table, model=model, last=True, strict=True)) == 1


def test_a_column_that_begins_late_counts_as_short():
    model = Model.from_torch(gru(1), nn.Linear(6, 1), window=7)
    wide = TABLE[["a", "b"]].assign(b=TABLE.b[13:])
    for function, options in (tsbatch.forecast, {}), (tsbatch.backtest, {"n_windows": 1}):
        with pytest.warns(InputWarning) as caught:
            function(wide, 1, model=model, **options)
        assert any("In 1 of 2 cases a series is shorter" in str(w.message) for w in caught)
