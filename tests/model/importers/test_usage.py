"""Names, scaling and the rest of what the user says about a network."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as sk
from torch import nn

from tests.model.importers.support import Net, lstm
from tsbatch import InputError, InputWarning, Model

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
    scaled = (TABLE.to_numpy() - spec.input_center) / spec.input_scale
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


def test_a_scaler_of_one_named_column_for_several_gets_a_warning():
    with pytest.warns(InputWarning, match="fitted on 'a' alone"):
        spec_of(inputs=[*"abc"], scaler=sk.StandardScaler().fit(TABLE[["a"]]))


def test_a_scalers_columns_are_matched_by_name():
    scaler = sk.StandardScaler().fit(TABLE)
    usage = {"inputs": ["c", "a"], "outputs": "a", "scaler": scaler}
    spec = spec_of(2, 2, **usage, predicts="horizon")
    assert spec.input_center == (900, scaler.mean_[0])
    assert spec.output_center == (scaler.mean_[0],) * 2
    assert spec.outputs == ("a+1", "a+2")
    assert spec_of(2, **usage, output_scaler=scaler).output_center == (scaler.mean_[0],)


@pytest.mark.parametrize(
    "scaler",
    [
        (TABLE.min(), (TABLE.max() - TABLE.min()).replace(0, 1)[::-1]),
        {"min": TABLE.min(), "max": TABLE.max()[::-1]},
        {"min": TABLE.min().to_dict(), "max": TABLE.max().to_dict()},
    ],
    ids=["pair", "series", "json"],
)
def test_numbers_with_labels_are_matched_by_name(scaler):
    spec, table = spec_of(inputs=[*"cab"], scaler=scaler), TABLE[[*"cab"]]
    scaled = (table.to_numpy() - spec.input_center) / spec.input_scale
    np.testing.assert_allclose(scaled, sk.minmax_scale(table), atol=1e-12)
    assert spec_of(scaler=scaler).inputs == ("a", "b", "c")


def test_an_output_named_after_an_input_predicts_it_in_its_units():
    spec = spec_of(inputs=[*"abc"], outputs="b", scaler=([1, 2, 3], [4, 5, 6]))
    assert (spec.predicts, spec.targets) == ("next", (1,))
    assert (spec.output_center, spec.output_scale) == ((2,), (5,))


@pytest.mark.filterwarnings("error")
def test_an_output_with_a_name_of_its_own_is_not_unscaled_in_silence():
    usage = {"inputs": "heat", "scaler": (500, 20)}
    with pytest.warns(InputWarning, match="'risk' is taken for the input's next value") as caught:
        spec_of(1, outputs="risk", **usage)
    assert caught[0].filename == __file__
    assert spec_of(1, outputs="risk", predicts="other", **usage).output_center == ()
    assert spec_of(1, outputs="heat", **usage).output_center == (500,)


@pytest.mark.filterwarnings("error")
def test_a_forecaster_that_gives_only_its_last_step_is_asked_for_its_window():
    net = Net(lambda n, x: n.rnn(x)[0][:, -1], rnn=lstm(1, 1))
    with pytest.warns(InputWarning, match="set window to their length") as caught:
        Model.from_torch(net)
    assert caught[0].filename == __file__
    for usage in ({"window": 0}, {"window": 5}, {"predicts": "other"}):
        Model.from_torch(net, **usage)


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
        ({"predicts": "future"}, "'next', 'horizon', 'window' or 'other'"),
        ({"predicts": "next"}, "Say which"),
        ({"predicts": "next", "heads": 5}, "set predicts to 'horizon'"),
        ({"predicts": "next", "heads": 3, "inputs": [*"abc"], "outputs": [*"bax"]}, "Say which"),
        ({"scaler": ({"a": 0}, {"b": 1})}, "different columns"),
        ({"window": 2.5}, "whole number"),
        ({"window": -1}, "whole number"),
        ({"window": 10**9}, "at most 100,000 steps"),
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
