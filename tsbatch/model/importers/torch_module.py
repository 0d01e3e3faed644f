"""Reading a live PyTorch module."""

from typing import Any

import numpy as np

from tsbatch.model.network import GRU, LSTM, Dense, Layer, Network


def read_module(rnn: Any, head: Any) -> Network:
    weights = {k: v.detach().cpu().float().numpy().copy() for k, v in rnn.named_parameters()}
    layers: list[Layer] = []
    for n in range(rnn.num_layers):
        w, u = weights[f"weight_ih_l{n}"], weights[f"weight_hh_l{n}"]
        zero = np.zeros(len(w), np.float32)
        b, c = weights.get(f"bias_ih_l{n}", zero), weights.get(f"bias_hh_l{n}", zero)
        projection = weights.get(f"weight_hr_l{n}")
        layers.append(LSTM(w, u, b + c, projection) if rnn.mode == "LSTM" else GRU(w, u, b, c))
    if head is not None:
        w = head.weight.detach().numpy().copy()
        b = np.zeros(len(w), np.float32) if head.bias is None else head.bias.detach().numpy().copy()
        layers.append(Dense(w, b))
    return Network(rnn.input_size, tuple(layers))
