"""Names, scaling and the rest of what the user says about a network."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as sk
from torch import nn

from tests.model.importers.support import lstm
from tsbatch import InputError, Model

TABLE = pd.DataFrame(
    np.random.default_rng(0).normal([5, -2, 900], [1, 3, 0], (50, 3)), columns=[*"abc"]
)


def spec_of(width=3, heads=1, **usage):
    return Model.from_torch(lstm(width), nn.Linear(6, heads), **usage)._spec


@pytest.mark.parametrize(
    "scaler",
    [
        sk.StandardScaler(),
        sk.StandardScaler(with_mean=False),
        sk.StandardScaler(with_std=False),
        sk.MinMaxScaler((-1, 1)),
        sk.RobustScaler(),
        sk.RobustScaler(with_centering=False, with_scaling=False),
        sk.MaxAbsScaler(),
    ],
    ids=repr,
)
def test_scalers_scale_as_in_scikit_learn(scaler):
    spec = spec_of(scaler=scaler.fit(TABLE))
    assert spec.inputs == ("a", "b", "c")
    scaled = (TABLE - spec.input_center) / spec.input_scale
    np.testing.assert_allclose(scaled, scaler.transform(TABLE), atol=1e-12)


@pytest.mark.parametrize(
    "scaler",
    [(1, 2), [[1] * 3, np.full(3, 2)], {"mean": 1, "std": [2] * 3}, {"min": 1, "max": 3}],
    ids=str,
)
def test_scaling_as_numbers(scaler):
    spec = spec_of(scaler=scaler)
    assert (spec.input_center, spec.input_scale) == ((1,) * 3, (2,) * 3)
    assert spec.output_center == ()


def test_a_scalers_columns_are_matched_by_name():
    scaler = sk.StandardScaler().fit(TABLE)
    usage = {"inputs": ["c", "a"], "outputs": "a", "scaler": scaler}
    spec = spec_of(2, 2, **usage, predicts="horizon")
    assert spec.input_center == (900, scaler.mean_[0])
    assert spec.output_center == (scaler.mean_[0],) * 2
    assert spec.outputs == ("a+1", "a+2")
    assert spec_of(2, **usage, output_scaler=scaler).output_center == (scaler.mean_[0],)


def test_one_input_and_one_output_predict_the_next_value():
    assert spec_of(1).predicts == "next"
    assert spec_of(1, predicts="other", scaler=(1, 2)).output_scale == ()
    assert spec_of(3, 3).predicts == "other"


@pytest.mark.parametrize(
    ("usage", "reason"),
    [
        ({"inputs": ["a", "b"]}, "3 inputs, and inputs names 2"),
        ({"inputs": ["a", "b", "a"]}, "'a' twice"),
        ({"inputs": {"a", "b", "c"}}, "network's order"),
        ({"inputs": [0, 1, 2]}, "as text"),
        ({"outputs": ["a", "b"]}, "1 outputs, and outputs names 2"),
        ({"predicts": "future"}, "'next', 'horizon' or 'other'"),
        ({"predicts": "next"}, "Say which"),
        ({"predicts": "next", "heads": 5}, "set predicts to 'horizon'"),
        ({"window": 2.5}, "whole number"),
        ({"window": -1}, "whole number"),
        ({"scaler": ([1, 2], [1, 2])}, "2 columns"),
        ({"scaler": ([1, 2, 3], [1, 2])}, "matching lists"),
        ({"scaler": (0, [1, 0, 1])}, "other than 0"),
        ({"scaler": (None, 1)}, "finite"),
        ({"scaler": {"mu": 0}}, "mu"),
        ({"scaler": sk.StandardScaler()}, "not been fitted"),
        ({"scaler": sk.MinMaxScaler(clip=True).fit(TABLE)}, "clip=True"),
        ({"scaler": sk.PowerTransformer()}, "PowerTransformer"),
        ({"scaler": sk.MaxAbsScaler().fit(TABLE), "inputs": [*"abx"]}, "same names"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_does_not_fit_the_network(usage, reason):
    with pytest.raises(InputError, match=reason):
        spec_of(**usage)
