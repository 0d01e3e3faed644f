"""Rebuild the ONNX files here, in an environment with tensorflow and tf2onnx.

They were made with Keras 3.16.0, TensorFlow 2.22.0 and tf2onnx 1.17.0.
"""

from pathlib import Path

import keras
import numpy as np
from keras import layers

EVERY = {"return_sequences": True}
STACKS = {
    "lstm": (
        11,
        [layers.LSTM(4, use_bias=False, **EVERY), layers.LSTM(3, "relu"), layers.Dense(2, "silu")],
    ),
    "gru": (
        None,
        [layers.GRU(4, **EVERY), layers.GRU(3, reset_after=False, **EVERY), layers.Dense(2)],
    ),
}

rng = np.random.default_rng(0)
for name, (steps, stack) in STACKS.items():
    model = keras.Sequential([keras.Input((steps, 3)), *stack])
    model.set_weights([rng.normal(0, 0.4, weight.shape) for weight in model.weights])
    model(np.zeros((1, 11, 3), np.float32))
    model.export(str(Path(__file__).with_name(f"tensorflow_{name}.onnx")), format="onnx")
