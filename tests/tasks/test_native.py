"""The guarantees that come from the native model being a fold."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tasks.native import HOURLY, UNKNOWN, forecast, panel, predictor, run, score, wave
from tsbatch import InputError, Model
from tsbatch.anomalies.scores import new_alarms, score_residuals
from tsbatch.predictors.native_v1 import predictor as native
from tsbatch.predictors.registry import predictor_for
from tsbatch.tasks.backtest import Cuts, backtest_panel
from tsbatch.tasks.forecast import forecast_panel
from tsbatch.tasks.score import score_panel

SEASONS = [(0, 0), (4, 0), (52.18, 0), HOURLY, (7, 365.25), (400, 0), (1440, 10080)]
quick = settings(max_examples=25, derandomize=True, deadline=None)


def messy(seed, steps):
    """A seasonal series with gaps, glitches and a shift, as counts for every other seed."""
    rng = np.random.default_rng(seed)
    values = 5 + 4 * wave(steps, 24) + rng.normal(size=steps) + 30 * (np.arange(steps) > steps / 2)
    values[rng.random(steps) < 0.01] = 1e6
    values[rng.random(steps) < 0.1] = np.nan
    return values if seed % 2 else values.round().clip(0)


def columns(scores):
    expected = scores.expected
    parts = expected.median, expected.lower, expected.upper
    return np.vstack([*parts, scores.anomaly_score, scores.anomaly, scores.nll, scores.reason])


@quick
@given(st.integers(0, 99), st.sampled_from(SEASONS), st.lists(st.integers(0, 900), max_size=6))
def test_pieces_give_the_bits_of_the_whole(seed, seasons, cuts):
    values, model = messy(seed, 900), predictor()
    state, alarms, pieces = model.start(np.array([seasons], float)), new_alarms(1), []
    for piece in np.split(values, sorted(cuts)):
        steps = panel([piece], seasons)
        residuals = run(model.advance(state, steps, [99]))
        pieces.append(columns(score_residuals(alarms, steps, residuals, None)))
        ahead = run(model.look_ahead(state, np.arange(1), np.empty((1, 30, 0)), [80], True))
    np.testing.assert_array_equal(np.hstack(pieces), columns(score([values], seasons)))
    np.testing.assert_array_equal(ahead.mean, forecast([values], 30, seasons)[3, 0])


@quick
@given(st.integers(0, 99), st.sampled_from(SEASONS), st.integers(1, 499))
def test_later_values_change_no_score(seed, seasons, time):
    values = messy(seed, 500)
    other = np.r_[values[:time], -1e3 * messy(seed + 1, 500)[time:]]
    before, after = (columns(score([each], seasons)) for each in (values, other))
    np.testing.assert_array_equal(before[:, :time], after[:, :time])
    np.testing.assert_array_equal(before[:3, time], after[:3, time])


def test_results_depend_on_neither_neighbours_nor_rounds(monkeypatch):
    series = [messy(seed, steps) for seed, steps in enumerate([300, 0, 1, 40, 700, 5, 120])]
    seasons = np.array([*SEASONS[:6], UNKNOWN])
    alone = [
        (forecast([one], 70, own), score([one], own))
        for one, own in zip(series, seasons, strict=True)
    ]
    monkeypatch.setattr(native, "ROUND_STEPS", 50)
    monkeypatch.setattr("tsbatch.predictors.rounds.GROUP_SERIES", 3)
    forecasts = np.hstack([one for one, _ in alone])
    np.testing.assert_array_equal(forecast(series, 70, seasons), forecasts)
    scores = np.hstack([columns(one) for _, one in alone])
    np.testing.assert_array_equal(columns(score(series, seasons)), scores)


@pytest.mark.parametrize("lengths", [[3000, 0, 900, 5, 2500, 1200], [9000], [8000, 1, 1]])
def test_threads_share_the_features_without_changing_a_bit(lengths):
    series = [messy(seed, steps) for seed, steps in enumerate(lengths)]
    task = score_panel(predictor_for(Model.load(), threads=3), panel(series, HOURLY), [99], None)
    np.testing.assert_array_equal(columns(run(task)), columns(score(series, HOURLY)))


@pytest.mark.parametrize("seasons", [HOURLY, UNKNOWN])
@pytest.mark.parametrize("group", [2, 4096])
def test_a_backtest_equals_forecasts_of_the_truncated_series(monkeypatch, seasons, group):
    monkeypatch.setattr("tsbatch.predictors.rounds.GROUP_SERIES", group)
    series = [messy(seed, 400) for seed in range(4)]
    owners, cuts = np.array([0, 0, 0, 2, 3, 3]), np.array([1, 30, 380, 200, 370, 371])
    result = run(backtest_panel(predictor(), panel(series, seasons), Cuts(owners, cuts), 20, [80]))
    truncated = [series[owner][:cut] for owner, cut in zip(owners, cuts, strict=True)]
    expected = forecast(truncated, 20, seasons)[:3].reshape(3, -1)
    np.testing.assert_array_equal([result.median, *result.lower, *result.upper], expected)


def rounds(task):
    """The jobs that a task asks for, when every output is zero."""
    asked, outputs = [], None
    while True:
        try:
            asked.append(task.send(outputs))
        except StopIteration:
            return asked
        outputs = np.zeros((asked[-1].keep.sum(), Model.load()._network.outputs), np.float32)


def test_k_windows_cost_n_plus_k_times_h_steps():
    cuts = np.arange(500, 1000, 50)
    task = backtest_panel(
        predictor(), panel([messy(0, 1000)]), Cuts(np.zeros(10, int), cuts), 24, []
    )
    assert sum(jobs.lengths.sum() for jobs in rounds(task)) == 950 + 10 * 24


def test_a_short_forecast_is_one_round_that_keeps_only_the_horizon():
    (jobs,) = rounds(forecast_panel(predictor(), panel([messy(0, 150)], horizon=12), [], False))
    assert (jobs.lengths.tolist(), jobs.keep.tolist()) == ([162], [12])


def test_rounds_are_bounded():
    asked = rounds(score_panel(predictor(), panel([np.zeros(100_000), np.zeros(9)]), [], None))
    assert max(len(jobs.inputs) for jobs in asked) <= native.ROUND_STEPS


def test_a_series_without_values_gets_nan():
    assert np.isnan(forecast([[np.nan] * 5, []], 3)).all()
    scores = score([[np.nan] * 5])
    assert np.isnan([scores.expected.median, scores.anomaly_score, scores.nll]).all()
    assert not scores.anomaly.any()


def test_a_panel_without_series():
    assert forecast([], 3).size == score([]).anomaly.size == 0


@pytest.mark.parametrize(
    ("seasons", "most"), [(HOURLY, 10_000), ((384, 384), 28_000), ((86_400, 604_800), 28_000)]
)
def test_the_state_of_a_series_is_small(seasons, most):
    state = predictor().start(np.array([seasons], float))
    arrays = state.features.summaries, state.features.phases, new_alarms(1), state.network
    assert sum(array.nbytes for array in arrays) < most


def test_weights_for_other_features_are_refused():
    bundled = Model.load()
    with pytest.raises(InputError, match="train the model again"):
        predictor_for(Model(bundled._network, replace(bundled._spec, features=99)))
