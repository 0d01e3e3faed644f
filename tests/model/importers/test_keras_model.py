import numpy as np
import pytest

from tests.model.importers.support import assert_gives, noise
from tests.model.importers.with_keras import STACKS, keras, keras_output, layers, sequential
from tsbatch import Engine, InputError, Model


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_stacks_give_what_keras_gives(stack):
    source = sequential(stack())
    assert_gives(Model.from_keras(source), noise(), keras_output(source, noise()))


def test_layers_within_layers():
    stack = [
        layers.GRU(4, return_sequences=True),
        layers.TimeDistributed(layers.BatchNormalization()),
        layers.TimeDistributed(layers.Rescaling(2.0)),
        layers.Dense(2, activation=layers.LeakyReLU(0.1)),
    ]
    source = sequential(stack, steps=11)
    assert_gives(Model.from_keras(source), noise(), keras_output(source, noise()))


def test_a_functional_model_in_a_file(tmp_path):
    inputs = keras.Input((None, 3))
    inner = sequential([layers.GRU(5, return_sequences=True)])
    source = keras.Model(inputs, layers.Dense(2)(layers.LSTM(4)(inner(inputs))))
    source.save(tmp_path / "net.keras")
    assert_gives(Model.from_keras(tmp_path / "net.keras"), noise(), keras_output(source, noise()))


def test_fixed_steps_are_the_window():
    source = sequential([layers.LSTM(4), layers.Dense(2), layers.Reshape((2, 1))], steps=7)
    assert Model.from_keras(source)._spec.window == 7
    assert Model.from_keras(source, window=0)._spec.window is None


def test_a_stateful_model_has_no_window_and_keeps_its_state():
    source = keras.Sequential([keras.Input((11, 3), batch_size=3), layers.GRU(4, stateful=True)])
    from_zero = keras_output(source, noise())
    state = source.layers[0].states[0].numpy()
    model = Model.from_keras(source)
    assert model._spec.window is None
    np.testing.assert_array_equal(source.layers[0].states[0].numpy(), state)
    assert_gives(model, noise(), from_zero)


@pytest.mark.parametrize(
    ("stack", "reason"),
    [
        (lambda: [layers.Masking(), layers.GRU(4)], "Masking"),
        (lambda: [layers.UpSampling1D(), layers.GRU(4)], "UpSampling1D"),
        (lambda: [layers.GRU(4, dtype="mixed_float16")], "computes in float16"),
        (lambda: [layers.LSTM(4, recurrent_activation="hard_sigmoid")], "hard_sigmoid"),
        (lambda: [layers.LSTM(4), layers.Dense(2, "selu")], "selu"),
    ],
)
def test_unsupported_layers_are_refused_by_name(stack, reason):
    with pytest.raises(InputError, match=reason):
        Model.from_keras(sequential(stack(), steps=3))


def test_arithmetic_between_layers_is_refused_though_random_input_would_not_show_it():
    inputs = keras.Input((None, 3))
    with pytest.raises(InputError, match="NanToNum"):
        Model.from_keras(keras.Model(inputs, layers.LSTM(4)(keras.ops.nan_to_num(inputs))))


def test_a_layer_may_be_used_twice_though_random_input_would_not_show_it():
    keras.utils.set_random_seed(0)
    x, twice, relu = keras.Input((None, 3)), layers.Dense(3), layers.ReLU()
    y = layers.Rescaling(-1.0, 30.0)(relu(layers.GRU(4, "relu")(twice(twice(x)))))
    source, large = keras.Model(x, relu(y)), 1e4 * noise(20)
    expected = keras_output(source, large)
    assert not expected.all()
    with Engine(Model.from_keras(source)) as engine:
        assert not np.stack(engine.run(list(large)))[:, -1][expected == 0].any()
    assert_gives(Model.from_keras(source), noise(), keras_output(source, noise()))


def test_a_function_is_known_by_its_curve_and_not_by_its_name():
    def with_limit(limit):
        def relu(x):
            return keras.activations.relu(x, max_value=limit)

        return sequential([layers.Dense(2, relu), layers.GRU(2)])

    source = with_limit(None)
    assert_gives(Model.from_keras(source), noise(), keras_output(source, noise()))
    with pytest.raises(InputError, match="relu of your own"):
        Model.from_keras(with_limit(125.0))


def test_dropout_left_on_fails_the_check():
    class Always(layers.Dropout):
        def call(self, inputs):
            return super().call(inputs, training=True)

    Always.__name__ = "Dropout"
    with pytest.raises(InputError, match="failed its check"):
        Model.from_keras(sequential([layers.LSTM(4), Always(0.5)]))


def test_stacked_cells():
    source = sequential([layers.RNN([layers.LSTMCell(4), layers.GRUCell(2)])])
    assert_gives(Model.from_keras(source), noise(), keras_output(source, noise()))


def test_files_are_loaded_in_safe_mode_only(tmp_path, monkeypatch):
    source = sequential([layers.LSTM(4), layers.Lambda(lambda x: x + 1)], steps=2)
    source.save(tmp_path / "net.keras")
    with pytest.raises(InputError, match="safe mode"):
        Model.from_keras(tmp_path / "net.keras")
    (tmp_path / "net.h5").write_bytes(b"\x89HDF")
    with pytest.raises(InputError, match=r"not a \.keras or \.h5 file"):
        Model.from_keras(tmp_path / "net.h5")
    monkeypatch.setattr(keras, "__version__", "3.9.2")
    with pytest.raises(InputError, match="cannot load a file safely"):
        Model.from_keras(tmp_path / "net.keras")
