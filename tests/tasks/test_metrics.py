from functools import partial

import numpy as np
import pandas as pd
import pytest
from utilsforecast import losses
from utilsforecast.evaluation import evaluate
from utilsforecast.plotting import plot_series

import tsbatch
from tests.tasks.native import panel, wave
from tsbatch.series.prediction import Prediction
from tsbatch.tasks.evaluate import Windows, average


def test_utilsforecast_evaluates_and_plots_a_backtest_and_agrees():
    values = 20 + 5 * wave(200, 24) + np.random.default_rng(0).normal(size=(3, 200))
    times = pd.date_range("2025-01-01", periods=200, freq="h")
    frame = pd.concat(
        pd.DataFrame({"unique_id": name, "ds": times, "y": y})
        for name, y in zip("abc", values, strict=True)
    )
    result = tsbatch.backtest(frame, horizon=10, n_windows=2, level=80)
    bounds = (result[[f"forecast-{side}-80"]].to_numpy().T for side in ("lo", "hi"))
    windows = Windows.of(panel(values, (24, 168)), np.arange(6) // 2, np.tile([180, 190], 3), 10)
    ours = windows.accuracy(Prediction(result["forecast"].to_numpy(), *bounds), [80])

    for window, (cutoff, rows) in enumerate(result.groupby("cutoff")):
        rows, own = rows.drop(columns="cutoff"), slice(window, None, 2)
        metrics = [partial(losses.mase, seasonality=24), losses.smape, losses.coverage]
        table = evaluate(rows, metrics, ["forecast"], frame[frame["ds"] <= cutoff], [80])
        theirs = table.pivot(index="unique_id", columns="metric", values="forecast")
        np.testing.assert_allclose(ours["MASE"][own], theirs["mase"])
        np.testing.assert_allclose(ours["sMAPE"][own], 200 * theirs["smape"])
        np.testing.assert_allclose(ours["coverage 80"][own], 100 * theirs["coverage_level80"])
        columns = {"forecast": ["forecast-lo-80", "forecast", "forecast-hi-80"]}
        pinball = losses.mqloss(rows, columns, np.array([0.1, 0.5, 0.9]))
        np.testing.assert_allclose(ours["quantile loss"][own], pinball["forecast"])

    figure = plot_series(
        frame, result.drop(columns=["cutoff", "y"]), models=["forecast"], level=[80]
    )
    assert sum(len(axes.collections) for axes in figure.axes) == 3  # an interval for each series


def test_seasonal_naive_looks_past_gaps_and_copes_with_a_short_history():
    values = [1, 2, 3, 4, np.nan, 7, 0, 0, 0, 0]
    windows = Windows.of(panel([values], (3, 0)), np.array([0, 0]), np.array([2, 6]), 4)
    naive = windows.seasonal_naive([80])
    assert naive.median.tolist() == [2, 2, 2, 2, 4, 2, 7, 4]
    assert windows.scales().tolist() == [1, 3.5]
    reach = 1.2815516 * np.sqrt(12.5 * np.array([1, 1, 1, 2]))
    assert (naive.upper[0] - naive.median)[4:] == pytest.approx(reach)


def test_windows_that_cannot_be_judged_are_left_out():
    series = [[5, 5, 5, 6, 6], [1, 2, 3, np.nan, np.nan], [1, 2, 3, np.nan, 7]]
    windows = Windows.of(panel(series), np.arange(3), np.full(3, 3), 2)
    mase = windows.accuracy(windows.seasonal_naive([]), [])["MASE"]
    np.testing.assert_array_equal(mase, [np.nan, np.nan, 4])
    assert average(mase) == 4
    assert np.isnan(average(mase[:2]))
