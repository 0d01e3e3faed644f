"""What the bundled model must get right, on series whose truth is known."""

import numpy as np
import pytest

from tests.tasks.native import HOURLY, NONE, UNKNOWN, forecast, score, wave
from tsbatch.model.bundled import WEIGHTS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def held_out(series, horizon, seasons=NONE):
    """The median's errors, and the share of values in the 80% interval at each lead."""
    series = np.atleast_2d(series)
    median, lower, upper, _ = forecast(series[:, :-horizon], horizon, seasons)
    actual = series[:, -horizon:]
    return median - actual, ((lower <= actual) & (actual <= upper)).mean(0)


def test_the_file_is_small():
    assert max(path.stat().st_size for path in WEIGHTS.values()) < 1_000_000


@pytest.mark.parametrize(
    ("level", "scale"), [(1e9, 1), (-1e9, 1), (1e-19, 1e-20), (1e21, 1e20), (1e-249, 1e-250)]
)
def test_level_and_scale_do_not_matter(rng, level, scale):
    noise = rng.normal(size=(30, 324))
    errors, coverage = held_out(level + scale * (5 * wave(324, 24) + noise), 24, HOURLY)
    assert np.abs(errors).mean() < 0.95 * scale  # the noise alone gives 0.8
    assert 0.72 < coverage.mean() < 0.9


@pytest.mark.parametrize("at", [0, 2, 10, 150, 298, 299])
@pytest.mark.parametrize("glitch", [1e4, -1e12])
def test_a_glitch_moves_neither_the_forecast_nor_its_interval(rng, at, glitch):
    series = 100 + rng.normal(size=(10, 300))
    series[:, at] = glitch
    median, lower, upper, _ = forecast(series, 12, HOURLY)
    assert np.abs(median - 100).mean() < (3 if at == 299 else 0.6)
    assert (upper - lower).mean() < (40 if at == 299 else 4.5)  # 2.6 without it


@pytest.mark.parametrize("shift", [6, -20, 1e6])
@pytest.mark.parametrize("since", [8, 60])
def test_forecasts_stay_at_a_new_level(rng, shift, since):
    series = 100 + 5 * wave(448, 24) + rng.normal(size=(20, 448))
    series[:, 400 - since :] += shift
    errors, _ = held_out(series, 48, HOURLY)
    assert np.abs(errors.mean()) < max(0.3 * min(abs(shift), 20), 2)


@pytest.mark.parametrize("rate", [0.1, 0.5, 3])
def test_counts_get_whole_quantiles_and_means_that_add_up(rng, rate):
    median, lower, upper, mean = forecast(rng.poisson(rate, (200, 200)), 14, (7, 365.25))
    for quantile in (median, lower, upper):
        assert (quantile == np.round(quantile)).all()
    assert lower.min() >= 0
    assert mean.mean() == pytest.approx(rate, rel=0.2)
    assert np.median(median) == np.median(rng.poisson(rate, 10_000))


def test_intermittent_sizes_are_kept_apart_from_zeros(rng):
    series = (rng.random((100, 300)) < 0.25) * rng.normal(100, 5, (100, 300))
    median, _, upper, mean = forecast(series, 10, (7, 365.25))
    assert np.median(median) == 0
    assert upper.mean() == pytest.approx(101, rel=0.2)
    assert mean.mean() == pytest.approx(25, rel=0.25)


def test_intervals_keep_up_with_a_random_walk(rng):
    _, coverage = held_out(rng.normal(size=(200, 1000)).cumsum(1), 500)
    assert 0.7 < coverage[:20].mean() < 0.9
    assert 0.68 < coverage[-100:].mean() < 0.95


TIME = np.arange(254.0)


CURVES = {
    "line": (3.3 + 0.7 * TIME, NONE, 0.02),
    "parabola": (0.01 * TIME**2, NONE, 0.15),
    "wave": (10 + wave(254, 24), HOURLY, 0.01),
    "wave on a line": (10 + wave(254, 12) + 0.05 * TIME, (12, 0), 0.03),
    "growth": (np.exp(0.03 * TIME), NONE, 0.25),
    "monthly growth": (np.exp(0.03 * TIME), (12, 0), 0.25),
}


def stretches(curve):
    """One cutoff is all inside its interval or all outside, so coverage takes many."""
    return np.array([curve[start : start + 224] for start in range(30)])


@pytest.mark.parametrize("name", CURVES)
def test_curves_without_noise_are_continued(name):
    curve, seasons, tolerance = CURVES[name]
    errors, _ = held_out(stretches(curve), 24, seasons)
    changes = np.ptp(stretches(curve)[:, -25:], axis=1)
    assert (np.abs(errors).max(axis=1) < tolerance * changes).all()


@pytest.mark.parametrize("name", CURVES)
def test_curves_without_noise_stay_in_their_intervals(name):
    curve, seasons, _ = CURVES[name]
    assert held_out(stretches(curve), 24, seasons)[1].mean() > 0.7


@pytest.mark.parametrize("seasons", [(1440, 10080), (288, 2016), UNKNOWN])
def test_long_seasons(rng, seasons):
    season = 288 if seasons[0] == 288 else 1440
    steps = 5 * season
    errors, coverage = held_out(
        50 + 10 * wave(steps, season) + rng.normal(size=(4, steps)), season, seasons
    )
    assert np.abs(errors).mean() < 1.3
    assert 0.7 < coverage.mean() < 0.97


def test_two_seasons_at_once(rng):
    weekend = np.arange(1008) // 24 % 7 > 4
    pattern = 50 + 10 * wave(1008, 24) * np.where(weekend, 0.3, 1) - 8 * weekend
    errors, _ = held_out(pattern + rng.normal(size=(10, 1008)), 168, HOURLY)
    assert np.abs(errors).mean() < 1.2


def test_gaps_are_seen_through(rng):
    series = 50 + 10 * wave(624, 24) + rng.normal(size=(20, 624))
    series[:, :600][rng.random((20, 600)) < 0.3] = np.nan
    series[:, 300:430] = series[:, :5] = series[:, 590:600] = np.nan
    errors, coverage = held_out(series, 24, HOURLY)
    assert np.abs(errors).mean() < 1.2
    assert 0.7 < coverage.mean() < 0.95


def test_a_series_far_longer_than_any_in_training(rng):
    truth = 50 + 10 * wave(100_000, 24)
    values = truth + rng.normal(size=len(truth))
    expected = score([values], HOURLY).expected
    assert np.abs(expected.median - truth)[-5000:].mean() < 0.35
    assert 0.98 < ((expected.lower < values) & (values < expected.upper))[0, -5000:].mean() < 0.998


@pytest.mark.parametrize("value", [5, 0, 0.1, -3.7, 1e20, 1e-20])
@pytest.mark.parametrize("length", [1, 4, 500])
def test_a_constant_is_forecast_exactly(value, length):
    median, lower, upper, mean = forecast([np.full(length, value)], 30, HOURLY)
    assert (median == value).all()
    assert (mean == value).all()
    assert (lower <= value).all()
    assert (upper >= value).all()


@pytest.mark.parametrize("values", [[10.5], [10.5, 10.6], [10.5, 10.6, 10.4]])
def test_a_few_points_give_wide_intervals(values):
    median, lower, upper, _ = forecast([values], 3)
    assert (median == values[-1]).all()
    assert (upper - lower).min() > 2


@pytest.mark.parametrize("seasons", [NONE, HOURLY, (2, 0), (52.18, 0)])
def test_forecasts_never_explode(rng, seasons):
    series = [
        np.r_[np.zeros(80), 1000, np.zeros(20)],
        np.r_[np.zeros(80), 1000],
        2.0 ** np.arange(60),
        np.arange(60.0)[::-1],
        rng.standard_cauchy(300),
        rng.standard_cauchy(300).cumsum(),
        np.exp(5 * rng.normal(size=200)),
        np.tile([1e300, -1e300], 20),
        rng.normal(size=5),
    ]
    results = forecast(series, 2000, seasons)
    assert np.isfinite(results).all()
    for values, (median, lower, upper, _) in zip(series, results.swapaxes(0, 1), strict=True):
        assert (lower <= median).all()
        assert (median <= upper).all()
        assert lower.min() >= 0 or values.min() < 0
        # No faster than a straight line as steep as the steepest step.
        reach = np.abs(np.diff(values)).max() * (3 + 2 * np.arange(1, 2001))
        assert (np.abs(median - values[-1]) <= reach).all()
