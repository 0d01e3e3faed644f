import numpy as np
import pytest

from tests.tasks.native import UNKNOWN, panel, wave
from tsbatch.series.seasons import settle_seasons


def found(series, given=UNKNOWN):
    own = panel(series, given)
    return settle_seasons(own.values, own.offsets[:-1], own.offsets[1:], own.seasons)


@pytest.mark.parametrize(
    ("season", "steps"), [(2, 40), (4, 40), (7, 70), (12, 60), (24, 200), (37, 400), (288, 1500)]
)
@pytest.mark.parametrize("smooth", [True, False])
def test_a_season_is_found_on_a_trend_under_noise(season, steps, smooth):
    rng = np.random.default_rng(0)
    shape = np.cos(2 * np.pi * np.arange(season) / season) if smooth else rng.normal(size=season)
    pattern = np.resize(shape / shape.std(), steps) + np.linspace(0, 10, steps)
    assert (found(pattern + rng.normal(0, 0.3, (20, steps)))[:, 0] == season).mean() >= 0.9


def test_a_week_is_found_beside_a_day():
    values = wave(1000, 24) * np.where(np.arange(1000) // 24 % 7 > 4, 0.3, 1)
    assert found([values + np.random.default_rng(0).normal(0, 0.1, 1000)]).tolist() == [[24, 168]]


def test_gaps_glitches_and_scale_do_not_hide_it():
    values = 1e9 + wave(300, 12)
    values[::17], values[100] = np.nan, 1e15
    assert found([values, 1e-200 * wave(300, 12)]).tolist() == [[12, 0], [12, 0]]


def test_noise_and_random_walks_seldom_have_one():
    noise = np.random.default_rng(0).normal(size=(200, 300))
    assert found(noise).any(axis=1).mean() < 0.02
    assert found(noise.cumsum(axis=1)).any(axis=1).mean() < 0.15


def test_degenerate_series_have_none():
    series = [[], [1.0], np.ones(100), np.arange(100.0), np.full(100, np.nan), np.eye(100)[50]]
    assert not found(series).any()


def test_given_seasons_are_kept():
    given = np.array([(7, 365.25), UNKNOWN, (0, 0)])
    seasons = found([wave(100, 12)] * 3, given)
    assert seasons.tolist() == [[7, 365.25], [12, 0], [0, 0]]
