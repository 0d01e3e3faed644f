"""The quantile curve against its own inverse and draws, and against the one that is trained."""

import numpy as np
import pytest
import torch
from scipy import stats

from tsbatch.predictors.native_v2 import distribution as head
from tsbatch.predictors.native_v2.features import BASIS, FEATURES, MOVES
from tsbatch.training.loss import curve

RNG = np.random.default_rng(0)
OUTPUTS = RNG.normal(0, 0.3, (5, head.OUTPUTS)).astype(np.float32)
ROWS = RNG.uniform(-1, 1, (5, FEATURES)).astype(np.float32)
PROBABILITIES = (np.arange(20_000) + 0.5) / 20_000


def read(case, **fields):
    basis, step = (np.zeros(1, kind).view(np.recarray) for kind in (BASIS, head.DISTRIBUTION))
    plain = {
        "centre": 3,
        "unit": 2,
        "lead": 5,
        "mode": np.nan,
        "lowest": -np.inf,
        "highest": np.inf,
    }
    for name, value in (plain | fields).items():
        basis[name] = value
    head.read(OUTPUTS[case], ROWS[case], basis[0], step[0])
    return step[0]


def quantiles(step, probabilities):
    deviates = stats.norm.ppf(probabilities)
    return np.array(
        [head.quantile(step, *pair) for pair in zip(probabilities, deviates, strict=True)]
    )


@pytest.mark.parametrize("case", range(5))
def test_judging_inverts_the_quantiles(case):
    step, probabilities = read(case), np.array([1e-9, 0.01, 0.2, 0.55, 0.975, 1 - 1e-6])
    values = quantiles(step, probabilities)
    z, nll = np.array([head.judge(step, value) for value in values]).T
    np.testing.assert_allclose(z, stats.norm.ppf(probabilities), atol=1e-6)
    nudged = stats.norm.cdf(z + 1e-4)
    density = (nudged - probabilities) / (quantiles(step, nudged) - values)
    np.testing.assert_allclose(nll, -np.log(density), atol=0.01)


@pytest.mark.parametrize("mode", [np.nan, 4])
def test_the_chances_of_counts_are_how_often_their_quantiles_come(mode):
    step = read(0, whole=True, grain=1, lowest=0, zeros=True, mode=mode)
    values = quantiles(step, PROBABILITIES[::10] + 4.5 / 20_000)
    assert (np.diff(values) >= 0).all()
    for value in range(6):
        chance = np.exp(-head.judge(step, value)[1])
        assert chance == pytest.approx((values == value).mean(), abs=1e-3)
    assert head.mean(step, -np.inf, np.inf) == pytest.approx(values.mean(), rel=0.02)


@pytest.mark.parametrize("doubt", [0, 3])
def test_training_sees_the_curve_that_forecasts_use(doubt):
    outputs, leads = torch.from_numpy(OUTPUTS), torch.full((5,), 5.0)
    rest = torch.from_numpy(ROWS), leads, torch.full((5,), doubt / 2)
    median, knots = curve(outputs[:, :MOVES], outputs[:, MOVES:].T, *rest)
    steps = [read(case, doubt=doubt) for case in range(5)]
    np.testing.assert_allclose(3 + 2 * median, [step["median"] for step in steps], rtol=1e-4)
    np.testing.assert_allclose(2 * knots.T, [step["knots"] for step in steps], atol=1e-4)


def test_a_zero_that_has_its_chance_is_no_spike():
    step = read(0, centre=1000, lowest=0)
    step.zero = 0.03
    deviate = head.judge(step, 0.0)[0]
    assert head.surprise(step, 0.0, deviate) == pytest.approx(stats.norm.ppf(0.03))


def test_a_signed_series_that_often_rests_at_zero_is_not_surprised_by_it():
    step = read(0, centre=1000)
    step.mode, step.mode_chance = 0.0, 0.03
    deviate = head.judge(step, 0.0)[0]
    assert head.surprise(step, 0.0, deviate) == pytest.approx(stats.norm.ppf(0.03))
