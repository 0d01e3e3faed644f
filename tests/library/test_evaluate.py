import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tsbatch
from tsbatch import InputError

METRICS = ["MASE", "sMAPE", "quantile loss", "coverage 80", "coverage 95"]


@pytest.fixture(scope="module")
def sales():
    days, rng = pd.date_range("2025-02-01", periods=70), np.random.default_rng(0)
    values = 50 + 10 * (days.day_of_week.to_numpy() == 5) + rng.normal(size=(3, 70))
    stores = np.repeat([7, 3, 5], 70)
    return pd.DataFrame({"store": stores, "day": np.tile(days, 3), "sales": values.ravel()})


@pytest.fixture(scope="module")
def tested(sales):
    return tsbatch.backtest(sales, 5, n_windows=3, step_size=2)


def by_hand(rows, sales):
    """Each window's MASE, for the model and for the value of a week before."""
    found = []
    for (store, cutoff), window in rows.groupby(["store", "cutoff"]):
        own = sales[sales.store == store].set_index("day").sales
        naive = own[window.day - pd.Timedelta(days=7)].to_numpy()
        errors = [(window.sales - guess).abs().mean() for guess in (window.forecast, naive)]
        found.append([store, cutoff, *errors / own[:cutoff].diff(7).abs().mean()])
    return pd.DataFrame(found, columns=["store", "cutoff", "model", "naive"])


def test_the_model_and_seasonal_naive_get_a_row_each(sales, tested):
    table = tsbatch.evaluate(tested, sales)
    assert list(table) == ["model", *METRICS]
    assert table.model.tolist() == ["model", "seasonal naive"]
    np.testing.assert_allclose(table.MASE, by_hand(tested, sales)[["model", "naive"]].mean())
    inside = tested.sales.between(tested["forecast-lo-80"], tested["forecast-hi-80"])
    assert table["coverage 80"][0] == pytest.approx(100 * inside.mean())


@pytest.mark.parametrize(
    ("by", "keys"),
    [("unique_id", ["store"]), ("cutoff", ["cutoff"]), (["store", "cutoff"], ["store", "cutoff"])],
)
def test_by_gives_those_rows_for_each_group(sales, tested, by, keys):
    table = tsbatch.evaluate(tested, sales, by=by)
    assert table[keys].dtypes.equals(tested[keys].dtypes)
    ours = table.pivot(index=keys, columns="model", values="MASE")
    np.testing.assert_allclose(
        ours, by_hand(tested, sales).groupby(keys)[["model", "naive"]].mean()
    )


def test_some_rows_in_any_order_are_judged_on_just_those_steps(sales, tested):
    some = tested[tested.day - tested.cutoff == pd.Timedelta(days=5)].sample(7, random_state=0)
    expected = by_hand(some, sales)[["model", "naive"]].mean()
    np.testing.assert_allclose(tsbatch.evaluate(some, sales).MASE, expected)


def test_totals_are_judged_as_totals(sales):
    totals = tsbatch.backtest(sales, 7, n_windows=1, total=True)
    weeks = sales.sales.to_numpy().reshape(3, 10, 7)
    scales = 7 * abs(np.diff(weeks[:, :-1], axis=1)).mean((1, 2))
    errors = [abs(totals.sales - guess) for guess in (totals.forecast, weeks[:, -2].sum(1))]
    np.testing.assert_allclose(tsbatch.evaluate(totals, sales).MASE, (errors / scales).mean(1))


def test_totals_that_equal_their_last_step():
    sold = pd.Series(np.r_[np.tile([0, 3, 0, 0, 5.0], 10), np.zeros(8)])
    totals = tsbatch.backtest(sold, 4, n_windows=1, total=True, season=1)
    scale = sold[:-4].diff().abs().mean()
    assert totals.forecast[0] > 0
    with pytest.warns(tsbatch.InputWarning, match="taken as totals"):
        guessed = tsbatch.evaluate(totals, sold, season=1)
    assert guessed.MASE[0] == pytest.approx(totals.forecast[0] / (4 * scale))
    assert guessed.equals(tsbatch.evaluate(totals, sold, total=True, season=1, strict=True))
    step = tsbatch.evaluate(totals, sold, total=False, season=1, strict=True)
    assert step.MASE[0] == pytest.approx(totals.forecast[0] / scale)


def test_a_forgotten_option_that_changes_only_the_history_warns(sales):
    marked = sales.assign(sales=sales.sales.mask(sales.index % 70 == 9, -9999))
    result = tsbatch.backtest(marked, 5, 1, na_values=-9999)
    with pytest.warns(tsbatch.InputWarning, match="na_values") as caught:
        tsbatch.evaluate(result, marked)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("unit", [1e-300, 1e-200, 1e200, 1e305])
def test_figures_do_not_depend_on_the_unit(sales, tested, unit):
    scaled = tested.assign(**tested.iloc[:, 3:] * unit)
    table = tsbatch.evaluate(scaled, sales.assign(sales=sales.sales * unit))
    table["quantile loss"] /= unit
    pd.testing.assert_frame_equal(table, tsbatch.evaluate(tested, sales))


def in_zone(sales):
    return sales.assign(day=sales.day.dt.tz_localize("America/New_York"))


FORMS = {
    "polars": lambda sales: pl.from_pandas(sales).cast({"day": pl.Date}),
    "arrow": pa.Table.from_pandas,
    "dask": lambda sales: dd.from_pandas(sales, npartitions=2),
    "wide": lambda sales: sales.pivot(index="day", columns="store", values="sales"),
    "two ids": lambda sales: sales.assign(region="north"),
    "periods": lambda sales: sales.assign(day=sales.day.dt.to_period("D")),
    "digits": lambda sales: sales.assign(day=sales.day.dt.strftime("%Y%m%d").astype(int)),
    "a zone": in_zone,
    "changing offsets": lambda sales: in_zone(sales).astype({"day": str}),
    "a value named mean": lambda sales: sales.rename(columns={"sales": "mean"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_figures(sales, tested, form):
    df = FORMS[form](sales)
    table = tsbatch.evaluate(tsbatch.backtest(df, 5, n_windows=3, step_size=2, mean=True), df)
    assert type(table) is (pd.DataFrame if form == "dask" else type(df))
    np.testing.assert_allclose(table["MASE"], tsbatch.evaluate(tested, sales).MASE, rtol=1e-4)


def test_a_result_that_went_through_csv(sales, tested):
    read = pd.read_csv(io.StringIO(tested.to_csv(index=False)))
    pd.testing.assert_frame_equal(tsbatch.evaluate(read, sales), tsbatch.evaluate(tested, sales))


def test_a_result_with_its_columns_in_another_order(sales, tested):
    moved = tested[["day", "cutoff", "sales", "store", *tested.columns[4:]]]
    pd.testing.assert_frame_equal(tsbatch.evaluate(moved, sales), tsbatch.evaluate(tested, sales))


def test_the_id_and_value_columns_need_not_be_named_again(sales, tested):
    df = sales.rename(columns={"store": "model", "sales": "sold"}).assign(stock=np.arange(210.0))
    result = tsbatch.backtest(df, 5, 3, 2, id_col="model", target_col="sold")
    table = tsbatch.evaluate(result, df, by="model")
    assert list(table) == ["model", "forecaster", *METRICS]
    np.testing.assert_allclose(table.MASE, tsbatch.evaluate(tested, sales, by="store").MASE)


def test_options_that_change_the_series_must_be_given_again(sales):
    weekly = {"freq": "W", "duplicates": "sum"}
    with pytest.warns(tsbatch.InputWarning):
        result = tsbatch.backtest(sales, 2, n_windows=1, **weekly)
    with pytest.warns(tsbatch.InputWarning):
        assert tsbatch.evaluate(result, sales, **weekly).MASE.notna().all()
    with pytest.raises(InputError, match="with the same options"):
        tsbatch.evaluate(result, sales)


def test_a_backtest_without_windows_has_empty_figures(sales, tested):
    assert tsbatch.evaluate(tested[:0], sales)[METRICS].isna().all(axis=None)
    assert len(tsbatch.evaluate(tested[:0], sales, by="store")) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda result, df: (df, result), "a backtest's result first"),
        (lambda result, df: (result.drop(columns="cutoff"), df), "a backtest's result first"),
        (lambda result, df: (result.drop(columns="sales"), df), "no column 'sales'"),
        (lambda result, df: (result.assign(forecast="a"), df), "must hold numbers"),
        (lambda result, df: (result, df[df.store != 3]), "no series '3'"),
        (lambda result, df: (result, df[df.day < "2025-04-05"]), "not steps of series '7'"),
        (lambda result, df: (result, df.assign(sales=df.sales * 2)), "other values"),
        (lambda result, df: (result, in_zone(df)), "another kind"),
        (lambda result, df: (pd.concat([result, result]), df), "one backtest at a time"),
        (lambda result, df: (result, df, "day"), "by must be among 'store', 'cutoff'"),
    ],
)
def test_a_result_and_a_table_that_do_not_fit(sales, tested, arguments, message):
    with pytest.raises(InputError, match=message):
        tsbatch.evaluate(*arguments(tested, sales))


def test_an_empty_interval_is_no_miss_and_is_left_out_for_both(sales, tested):
    bounds, has_none = tested.columns[5:], tested.store == 3
    blank = tested.copy()
    blank.loc[has_none, bounds] = np.nan
    found, others = (tsbatch.evaluate(rows, sales) for rows in (blank, tested[~has_none]))
    np.testing.assert_allclose(found[METRICS[2:]], others[METRICS[2:]])
    np.testing.assert_allclose(found.MASE, tsbatch.evaluate(tested, sales).MASE)
    assert tsbatch.evaluate(blank[has_none], sales)[METRICS[2:]].isna().all(axis=None)

    is_late = tested.day - tested.cutoff > pd.Timedelta(days=3)
    blank.loc[is_late, bounds] = np.nan
    found, early = (tsbatch.evaluate(rows, sales) for rows in (blank, blank[~is_late]))
    np.testing.assert_allclose(found[METRICS[2:]], early[METRICS[2:]])
