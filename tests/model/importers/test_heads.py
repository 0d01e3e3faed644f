"""Heads of several steps and several columns, through the table functions."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import tsbatch
from tests.model.importers.support import Net, assert_close, lstm, torch_output
from tests.model.importers.with_keras import keras, keras_output, layers, sequential
from tsbatch import InputError, InputWarning, Model
from tsbatch.predictors.imported.predictor import ImportedPredictor

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"
)

MEAN, STD = np.array([10.0, -200.0, 3000.0]), np.array([1.0, 20.0, 300.0])
SCALED = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
TABLE = pd.DataFrame(SCALED * STD + MEAN, columns=[*"abc"]).assign(
    ds=pd.date_range("2024-01-01", periods=60)
)
USAGE = {"inputs": [*"abc"], "scaler": (MEAN, STD), "window": 7, "predicts": "horizon"}


def with_head(*shape, arrange=lambda y: y):
    return Net(
        lambda n, x: arrange(n.fc(n.rnn(x)[0][:, -1]).reshape(-1, *shape)),
        rnn=lstm(),
        fc=nn.Linear(6, np.prod(shape)),
    )


def from_torch(shape, tmp_path, **usage):
    net = with_head(*shape[::-1], arrange=lambda y: y.transpose(1, 2))
    return Model.from_torch(net, **usage), torch_output(net, SCALED[None, -7:])[0]


def from_onnx(shape, tmp_path, **usage):
    net, window = with_head(*shape), SCALED[None, -7:]
    torch.onnx.export(net.eval(), (torch.tensor(window),), tmp_path / "net.onnx", dynamo=False)
    return Model.from_onnx(tmp_path / "net.onnx", **usage), torch_output(net, window)[0]


def from_keras(shape, tmp_path, **usage):
    stack = [layers.LSTM(4), layers.Dense(shape[0] * shape[1]), layers.Reshape(shape)]
    net = sequential(stack, steps=7)
    return Model.from_keras(net, **usage), keras_output(net, SCALED[None, -7:])[0]


@pytest.mark.parametrize("source", [from_torch, from_onnx, from_keras])
@pytest.mark.parametrize(
    ("steps", "outputs"), [(4, None), (3, None), (1, "ca"), (5, "ca"), (4, "b")]
)
def test_each_column_is_forecast_as_the_original_does(source, steps, outputs, tmp_path):
    predicted = outputs or "abc"
    model, scaled = source(
        (steps, len(predicted)), tmp_path, outputs=outputs and [*outputs], **USAGE
    )
    model.save(tmp_path / "model.safetensors")
    model = Model.load(tmp_path / "model.safetensors")
    for name, expected in zip(predicted, scaled.T, strict=True):
        at = "abc".index(name)
        result = tsbatch.forecast(TABLE, steps, model=model, target_col=name)
        assert_close((result["forecast"] - MEAN[at]) / STD[at], expected)
    with pytest.raises(InputError, match=f"predicts {steps} steps at once"):
        tsbatch.forecast(TABLE, steps + 1, model=model)


@pytest.mark.parametrize(
    "function", [lambda **given: tsbatch.forecast(horizon=4, **given), tsbatch.score]
)
def test_a_column_has_the_intervals_and_scores_of_its_own_head(function):
    both = with_head(4, 2)
    alone = Net(lambda n, x: n.both(x)[:, :, 1], both=both)
    models = (
        Model.from_torch(both, outputs=["c", "a"], **USAGE),
        Model.from_torch(alone, outputs="a", **USAGE),
    )
    ours, expected = (function(df=TABLE, model=model, target_col="a") for model in models)
    pd.testing.assert_frame_equal(ours, expected, rtol=1e-5)


def test_an_output_scaler_has_one_entry_for_each_column():
    net = with_head(4, 2)
    model = Model.from_torch(net, outputs=["c", "a"], output_scaler=([1, 2], [3, 4]), **USAGE)
    result = tsbatch.run(TABLE, model=model, last=True)
    expected = torch_output(net, SCALED[None, -7:])[0] * [3, 4] + [1, 2]
    assert_close(result[[f"a+{lead}" for lead in range(1, 5)]].to_numpy()[0], expected[:, 1])


@pytest.mark.parametrize(("shape", "outputs"), [((3,), "b"), ((2, 3), "bca")])
def test_the_scaler_as_output_scaler_is_in_the_order_of_the_inputs(shape, outputs):
    net = with_head(*shape)
    model = Model.from_torch(net, outputs=[*outputs], output_scaler=(MEAN, STD), **USAGE)
    expected = torch_output(net, SCALED[None, -7:]).reshape(shape[0], -1)[:, 0]
    forecast = tsbatch.forecast(TABLE, shape[0], model=model)["forecast"]
    assert_close((forecast - MEAN[1]) / STD[1], expected)


def test_a_square_head_after_steps_that_come_last_gets_a_warning():
    net = Net(lambda n, x: n.inner(x.mT), inner=with_head(3, 3))
    with pytest.warns(InputWarning, match="square head"):
        Model.from_torch(net, **USAGE)


@pytest.mark.parametrize(
    ("shape", "outputs", "message"),
    [
        ((4, 2), "a", r"shape \(4, 2\).*Name every predicted column"),
        ((4, 2), None, "predicts 2 of its 3 inputs"),
        ((2, 4), ["a", "b"], r"shape \(2, 4\)"),
        ((4, 2, 3), ["a", "b"], r"shape \(4, 2, 3\)"),
        ((8,), ["a", "b"], "which are steps and which are columns"),
    ],
)
def test_a_head_that_does_not_fit_is_refused(shape, outputs, message):
    with pytest.raises(InputError, match=message):
        Model.from_torch(with_head(*shape), outputs=outputs, **USAGE)


def at_every_step(outputs):
    return Net(lambda n, x: n.fc(n.rnn(x)[0]), rnn=lstm(), fc=nn.Linear(6, outputs))


def test_a_head_may_be_as_long_as_its_window():
    net = at_every_step(3)
    result = tsbatch.forecast(TABLE, 7, model=Model.from_torch(net, **USAGE), target_col="b")
    assert_close(
        (result["forecast"] - MEAN[1]) / STD[1], torch_output(net, SCALED[None, -7:])[0, :, 1]
    )


def test_one_output_at_every_step_is_read_as_the_steps_ahead():
    net, window = (
        sequential([layers.LSTM(4, return_sequences=True), layers.Dense(1)], 7),
        SCALED[None, -7:],
    )
    with pytest.warns(InputWarning, match="read as 7 steps ahead"):
        model = Model.from_keras(net, outputs="a", **USAGE)
    forecast = tsbatch.forecast(TABLE, 7, model=model)["forecast"]
    assert_close(forecast - MEAN[0], keras_output(net, window).ravel())


@pytest.mark.filterwarnings("error::tsbatch.InputWarning")
def test_a_head_for_one_step_gives_the_horizon_from_the_last():
    one, four = at_every_step(1), at_every_step(4)
    for net, parts in (one, (one.rnn, one.fc)), (four, (four,)):
        model = Model.from_torch(*parts, outputs="a", **USAGE)
        expected = torch_output(net, SCALED[None, -7:])[0, -1]
        forecast = tsbatch.forecast(TABLE, len(expected), model=model)["forecast"]
        assert_close(forecast - MEAN[0], expected)


@pytest.mark.parametrize(("outputs", "window"), [(1, 0), (3, 7)])
def test_a_head_at_every_step_that_reads_two_ways_gets_a_warning(outputs, window):
    with pytest.warns(InputWarning, match="from the last alone"):
        Model.from_torch(at_every_step(outputs), outputs="a", **USAGE | {"window": window})


@pytest.mark.parametrize("source", [from_torch, from_onnx, from_keras])
def test_a_head_that_forecast_would_misread_fails_the_check(source, tmp_path, monkeypatch):
    """Here all twelve outputs are taken for steps of one column."""
    monkeypatch.setattr("tsbatch.model.importers.usage._predicted_columns", lambda *_: 1)
    with pytest.raises(InputError, match="its forecast differs from the original's"):
        source((4, 3), tmp_path, outputs="a", **USAGE)


def test_a_forecast_of_the_wrong_column_fails_the_check(tmp_path, monkeypatch):
    monkeypatch.setattr(ImportedPredictor, "_output", property(lambda _: 0, lambda *_: None), False)
    with pytest.raises(InputError, match="its forecast differs from the original's"):
        from_torch((4, 3), tmp_path, **USAGE)


def test_a_scaler_whose_spread_is_mere_rounding_passes_the_check():
    """NumPy gives a constant column such a standard deviation."""
    net, scaler = with_head(4), (MEAN, [1.0, 20.0, 4.5e-13])
    model = Model.from_torch(net, **USAGE | {"scaler": scaler, "outputs": "a"})
    expected = torch_output(net, SCALED[None, -7:] * np.float32([1, 1, 0]))[0]
    forecast = tsbatch.forecast(TABLE.assign(c=MEAN[2]), 4, model=model)["forecast"]
    assert_close(forecast - MEAN[0], expected)


def test_past_values_as_the_inputs_of_one_step_forecast_after_a_reshape():
    net = sequential([layers.LSTM(4), layers.Dense(1)], steps=1)
    with pytest.raises(InputError, match="put a reshape in front"):
        Model.from_keras(net, predicts="next")
    model = Model.from_keras(keras.Sequential([keras.Input((3, 1)), layers.Reshape((1, 3)), net]))
    expected = keras_output(net, SCALED[None, None, -3:, 0])[0]
    assert_close(tsbatch.forecast(SCALED[:, 0], 1, model=model)["forecast"], expected)
