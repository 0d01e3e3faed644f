"""The closed forms of version 1 against SciPy's Johnson SU."""

import numpy as np
import pytest
from scipy import stats

from tsbatch.predictors.native_v1 import distribution as head
from tsbatch.predictors.native_v1.features import BASIS

STEPS = [head.Distribution(2.0, 1.5, *shape, 0.0) for shape in [(0.02, 0), (0.5, 0.6), (1, -0.9)]]


def basis(**fields):
    record = np.zeros(1, BASIS).view(np.recarray)
    for name, value in fields.items():
        record[name] = value
    return record[0]


def reference(step):
    lean = np.arctanh(step.skew)
    scale = step.scale / step.tail / np.cosh(lean)
    location = step.median - scale * np.sinh(lean)
    return stats.johnsonsu(-lean / step.tail, 1 / step.tail, location, scale)


def quantile(step, basis, probability):
    return head.quantile(step, basis, probability, stats.norm.ppf(probability))


@pytest.mark.parametrize("step", STEPS)
def test_a_continuous_value(step):
    expected, plain = reference(step), basis()
    for probability in (1e-9, 0.1, 0.5, 0.975):
        value = expected.ppf(probability)
        assert quantile(step, plain, probability) == pytest.approx(value)
        z, nll = head.judge(step, plain, value)
        assert z == pytest.approx(stats.norm.ppf(probability), abs=1e-9)
        assert nll == pytest.approx(-expected.logpdf(value))
    assert head.mean(step, plain) == pytest.approx(expected.mean())


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("zero", [0, 0.4])
def test_counts(step, zero):
    counts, values = basis(whole=True, unsigned=True, grain=1), np.arange(2000.0)
    cumulative = zero + (1 - zero) * reference(step).cdf(values + 0.5)
    step, chances = step._replace(zero=zero), np.diff(cumulative, prepend=0)
    for probability in (0.05, 0.3, 0.5, 0.9):
        assert quantile(step, counts, probability) == np.searchsorted(cumulative, probability)
    for value in range(5):
        assert np.exp(-head.judge(step, counts, value)[1]) == pytest.approx(chances[value])
    assert head.mean(step, counts) == pytest.approx(chances @ values, rel=0.01)


def test_the_normal_quantile():
    for probability in (1e-250, 1e-12, 0.01, 0.3, 0.5, 0.51, 0.999999):
        expected = stats.norm.ppf(probability)
        assert head.normal_quantile(probability) == pytest.approx(expected, abs=1e-8)
