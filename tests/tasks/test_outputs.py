"""Quantiles, totals, sample paths and bounds."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import tsbatch
from tests.streams.examples import MODELS
from tests.tasks.shops import past_and_future, shops
from tsbatch import InputError, InputWarning


def frame_of(values):
    count, days = values.shape
    times = np.tile(pd.date_range("2024-01-01", periods=days), count)
    return pd.DataFrame(
        {"unique_id": np.arange(count).repeat(days), "ds": times, "y": values.ravel()}
    )


def persistent(keep, shape=(2000, 214)):
    values = np.random.default_rng(0).normal(size=shape)
    for step in range(1, shape[1]):
        values[:, step] += keep * values[:, step - 1]
    return frame_of(500 + values)


@pytest.mark.parametrize(
    "model", [tsbatch.Model.load, lambda: tsbatch.Model.bundled(1), MODELS["imported"]]
)
def test_quantiles_are_the_ends_of_intervals(model):
    sales, options = shops(2, 60), {"model": model()}
    result = tsbatch.forecast(sales, 3, 80, quantiles=[0.975, 0.5, 0.1], **options)
    assert list(result)[3:] == [
        f"forecast-{n}" for n in ("lo-80", "hi-80", "q-10", "q-50", "q-97.5")
    ]
    plain = tsbatch.forecast(sales, 3, [80, 95], **options)
    expected = plain[["forecast-lo-80", "forecast", "forecast-hi-95"]]
    np.testing.assert_array_equal(result.iloc[:, 5:], expected)


TOO_WIDE = pytest.mark.xfail(strict=True, reason="the model allows for shifts that never come")


@pytest.mark.parametrize("keep", [0, pytest.param(0.8, marks=TOO_WIDE), 1])
def test_a_total_is_as_uncertain_as_its_steps_go_together(keep):
    result = tsbatch.backtest(persistent(keep), 14, 1, level=80, quantiles=0.95, total=True)
    assert len(result) == 2000
    assert 0.91 < (result.y <= result["forecast-q-95"]).mean() < 0.985
    assert 0.72 < result.y.between(result["forecast-lo-80"], result["forecast-hi-80"]).mean() < 0.9


@pytest.mark.parametrize("rate", [0.2, 4])
def test_totals_of_counts_are_whole_and_their_means_add_up(rate):
    counts = frame_of(np.random.default_rng(0).poisson(rate, (300, 214)))
    past, future = past_and_future(counts, 14)
    total = tsbatch.forecast(past, 14, mean=True, quantiles=[0.95], total=True)
    assert (total.ds == future.ds.max()).all()
    assert (total["forecast-q-95"] % 1 == 0).all()
    assert 0.93 < (future.groupby("unique_id").y.sum() <= total["forecast-q-95"]).mean() < 0.995
    means = tsbatch.forecast(past, 14, mean=True).groupby("unique_id")["mean"].sum()
    np.testing.assert_allclose(total["mean"], means)


@pytest.mark.parametrize("keep", [0, 0.8, 1])
def test_paths_change_from_step_to_step_as_their_series_does(keep):
    rows = persistent(keep, (30, 300))
    paths = tsbatch.forecast(rows, 30, samples=50).forecast.to_numpy().reshape(-1, 30)
    usual = rows.groupby("unique_id").y.diff().abs().mean()
    np.testing.assert_allclose(np.abs(np.diff(paths)).mean(0), usual, rtol=0.4)


def test_samples_agree_with_the_quantiles_and_the_total():
    rows = persistent(0.8, (1, 200))
    paths = tsbatch.forecast(rows, 40, samples=4000)
    assert list(paths) == ["unique_id", "ds", "sample", "forecast"]
    assert paths["sample"].tolist() == np.arange(4000).repeat(40).tolist()
    steps, total = (tsbatch.forecast(rows, 40, 80, total=each) for each in (False, True))
    under = paths.forecast.to_numpy().reshape(4000, 40) < steps["forecast-hi-80"].to_numpy()
    np.testing.assert_allclose(under.mean(0), 0.9, atol=0.02)
    sums = paths.groupby("sample").forecast.sum()
    assert (sums < total["forecast-hi-80"][0]).mean() == pytest.approx(0.9, abs=0.025)
    np.testing.assert_allclose(tsbatch.forecast(rows, 40, samples=4000, total=True).forecast, sums)


def test_samples_depend_on_the_seed_and_the_id_alone():
    one = shops(1, 60)
    twins = pd.concat([one.assign(unique_id="twin"), one])
    alone, both = (tsbatch.forecast(each, 5, samples=3, seed=7) for each in (one, twins))
    assert_frame_equal(both[15:].reset_index(drop=True), alone, check_exact=True)
    for other in both[:15], tsbatch.forecast(one, 5, samples=3, seed=8):
        assert not np.isin(other.forecast, alone.forecast).any()


@pytest.mark.parametrize("bounds", [(None, 100), (97, 100), "97,100", np.array([0.0, 100])])
def test_nothing_passes_the_bounds(bounds):
    rows = frame_of(np.minimum(np.linspace(97, 100, 80)[None], 99.9) - 0.01 * (np.arange(80) % 2))
    assert tsbatch.forecast(rows, 30).forecast.max() > 100
    for result in (
        tsbatch.forecast(rows, 30, mean=True, quantiles=0.999, bounds=bounds),
        tsbatch.forecast(rows, 30, samples=50, bounds=bounds),
        tsbatch.backtest(rows, 9, bounds=bounds, model=tsbatch.Model.bundled(1)),
        tsbatch.score(rows, bounds=bounds),
    ):
        assert result.filter(regex="forecast|mean|expected").max(axis=None) <= 100
    assert tsbatch.forecast(rows, 30, total=True, bounds=bounds)["forecast-hi-95"][0] <= 3000


def test_the_mean_is_that_of_the_bounded_values():
    rows = frame_of(np.random.default_rng(0).normal(0, 1, (1, 300)))
    with pytest.warns(InputWarning, match="values lie outside the bounds"):
        result = tsbatch.forecast(rows, 5, mean=True, bounds=(0, None))
    np.testing.assert_allclose(result["mean"], 1 / np.sqrt(2 * np.pi), atol=0.1)


def test_a_backtest_takes_a_cutoff_and_sums_the_actual_values():
    sales, arguments = shops(2, 100), {"mean": True, "quantiles": 0.9, "total": True}
    result = tsbatch.backtest(sales, 7, 1, cutoff="2023-03-05", **arguments)
    past, future = past_and_future(sales[sales.ds <= "2023-03-05"], 7)
    np.testing.assert_allclose(result.y, future.groupby("unique_id").y.sum())
    expected = tsbatch.forecast(past, 7, **arguments)
    assert_frame_equal(result[expected.columns], expected, check_exact=True)


def test_series_without_a_forecast_have_no_total_and_constants_an_exact_one():
    rows = frame_of(np.array([[np.nan] * 20, [5] * 20]))
    with pytest.warns(InputWarning):
        result = tsbatch.forecast(rows, 4, total=True, mean=True)
    np.testing.assert_array_equal(result[["forecast", "mean"]], [[np.nan] * 2, [20, 20]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quantiles": [95]}, "between 0 and 1"),
        ({"quantiles": "0.5"}, "between 0 and 1"),
        ({"samples": 0}, "samples must be"),
        ({"samples": 10**6}, "at most"),
        ({"samples": 100_000, "horizon": 10_000}, "100,000 samples is more than"),
        ({"samples": 5, "seed": -1}, "seed must be"),
        ({"samples": 5, "mean": True}, "paths alone"),
        ({"bounds": (100, 0)}, "bounds are the lowest"),
        ({"bounds": 100}, "bounds are the lowest"),
        ({"bounds": (0, np.nan)}, "bounds are the lowest"),
        ({"total": True, "model": tsbatch.Model.bundled(1)}, "cannot give a total"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        tsbatch.forecast(shops(1, 30), **{"horizon": 3} | arguments)
