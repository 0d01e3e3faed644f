"""The guarantees that come from the native model being a fold."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.tasks.native import HOURLY, UNKNOWN, forecast, panel, predictor, run, score, wave
from tsbatch import InputError, Model
from tsbatch.anomalies.detector import Detector
from tsbatch.predictors.native_v2 import predictor as native
from tsbatch.predictors.native_v2.restarts import BLOCK, BURN_IN
from tsbatch.predictors.registry import predictor_for
from tsbatch.series.prediction import Statistics
from tsbatch.tasks.backtest import Cuts, backtest_panel
from tsbatch.tasks.forecast import forecast_panel
from tsbatch.tasks.outputs import Outputs
from tsbatch.tasks.score import score_panel

SEASONS = [(0, 0), (4, 0), (52.18, 0), HOURLY, (7, 365.25), (400, 0), (1440, 10080)]
both_versions = pytest.mark.parametrize("version", [1, 2])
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
    return np.vstack([*parts, *list(vars(scores).values())[1:]])


@both_versions
@quick
@given(st.integers(0, 99), st.sampled_from(SEASONS), st.lists(st.integers(0, 900), max_size=6))
def test_pieces_give_the_bits_of_the_whole(version, seed, seasons, cuts):
    values, model, wanted = messy(seed, 900), predictor(version), Statistics((80,), True)
    state, detector, pieces = model.start(np.array([seasons], float)), Detector(1), []
    for piece in np.split(values, sorted(cuts)):
        steps = panel([piece], seasons)
        residuals = run(model.advance(state, steps, [99]), version)
        pieces.append(columns(detector.score(steps, residuals, None)))
        ahead = run(model.look_ahead(state, np.arange(1), np.empty((1, 30, 0)), wanted), version)
    whole = score([values], seasons, version=version)
    np.testing.assert_array_equal(np.hstack(pieces), columns(whole))
    np.testing.assert_array_equal(ahead.mean, forecast([values], 30, seasons, 80, version)[3, 0])


@both_versions
@quick
@given(st.integers(0, 99), st.sampled_from(SEASONS), st.integers(1, 499))
def test_later_values_change_no_score(version, seed, seasons, time):
    values = messy(seed, 500)
    other = np.r_[values[:time], -1e3 * messy(seed + 1, 500)[time:]]
    before, after = (columns(score([each], seasons, None, version)) for each in (values, other))
    np.testing.assert_array_equal(before[:, :time], after[:, :time])
    np.testing.assert_array_equal(before[:3, time], after[:3, time])


@both_versions
def test_results_depend_on_neither_neighbours_nor_rounds(monkeypatch, version):
    series = [messy(seed, steps) for seed, steps in enumerate([300, 0, 1, 40, 700, 5, 120])]
    seasons = np.array([*SEASONS[:6], UNKNOWN])
    alone = [
        (forecast([one], 70, own, 80, version), score([one], own, None, version))
        for one, own in zip(series, seasons, strict=True)
    ]
    monkeypatch.setattr(f"tsbatch.predictors.native_v{version}.predictor.ROUND_STEPS", 50)
    monkeypatch.setattr(native, "_SUMMARY_STEPS", 70)
    monkeypatch.setattr("tsbatch.predictors.rounds.GROUP_SERIES", 3)
    forecasts = np.hstack([one for one, _ in alone])
    np.testing.assert_array_equal(forecast(series, 70, seasons, 80, version), forecasts)
    scores = np.hstack([columns(one) for _, one in alone])
    np.testing.assert_array_equal(columns(score(series, seasons, None, version)), scores)


@both_versions
@pytest.mark.parametrize("lengths", [[3000, 0, 900, 5, 2500, 1200], [9000], [8000, 1, 1]])
def test_threads_share_the_features_without_changing_a_bit(lengths, version):
    series = [messy(seed, steps) for seed, steps in enumerate(lengths)]
    threaded = predictor_for(Model.bundled(version), threads=3)
    result = run(score_panel(threaded, panel(series, HOURLY), [99], None), version)
    np.testing.assert_array_equal(columns(result), columns(score(series, HOURLY, None, version)))


@both_versions
@pytest.mark.parametrize("seasons", [HOURLY, UNKNOWN])
@pytest.mark.parametrize("group", [2, 4096])
def test_a_backtest_equals_forecasts_of_the_truncated_series(monkeypatch, seasons, group, version):
    monkeypatch.setattr("tsbatch.predictors.rounds.GROUP_SERIES", group)
    series = [messy(seed, 400) for seed in range(4)]
    owners, cuts = np.array([0, 0, 0, 2, 3, 3]), np.array([1, 30, 380, 200, 370, 371])
    windows = panel(series, seasons), Cuts(owners, cuts), 20, Outputs((80,))
    result = run(backtest_panel(predictor(version), *windows), version)
    truncated = [series[owner][:cut] for owner, cut in zip(owners, cuts, strict=True)]
    expected = forecast(truncated, 20, seasons, 80, version)[:3].reshape(3, -1)
    np.testing.assert_array_equal([result.median, *result.lower, *result.upper], expected)


def test_every_place_among_the_blocks_gives_the_same_first_step_as_a_score():
    values, lengths = messy(1, 3 * BLOCK), range(1, 3 * BLOCK)
    medians = forecast([values[:length] for length in lengths], 1, HOURLY)[0, :, 0]
    np.testing.assert_array_equal(medians, score([values], HOURLY).expected.median[1:])


def rounds(task):
    """The jobs that a task asks for, when every output is zero."""
    asked, outputs = [], None
    while True:
        try:
            asked.append(task.send(outputs))
        except StopIteration:
            return asked
        kept = 0 if asked[-1].keep is None else asked[-1].keep.sum()
        outputs = np.zeros((kept, Model.load()._network.outputs), np.float32)


def test_windows_share_a_pass_over_their_series():
    cuts = Cuts(np.zeros(10, int), np.arange(500, 1000, 50))
    task = backtest_panel(predictor(), panel([messy(0, 1000)]), cuts, 24, Outputs())
    steps = sum(jobs.lengths.sum() for jobs in rounds(task))
    assert steps <= (BLOCK + BURN_IN) + 450 * (1 + BURN_IN / BLOCK) + 10 * 24


@pytest.mark.parametrize(("length", "read"), [(100, 100), (150, 54), (100_000, 64)])
def test_a_forecast_is_one_round_that_reads_only_the_last_block(length, read):
    (jobs,) = rounds(forecast_panel(predictor(), panel([messy(0, length)], horizon=12), Outputs()))
    assert (jobs.lengths.tolist(), jobs.keep.tolist()) == ([read + 12], [12])


def test_a_very_long_history_can_be_stopped_before_its_end():
    asked = rounds(forecast_panel(predictor(), panel([np.zeros(600_000)], horizon=1), Outputs()))
    assert [len(jobs.lengths) for jobs in asked] == [0, 0, 1]


def test_rounds_are_bounded_and_one_series_fills_many_slots():
    asked = rounds(score_panel(predictor(), panel([np.zeros(100_000), np.zeros(9)]), [], None))
    assert max(len(jobs.inputs) for jobs in asked) <= native.ROUND_STEPS
    assert len(asked[1].lengths) >= native.ROUND_STEPS // BLOCK


def test_a_series_without_values_gets_nan():
    assert np.isnan(forecast([[np.nan] * 5, []], 3)).all()
    scores = score([[np.nan] * 5])
    assert np.isnan([scores.expected.median, scores.anomaly_score, scores.nll]).all()
    assert not scores.anomaly.any()


def test_a_panel_without_series():
    assert forecast([], 3).size == score([]).anomaly.size == 0


@pytest.mark.parametrize(
    ("version", "seasons", "most"),
    [
        *[(1, HOURLY, 10_000), (1, (384, 384), 28_000), (1, (86_400, 604_800), 28_000)],
        *[(2, HOURLY, 44_000), (2, (384, 384), 80_000), (2, (86_400, 604_800), 80_000)],
    ],
)
def test_the_state_of_a_series_is_bounded(version, seasons, most):
    model = predictor(version)
    arrays = *model.arrays(model.start(np.array([seasons], float))), Detector(1).alarms
    assert sum(array.nbytes for array in arrays) < most


def test_weights_for_other_features_are_refused():
    bundled = Model.load()
    with pytest.raises(InputError, match="train the model again"):
        predictor_for(Model(bundled._network, replace(bundled._spec, features=99)))
