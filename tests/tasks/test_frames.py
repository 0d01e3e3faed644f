from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import tsbatch
from tests.networks import small_model
from tests.streams.examples import MODELS, hourly
from tsbatch import Engine, InputError, InputWarning

DATA = Path(__file__).parents[2] / "data"
BOUNDS = ["forecast-lo-80", "forecast-hi-80", "forecast-lo-95", "forecast-hi-95"]


@pytest.fixture
def servers():
    rows = pd.read_csv(DATA / "generated_servers.csv", parse_dates=["ds"])
    return rows.rename(columns={"unique_id": "metric", "ds": "time", "y": "reading"})


def test_forecast_keeps_the_users_names_and_leaves_the_input_alone(servers):
    before = servers.copy()
    ahead = tsbatch.forecast(servers, horizon=3)
    assert list(ahead) == ["metric", "time", "forecast", *BOUNDS]
    assert ahead.time[:3].tolist() == list(pd.date_range("2026-03-30", periods=3, freq="h"))
    rises = np.diff(ahead[[*BOUNDS[2::-2], "forecast", *BOUNDS[1::2]]])
    is_stuck = ahead.metric == "temperature"  # its sensor has frozen, and most likely stays so
    assert (rises[~is_stuck] > 0).all()
    assert (rises[is_stuck] >= 0).all()
    assert_frame_equal(servers, before)


@pytest.mark.parametrize(
    ("level", "names"),
    [(None, []), ([], []), (80.0, ["80"]), (np.array([99.5, 50, 50]), ["50", "99.5"])],
)
def test_levels_name_the_intervals_and_change_nothing_else(servers, level, names):
    ahead = tsbatch.forecast(servers, 2, level=level, mean=True)
    bounds = [f"forecast-{side}-{name}" for name in names for side in ("lo", "hi")]
    assert list(ahead)[2:] == ["forecast", *bounds, "mean"]
    assert_array_equal(ahead.forecast, tsbatch.forecast(servers, 2).forecast)
    assert_array_equal(tsbatch.score(servers, level).anomaly, tsbatch.score(servers).anomaly)


def test_the_bundled_model_beats_seasonal_naive_on_the_samples():
    shops = pd.read_csv(DATA / "generated_shops.csv.gz").groupby("unique_id").tail(200)
    shops = shops.groupby("unique_id").filter(lambda shop: len(shop) > 60)
    tested = tsbatch.backtest(shops, horizon=7, n_windows=1)
    last_week = shops.groupby("unique_id").y.shift(7).groupby(shops.unique_id).tail(7).to_numpy()
    assert (tested.y - tested.forecast).abs().mean() < 0.9 * (tested.y - last_week).abs().mean()


def test_scores_follow_the_inputs_order_and_find_the_spike(servers):
    shuffled = servers.sample(frac=1, random_state=0)
    scores = tsbatch.score(shuffled)
    expected = ["expected", "expected-lo-99", "expected-hi-99", "anomaly_score", "anomaly"]
    assert list(scores) == [*servers, *expected]
    assert_array_equal(scores[list(servers)], shuffled)
    worst = scores.loc[scores.anomaly_score.idxmax()]
    assert (worst.metric, worst.time, worst.anomaly) == ("requests", servers.time[560], True)


def test_the_summary_agrees_with_the_rows(servers):
    servers.loc[100:109, "reading"] = np.nan
    summary = tsbatch.score(servers, summary=True).set_index("metric")
    rows = tsbatch.score(servers).set_index("time").groupby("metric")
    assert summary.max_score.is_monotonic_decreasing
    assert list(summary) == ["points", "anomalies", "max_score", "max_score_at", "mean_nll"]
    summary = summary.sort_index()
    assert_array_equal(summary.points, rows.reading.count())
    assert_array_equal(summary.anomalies, rows.anomaly.sum())
    assert_array_equal(summary.max_score, rows.anomaly_score.max())
    assert_array_equal(summary.max_score_at, rows.anomaly_score.idxmax())
    assert summary.mean_nll["requests"] > summary.mean_nll["cpu"]  # its noise is ten times larger


def test_a_backtest_equals_forecasts_from_truncated_series(servers):
    tested = tsbatch.backtest(servers, horizon=6, n_windows=3, step_size=4)
    assert list(tested) == ["metric", "time", "cutoff", "reading", "forecast", *BOUNDS]
    assert (tested.cutoff.nunique(), tested.time.max()) == (3, servers.time.max())
    for cutoff, window in tested.groupby("cutoff"):
        alone = tsbatch.forecast(servers[servers.time <= cutoff], 6)
        assert_frame_equal(window[list(alone)].reset_index(drop=True), alone, check_exact=True)


@pytest.mark.parametrize(("horizon", "rows"), [(300, 4 * 2 * 300), (672, 0)])
def test_a_backtest_says_when_series_are_too_short_for_its_windows(servers, horizon, rows):
    with pytest.warns(InputWarning, match=r"Too short for 5 windows.*'requests'.* and 1 more"):
        assert len(tsbatch.backtest(servers, horizon)) == rows


@pytest.mark.parametrize("mode", ["static", "dynamic", "continuous"])
def test_threads_that_share_an_engine_get_the_same_bits(servers, mode):
    metrics = [rows for _, rows in servers.groupby("metric", sort=False)]
    with Engine(mode=mode, slots=3) as engine, ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda rows: tsbatch.forecast(rows, 5, engine=engine), metrics)
        together = pd.concat(parts, ignore_index=True)
    assert_frame_equal(together, tsbatch.forecast(servers, 5), check_exact=True)


def test_the_torch_backend_forecasts_alike(servers):
    with Engine(backend="torch", device="cpu") as engine:
        ahead = tsbatch.forecast(servers.groupby("metric").tail(80), 5, engine=engine)
    assert_allclose(
        ahead[BOUNDS], tsbatch.forecast(servers.groupby("metric").tail(80), 5)[BOUNDS], 1e-4
    )


def test_warnings_point_at_the_callers_line_and_strict_makes_them_errors():
    rows = pd.DataFrame({"ds": [1, 2], "y": [5.0, 6.0]})
    with pytest.warns(InputWarning, match="guess") as caught:
        tsbatch.forecast(rows, 1)
    assert caught[0].filename == __file__
    with pytest.raises(InputError, match="guess"):
        tsbatch.forecast(rows, 1, strict=True)


@pytest.mark.parametrize(
    "bad",
    [
        {"horizon": 0},
        {"horizon": 2.5},
        {"horizon": 10**30},
        {"horizon": True},
        {"level": 0.8},
        {"level": [80, 100]},
        {"level": "80"},
        {"level": float("nan")},
        {"model": "demand.safetensors"},
        {"engine": "numba"},
    ],
)
def test_a_bad_argument_is_named(servers, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        tsbatch.forecast(servers, **{"horizon": 1} | bad)


def test_a_misspelt_option_a_bad_threshold_and_a_foreign_engine_are_refused(servers):
    with pytest.raises(TypeError, match=r"'idcol'.*id_col"):
        tsbatch.score(servers, idcol="metric")
    with pytest.raises(InputError, match="threshold"):
        tsbatch.score(servers, threshold=0)
    with Engine() as engine, pytest.raises(InputError, match="another model"):
        tsbatch.score(servers, model=small_model(), engine=engine)


def test_an_imported_model_forecasts_the_column_that_it_names():
    rows = hourly(30)
    named = MODELS["imported"]()
    named = tsbatch.Model(named._network, replace(named._spec, inputs=("price",)))
    assert_frame_equal(
        tsbatch.forecast(rows, 2, model=named),
        tsbatch.forecast(rows.assign(y=rows.price), 2, model=MODELS["imported"]()),
    )
    with pytest.raises(InputError, match="one target_col"):
        tsbatch.score(rows, model=MODELS["windowed"](), target_col=["y", "price"])
