"""Properties of the bundled model at every length of history, up to three of the longest season."""

import numpy as np
import pytest

from tests.tasks.native import HOURLY, forecast, score

DAILY = 7, 365.25
SEASONS = {(12, 0): 12, (52.18, 0): 13, DAILY: 14, HOURLY: 24}
"""With the horizon to forecast."""
SHAPES = {
    "line": lambda line, short, long: 50.3 + line,
    "wave": lambda line, short, long: 50 + 10 * short,
    "wave on a line": lambda line, short, long: 50 + 10 * short + line,
    "two waves on a line": lambda line, short, long: 50 + 6 * short + 6 * long + 0.2 * line,
    "wave times a line": lambda line, short, long: (50 + 0.2 * line) * (1 + 0.2 * short),
}


def truth_of(shape, seasons, steps):
    time = np.arange(steps)
    waves = (np.sin(2 * np.pi * time / (season or seasons[0]) + 1) for season in seasons)
    return SHAPES[shape](0.5 * time, *waves)


def sweep(shape, seasons, noise, gaps):
    """From the shorter season on: each length's mean error, and its 80% interval's coverage."""
    rng, horizon, longest = np.random.default_rng(0), SEASONS[seasons], int(3 * max(seasons))
    truth = truth_of(shape, seasons, longest + horizon)
    values = truth + noise * rng.normal(size=len(truth))
    shown = np.where(rng.random(len(truth)) < gaps, np.nan, values)
    lengths = np.arange(int(seasons[0]), longest + 1)
    median, lower, upper, _ = forecast([shown[:length] for length in lengths], horizon, seasons)
    ahead = lengths[:, None] + np.arange(horizon)
    inside = (lower <= values[ahead]) & (values[ahead] <= upper)
    return np.abs(median - truth[ahead]).mean(1), inside.mean(1)


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("seasons", SEASONS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_error_and_coverage_do_not_jump(shape, seasons, noise, gaps, request):
    if (shape, seasons, noise, gaps) == ("wave on a line", (12, 0), 1, 0):
        reason = "three years of months are too few for the model to trust a slope in full"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    errors, coverage = sweep(shape, seasons, noise, gaps)
    before = np.lib.stride_tricks.sliding_window_view(errors[:-1], 7).max(1)
    assert (errors[7:] < 2 * before + 0.7 + noise).all()
    assert errors[-len(errors) // 3 :].mean() < (0.5 if "times" in shape else 0.3) + 1.5 * noise
    assert coverage.mean() > 0.7
    late = coverage[len(coverage) // 2 :]
    assert np.convolve(late, np.ones(12) / 12, "valid").min() > 0.45


@pytest.mark.parametrize("seasons", SEASONS, ids=str)
@pytest.mark.parametrize("shape", SHAPES)
def test_no_anniversary_raises_an_alarm(shape, seasons):
    truth = truth_of(shape, seasons, int(4 * max(seasons)))
    noisy = truth + np.random.default_rng(0).normal(0, 0.3, len(truth))
    assert not score([noisy], seasons).anomaly.any()


@pytest.mark.parametrize("seasons", SEASONS, ids=str)
@pytest.mark.parametrize(
    ("sign", "shift", "scale"), [(1, 0, 3.7e-9), (1, 0, 1e-200), (-1, -1e6, 1), (-1, -12.5, 41)]
)
def test_a_shift_or_a_scale_carries_through(seasons, sign, shift, scale):
    """Only a series with negative values has no natural zero, and so can be shifted exactly."""
    truth = truth_of("two waves on a line", seasons, int(3 * max(seasons)))
    values = sign * truth + np.random.default_rng(0).normal(size=len(truth))
    histories = [values[:length] for length in range(8, len(values), 5)]
    expected = forecast(histories, 12, seasons)
    moved = forecast([scale * history + shift for history in histories], 12, seasons)
    np.testing.assert_allclose((moved - shift) / scale, expected, atol=0.01)


@pytest.mark.parametrize("years", [2, 3, 9])
def test_a_yearly_wave_keeps_its_height_a_year_ahead(years):
    wave = 10 * np.sin(2 * np.pi * np.arange(365 * (years + 1)) / 365.25)
    values = 100 + wave + np.random.default_rng(0).normal(size=(10, len(wave)))
    median, lower, upper, _ = forecast(values[:, :-365], 365, DAILY)
    assert ((median - 100) @ wave[-365:]).mean() / (wave[-365:] ** 2).sum() > 0.92
    assert 0.72 < ((lower <= values[:, -365:]) & (values[:, -365:] <= upper)).mean() < 0.9


def test_an_odometer_never_runs_back_at_hours_that_were_not_logged():
    hours = np.arange(24 * 30 + 18)
    readings = 5000 + np.random.default_rng(0).uniform(0.5, 1.5, len(hours)).cumsum()
    median, *_ = forecast([np.where(hours % 24 // 9 == 1, readings, np.nan)], 14, HOURLY)
    assert (np.diff(median[0], prepend=readings[-1]) > 0).all()


@pytest.mark.parametrize(("first", "stop"), [(0, 160), (0, 172), (150, 164), (179, 193)])
def test_zeros_before_a_launch_or_in_a_stock_out_leave_the_week_as_it_is(first, stop):
    week = np.resize([60.0] * 5 + [105] * 2, 207)
    values = np.random.default_rng(0).poisson(week, (30, 207)).astype(float)
    values[:, first:stop] = 0
    assert np.abs(forecast(values[:, :200], 7, DAILY)[0] - week[200:]).mean() < 5


@pytest.mark.parametrize("constant", [0.35, 7, -2.5])
@pytest.mark.parametrize("ago", [30, 200, 900])
def test_a_constant_with_one_old_blip_is_forecast_exactly(constant, ago):
    values = np.full(1000, float(constant))
    values[-ago] += 3
    assert (forecast([values], 48, (288, 2016))[:3] == constant).all()


def test_a_limit_that_values_pile_up_on_is_kept():
    values = np.minimum(np.random.default_rng(0).normal(99, 2, (20, 200)), 100)
    assert forecast(values, 14, DAILY, 99)[2].max() == 100
