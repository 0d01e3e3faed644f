"""Rebuild the Keras 2 files here, in an environment with tensorflow and tf_keras.

They were made with TensorFlow 2.22.1 and tf_keras 2.22.0.
"""

from pathlib import Path

import numpy as np
import tf_keras as keras
from tf_keras import layers

EVERY = {"return_sequences": True}


def chain():
    stack = [layers.LSTM(4, input_shape=(8, 3), **EVERY), layers.Dropout(0.2), layers.GRU(3)]
    return keras.Sequential([*stack, layers.BatchNormalization(), layers.Dense(2)])


def stages():
    x = keras.Input((8, 3))
    y = layers.Bidirectional(layers.SimpleRNN(2, **EVERY))(layers.Conv1D(3, 2)(x))
    y, *state = layers.LSTM(3, return_state=True)(y)
    y = layers.LSTM(3, **EVERY)(layers.RepeatVector(2)(y), initial_state=state)
    return keras.Model(x, layers.TimeDistributed(layers.Dense(1))(y))


def nested():
    x = keras.Input((8, 3))
    encoder = keras.Sequential([layers.BatchNormalization(), layers.GRU(2, **EVERY)])
    y = layers.Attention(use_scale=True)([y := encoder(x), y])
    y, *state = layers.Bidirectional(layers.GRU(1, return_state=True, **EVERY))(y)
    y = layers.Bidirectional(layers.GRU(1, **EVERY))(y, initial_state=state)
    y = layers.MultiHeadAttention(2, 2)(y, y)
    return keras.Model(x, keras.Sequential([layers.Flatten(), layers.Dense(2)])(y))


def branches():
    """Keras 3 lists the two Dense layers the other way round."""
    x = keras.Input((8, 3))
    values, keys = layers.Dense(2)(x), layers.Dense(2)(x)
    return keras.Model(x, layers.GRU(2)(layers.MultiHeadAttention(1, 2)(x, values, keys)))


rng, folder = np.random.default_rng(0), Path(__file__).parent
inputs, outputs = rng.normal(size=(3, 8, 3)).astype(np.float32), {}
for make in chain, stages, nested, branches:
    model = make()
    model.set_weights([rng.uniform(0.1, 0.5, own.shape) for own in model.weights])
    model.compile("adam", "mse")
    model.save(folder / f"keras2_{make.__name__}.h5")
    outputs[make.__name__] = model(inputs).numpy()
np.savez(folder / "keras2.npz", inputs=inputs, **outputs)
