"""Keras on its torch backend, and stacks of layers to try."""

import os
from importlib import import_module

import numpy as np

os.environ["KERAS_BACKEND"] = "torch"
keras = import_module("keras")
layers = keras.layers

EVERY = {"return_sequences": True}
STACKS = {
    "lstm": lambda: [layers.LSTM(5, **EVERY), layers.Dropout(0.5), layers.LSTM(4), layers.Dense(2)],
    "gru": lambda: [layers.GRU(5, **EVERY), layers.GRU(3, **EVERY), layers.Dense(2, "sigmoid")],
    "reset before": lambda: [layers.GRU(5, reset_after=False), layers.Dense(2, "softmax")],
    "relu cells": lambda: [layers.LSTM(5, "relu", **EVERY), layers.GRU(4, "relu")],
    "no bias": lambda: [
        layers.GRU(5, use_bias=False, **EVERY),
        layers.LSTM(4, use_bias=False, **EVERY),
        layers.TimeDistributed(layers.Dense(2, use_bias=False)),
    ],
    "input layers": lambda: [
        layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6]),
        layers.Dense(4, "tanh"),
        layers.LSTM(5),
        layers.BatchNormalization(),
        layers.Rescaling(3.0, 1.0),
    ],
    "mlp": lambda: [
        layers.GRU(4),
        *(layers.Dense(4, name) for name in ("gelu", "swish", "elu", "leaky_relu", "softplus")),
        layers.Dense(4),
        layers.LeakyReLU(0.1),
        layers.Dense(4, "relu"),
        layers.Activation("log_softmax"),
    ],
}


def sequential(stack, steps=None):
    """With random biases too, since Keras's zeros would hide a misplaced one."""
    model = keras.Sequential([keras.Input((steps, 3)), *stack])
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.4, weight.shape).astype(np.float32))
    return model


def keras_output(model, x):
    return model(x).detach().numpy()
