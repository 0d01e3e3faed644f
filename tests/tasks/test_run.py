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


def test_an_input_that_tells_series_apart_is_their_id_too():
    table = TABLE.rename(columns={"unique_id": "store"})
    model = Model.from_torch(gru(2), nn.Linear(6, 1), inputs=["a", "store"], outputs="a")
    future = pd.DataFrame({"store": [7, 3], "ds": 9})
    for function, rows, options in [
        (tsbatch.run, table, {"last": True}),
        (tsbatch.score, table[table.ds < 9], {}),
        (tsbatch.forecast, table[table.ds < 9], {"horizon": 1, "future": future}),
    ]:
        result = function(rows, model=model, strict=True, **options)
        assert result.store.unique().tolist() == [7, 3]
        assert result.equals(function(rows, model=model, id_col="store", **options))
    with pytest.warns(InputWarning, match="'store' was read only as the model's input"):
        tsbatch.run(table.drop(columns="ds"), model=model)


def test_an_input_that_is_a_part_of_the_time_orders_the_rows_too():
    times = pd.date_range("2025-01-01", periods=18, freq="4h")
    table = TABLE[["a"]].assign(date=times.date, hr=times.hour)
    model = Model.from_torch(gru(2), inputs=["a", "hr"])
    expected = tsbatch.run(table, model=model, last=True, time_col=["date", "hr"])
    assert tsbatch.run(table[::-1], model=model, last=True, strict=True).equals(expected)


def test_an_input_that_is_the_time_must_be_in_order():
    table = TABLE[["unique_id", "a"]].assign(cycle=TABLE.ds)
    model = Model.from_torch(gru(2), inputs=["a", "cycle"])
    expected = tsbatch.run(table, model=model, last=True, strict=True)
    with pytest.warns(InputWarning, match="If it is also the time, set time_col"):
        tsbatch.run(table[::-1], model=model)
    result = tsbatch.run(table[::-1], model=model, last=True, time_col="cycle", strict=True)
    assert_close(result.iloc[::-1, 2:], expected.iloc[:, 2:])


def test_a_column_that_begins_late_counts_as_short():
    model = Model.from_torch(gru(1), nn.Linear(6, 1), window=7)
    wide = TABLE[["a", "b"]].assign(b=TABLE.b[13:])
    for function, options in (tsbatch.forecast, {}), (tsbatch.backtest, {"n_windows": 1}):
        with pytest.warns(InputWarning) as caught:
            function(wide, 1, model=model, **options)
        assert any("In 1 of 2 cases a series is shorter" in str(w.message) for w in caught)
