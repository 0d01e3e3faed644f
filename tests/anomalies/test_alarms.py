import numpy as np
import pandas as pd
import pytest

import tsbatch
from tests.tasks.native import HOURLY, NONE, score, wave
from tsbatch.anomalies.scale import DEFAULT_THRESHOLD, REASONS, WARM_UP

STEPS = 1500
DAILY = wave(STEPS, 24)

CLEAN = {
    "gaussian": lambda rng, size: rng.normal(50, 1, size),
    "seasonal": lambda rng, size: rng.normal(50 + 8 * DAILY + 3 * wave(STEPS, 168), 1, size),
    "counts": lambda rng, size: rng.poisson(10 + 9 * DAILY, size),
    "rare events": lambda rng, size: rng.poisson(0.05, size),
    "quantised": lambda rng, size: 0.1 + 0.5 * np.round(rng.normal(20 + 3 * DAILY, 0.3, size)),
    "nearly constant": lambda rng, size: np.round(rng.normal(20, 0.3, size)),
    "random walk": lambda rng, size: rng.normal(size=size).cumsum(axis=1),
}


@pytest.mark.parametrize("kind", CLEAN)
def test_clean_series_raise_under_one_alarm_in_5000_points(kind):
    series = CLEAN[kind](np.random.default_rng(0), (60, STEPS))
    assert score(series, HOURLY).anomaly.sum() < 60 * (STEPS - WARM_UP) / 5000


@pytest.mark.parametrize("freedom", [3, 5])
def test_heavy_tails_raise_under_one_alarm_in_5000_points(freedom):
    series = np.random.default_rng(0).standard_t(freedom, (40, 5000))
    assert score(series, HOURLY).anomaly.sum() < series.size / 5000


@pytest.mark.parametrize(("freq", "steps"), [("h", 24), ("15min", 96)])
@pytest.mark.parametrize("start", ["2026-03-02", "2026-03-05"])
def test_first_weekends_raise_under_one_alarm_in_5000_points(freq, steps, start):
    rng, times = np.random.default_rng(0), pd.date_range(start, periods=21 * steps, freq=freq)
    usual = (100 + 30 * wave(len(times), steps)) * np.where(times.day_of_week < 5, 1, 0.65)
    frame = pd.DataFrame(rng.normal(usual[:, None], 2, (len(times), 40)), times)
    assert tsbatch.score(frame).anomaly.sum() < frame.size / 5000


def healthy(count=20):
    return np.random.default_rng(1).normal(50 + 8 * DAILY[:900], 1, (count, 900))


def spike(series, at):
    series[:, at] += 9


def dip(series, at):
    series[:, at] -= 9


def shift(series, at):
    series[:, at:] += 6


def huge_shift(series, at):
    series[:, at:] -= 1e6


def lost_pattern(series, at):
    series[:, at:] -= 8 * DAILY[at:900]


def inverted_pattern(series, at):
    series[:, at : at + 48] -= 16 * DAILY[at : at + 48]


def stuck(series, at):
    series[:, at : at + 200] = series[:, at, None]


@pytest.mark.parametrize(
    "incident", [spike, dip, shift, huge_shift, lost_pattern, inverted_pattern, stuck]
)
def test_an_incident_raises_one_alarm_or_a_few_soon(incident):
    series = healthy()
    incident(series, 600)
    alarms = score(series, HOURLY).anomaly.reshape(series.shape)
    assert alarms[:, 600:615].any(axis=1).mean() >= 0.9
    assert alarms[:, 600:].sum(axis=1).max() <= 3


def test_reasons_name_the_incident():
    series = np.random.default_rng(2).normal(size=(2, 900))
    series[0, 600], series[1, 600:] = 1e3, series[1, 600]
    scores = score(series)
    first = scores.anomaly.reshape(2, 900)[:, 600:].argmax(axis=1)
    spiked, frozen = (REASONS[reason] for reason in scores.reason[np.add(first, [600, 1500])])
    assert spiked == "spike"
    assert frozen == "stuck"


def test_a_glitch_does_not_hide_a_later_spike():
    series = healthy()
    series[:, 500] = 1e12
    series[:, 650] += 10
    scores = score(series, HOURLY)
    assert scores.anomaly.reshape(series.shape)[:, [500, 650]].mean(axis=0).min() >= 0.9
    width = (scores.expected.upper - scores.expected.lower).reshape(series.shape)
    assert width[:, 550:600].mean() < 1.5 * width[:, 450:500].mean()


def test_a_spike_that_comes_every_day_is_learnt():
    series = healthy()
    series[:, 5::24] += 200
    assert score(series, HOURLY).anomaly.reshape(series.shape)[:, 200:].sum() <= 5


def test_a_constant_is_never_stuck_but_its_first_change_is_news():
    scores = score([np.r_[np.full(500, 7.5), 9, np.full(100, 7.5)]])
    assert np.flatnonzero(scores.anomaly).tolist() == [500]


def test_no_alarm_in_warm_up_or_on_a_missing_value():
    values = healthy(1)[0]
    values[WARM_UP - 5], values[300:320] = 1e9, np.nan
    scores = score([values], HOURLY, threshold=1e-9)
    assert not scores.anomaly[:WARM_UP].any()
    assert not scores.anomaly[300:320].any()
    assert scores.anomaly[320:].mean() > 0.9
    assert (np.isnan(scores.anomaly_score) == np.isnan(values)).all()


def test_the_threshold_changes_alarms_but_not_scores():
    usual, keen = (score(healthy(), HOURLY, threshold) for threshold in (None, 2.5))
    np.testing.assert_array_equal(usual.anomaly_score, keen.anomaly_score)
    assert (usual.anomaly == (usual.anomaly_score >= DEFAULT_THRESHOLD)).all()
    assert (keen.anomaly == (usual.anomaly_score >= 2.5)).all()
    assert keen.anomaly.sum() > usual.anomaly.sum()


def test_scores_do_not_depend_on_the_units():
    values = healthy(1)[0]
    values[700] += 12
    plain, scaled = (score([scale * values], NONE).anomaly_score for scale in (1, 2.0**-70))
    np.testing.assert_allclose(plain, scaled, atol=1e-3)
