"""Keras models that run in stages, and .h5 files."""

from pathlib import Path

import numpy as np
import pytest

import tsbatch
from tests.model.importers.support import (
    NAMES,
    WINDOW,
    assert_close,
    assert_runs_on_windows,
    frame,
    noise,
    outputs,
)
from tests.model.importers.with_keras import EVERY, keras, keras_output, layers, sequential
from tsbatch import InputError, InputWarning, Model

EXPORTS = Path(__file__).with_name("exports")


def encoder_decoder(x):
    y, *state = layers.LSTM(4, return_state=True)(x)
    y = layers.LSTM(4, **EVERY)(layers.RepeatVector(3)(y), initial_state=state)
    return layers.TimeDistributed(layers.Dense(2))(y)


def attention(kind):
    def apply(x):
        y = layers.GRU(4, **EVERY)(x)
        return layers.GlobalAveragePooling1D()(kind(y))

    return apply


def by_hand(x):
    y = layers.LSTM(4, **EVERY)(x)
    weights = layers.Softmax(axis=1)(layers.Dense(1, "tanh")(y))
    return layers.Concatenate()([keras.ops.sum(y * weights, axis=1), y[:, -1, :] + 1.5])


def operations(x):
    y = layers.GRU(4, **EVERY)(x * np.array([1, 2, 3]))
    products = keras.ops.matmul(keras.ops.transpose(y, (0, 2, 1)), keras.ops.tanh(y))
    return keras.ops.reshape(products, (-1, 16))


def in_turn(*stack):
    return lambda x: keras.Sequential([keras.Input(x.shape[1:]), *(make() for make in stack)])(x)


def both_ways(mode):
    return in_turn(
        lambda: layers.Bidirectional(layers.GRU(3, **EVERY), mode),
        lambda: layers.Bidirectional(layers.SimpleRNN(2), mode),
    )


MODELS = {
    **{f"bidirectional {mode}": both_ways(mode) for mode in ("concat", "sum", "ave", "mul")},
    "backwards": in_turn(lambda: layers.LSTM(3, go_backwards=True, **EVERY), layers.Flatten),
    "encoder-decoder": encoder_decoder,
    "convolution": in_turn(
        lambda: layers.Conv1D(4, 2, padding="same", activation="relu"),
        lambda: layers.MaxPooling1D(3, padding="same"),
        lambda: layers.Conv1D(4, 2, padding="causal", dilation_rate=2),
        lambda: layers.LSTM(3, **EVERY),
        layers.GlobalMaxPooling1D,
    ),
    "layer norm": in_turn(
        lambda: layers.GRU(4, **EVERY), layers.LayerNormalization, lambda: layers.GRU(2)
    ),
    "attention": attention(lambda y: layers.Attention(use_scale=True)([y, y])),
    "additive": attention(lambda y: layers.AdditiveAttention()([y, y])),
    "multi-head": attention(lambda y: layers.Add()([y, layers.MultiHeadAttention(2, 3)(y, y)])),
    "dot": attention(lambda y: layers.Dot((2, 1))([layers.Dot(2)([y, y]), y])),
    "by hand": by_hand,
    "by keyword": attention(lambda y: layers.MultiHeadAttention(2, 3)(query=y, value=y)),
    "operations": operations,
    "cell state": lambda x: layers.Dense(2)(layers.LSTM(4, return_state=True)(x)[2]),
    "prelu": in_turn(lambda: layers.GRU(4, **EVERY), layers.PReLU, lambda: layers.GRU(2)),
    "norm over steps": in_turn(lambda: layers.LayerNormalization(1), lambda: layers.GRU(2)),
}


def randomised(model):
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(np.float32(rng.normal(0, 0.4, weight.shape)))
    return model


@pytest.mark.parametrize("name", MODELS)
def test_on_windows(name):
    x = keras.Input((WINDOW, 3))
    source = randomised(keras.Model(x, MODELS[name](x)))
    model = Model.from_keras(source, inputs=NAMES)
    assert_runs_on_windows(model, lambda rows: keras_output(source, rows))


def test_whole_series():
    source = sequential([layers.Bidirectional(layers.LSTM(3)), layers.Dense(2)])
    model = Model.from_keras(source, inputs=NAMES, window=0)
    assert_close(outputs(frame(noise()), model, last=True), keras_output(source, noise()))


def test_an_embedding_of_a_second_input():
    x, store = keras.Input((WINDOW, 2)), keras.Input((1,), dtype="int32")
    stores = layers.RepeatVector(WINDOW)(layers.Flatten()(layers.Embedding(3, 2)(store)))
    source = randomised(keras.Model([x, store], layers.GRU(2)(layers.Concatenate()([x, stores]))))
    rows = noise()
    rows[..., 2] = [[2], [0], [1]]
    model = Model.from_keras(source, inputs=NAMES)
    assert_runs_on_windows(model, lambda x: keras_output(source, [x[..., :2], x[:, -1, 2:]]), rows)


def test_a_dict_of_inputs_is_read_in_the_order_of_its_names():
    x, store, item = (
        keras.Input(shape, name=name)
        for name, shape in [("a", (WINDOW, 1)), ("store", (1,)), ("item", (1,))]
    )
    y = layers.Dense(1)(layers.Concatenate()([layers.GRU(2)(x), store, item]))
    source = keras.Model({"a": x, "store": store, "item": item}, y)
    with pytest.raises(InputError, match=r"'store' as column 2.*from column 3"):
        Model.from_keras(source, inputs=["y", "store", "item"])
    with pytest.warns(InputWarning, match="in the order a, item, store"):
        model = Model.from_keras(source, inputs=NAMES)
    assert_runs_on_windows(
        model,
        lambda x: keras_output(
            source, {"a": x[..., :1], "item": x[:, -1, 1:2], "store": x[:, -1, 2:]}
        ),
    )


def test_a_mask_that_random_codes_would_not_show_is_refused():
    stack = [keras.Input((WINDOW,)), layers.Embedding(5000, 3, mask_zero=True), layers.LSTM(2)]
    with pytest.raises(InputError, match=r"Embedding layer .* with a mask"):
        Model.from_keras(keras.Sequential(stack))


@pytest.mark.parametrize("steps", [2, WINDOW])
def test_a_decoder_that_is_given_its_input_is_refused(steps):
    x, given = keras.Input((WINDOW, 3)), keras.Input((steps, 3), name="given")
    y = layers.GRU(2)(given, initial_state=layers.GRU(2)(x))
    with pytest.raises(InputError, match=r"'given'.*must make its own input"):
        Model.from_keras(keras.Model([x, given], y))


def test_an_autoencoder_in_an_h5_file(tmp_path):
    stack = [layers.LSTM(4), layers.RepeatVector(WINDOW), layers.LSTM(4, **EVERY)]
    source = sequential([*stack, layers.TimeDistributed(layers.Dense(3))], WINDOW)
    source.save(tmp_path / "net.h5")
    model = Model.from_keras(tmp_path / "net.h5", inputs=NAMES, predicts="window")
    errors = np.abs(keras_output(source, noise()[:, -WINDOW:]) - noise()[:, -WINDOW:]).mean((1, 2))
    assert_close(tsbatch.run(frame(noise()), model, last=True)["reconstruction_error"], errors)


@pytest.mark.parametrize("name", ["chain", "stages", "nested"])
def test_files_of_keras_2(name):
    model, known = Model.from_keras(EXPORTS / f"keras2_{name}.h5"), np.load(EXPORTS / "keras2.npz")
    assert_close(outputs(frame(known["inputs"]), model, last=True), known[name].reshape(3, -1))


def test_a_file_whose_weights_keras_3_would_swap_is_refused():
    with pytest.raises(InputError, match="would swap their weights"):
        Model.from_keras(EXPORTS / "keras2_branches.h5")


def test_a_file_whose_axes_keras_3_would_drop_is_refused(tmp_path):
    norm = layers.LayerNormalization([1, 2], center=False, scale=False)
    sequential([norm, layers.GRU(2)], WINDOW).save(tmp_path / "net.h5")
    with pytest.raises(InputError, match="LayerNormalization layer of several axes"):
        Model.from_keras(tmp_path / "net.h5")


@pytest.mark.parametrize("limit", [lambda x: keras.ops.clip(x, -50, 40), layers.ReLU(40, 0.1)])
def test_limits_that_random_input_would_not_show(limit):
    x = keras.Input((WINDOW, 3))
    source = keras.Model(x, layers.LSTM(4)(layers.Rescaling(0.02)(limit(x))))
    model = Model.from_keras(source, inputs=NAMES)
    assert_runs_on_windows(model, lambda rows: keras_output(source, rows), 40 * noise())


@pytest.mark.parametrize("pieces", [2, None])
def test_a_cnn_lstm_reads_its_window_in_pieces(pieces):
    front = layers.Conv1D(4, 2), layers.MaxPooling1D(2), layers.Flatten()
    stack = [keras.Input((pieces, 4, 3)), *map(layers.TimeDistributed, front), layers.LSTM(2)]
    source = randomised(keras.Sequential(stack))
    model = Model.from_keras(source, inputs=NAMES, window=WINDOW)
    assert_runs_on_windows(model, lambda rows: keras_output(source, rows.reshape(-1, 2, 4, 3)))
    expected = pytest.warns(InputWarning, match="as 8 steps in a row")
    with expected if pieces else pytest.raises(InputError, match="a multiple of 4"):
        Model.from_keras(source)


def test_an_input_that_may_be_for_the_steps_ahead_gets_a_warning():
    x, known = keras.Input((WINDOW, 1)), keras.Input((WINDOW, 2), name="known")
    y = layers.Concatenate()([layers.GRU(2)(x), layers.Flatten()(known)])
    source = keras.Model([x, known], layers.Dense(WINDOW)(y))
    with pytest.warns(InputWarning, match="'known' will be given the window's rows"):
        Model.from_keras(source, inputs=NAMES, outputs="a", predicts="horizon")


def test_an_h5_file_runs_no_code_and_needs_its_layers(tmp_path):
    class Mine(layers.Identity):
        pass

    for name, layer in {"Lambda": layers.Lambda(lambda x: x + 1), "Mine": Mine()}.items():
        sequential([layers.LSTM(2), layer], 2).save(tmp_path / "net.h5")
        with pytest.raises(InputError, match=f"the {name} layer: it is code"):
            Model.from_keras(tmp_path / "net.h5")
    sequential([layers.LSTM(2)]).save_weights(tmp_path / "net.weights.h5")
    with pytest.raises(InputError, match="weights but no layers"):
        Model.from_keras(tmp_path / "net.weights.h5")
