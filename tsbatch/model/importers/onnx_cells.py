"""ONNX's LSTM and GRU operators as layers."""

from typing import Any

import numpy as np

from tsbatch.model.importers.conversion import BIDIRECTIONAL, Unsupported
from tsbatch.model.importers.layers import Array, reordered
from tsbatch.model.network import GRU, LSTM


def onnx_cell(
    kind: str,
    settings: dict[str, Any],
    weight: Array,
    recurrence: Array,
    bias: Array | None,
    peepholes: Array | None,
) -> LSTM | GRU:
    direction = settings.get("direction", b"forward").decode()
    if direction != "forward":
        raise Unsupported(f"a {direction} {kind}", BIDIRECTIONAL)
    if peepholes is not None and peepholes.any():
        raise Unsupported("an LSTM with peepholes", "tsbatch's cells have none")
    for option in ("clip", "input_forget"):
        if settings.get(option):
            raise Unsupported(f"an {kind} with {option}", "tsbatch's cells have no such option")
    names = [name.decode().lower() for name in settings.get("activations", [b"sigmoid", b"tanh"])]
    if names[0] != "sigmoid" or set(names[1:]) not in ({"tanh"}, {"relu"}):
        raise Unsupported(
            f"an {kind} with the activations {', '.join(names)}",
            "gates must use sigmoid, and the cell tanh or relu",
        )
    biases = np.zeros((2, weight.shape[1])) if bias is None else bias.reshape(2, -1)
    if kind == "LSTM":
        w, u, b = (reordered(x, "iofg", "ifgo") for x in (weight[0], recurrence[0], biases.sum(0)))
        return LSTM(w, u, b, activation=names[1])
    w, u, b, c = (reordered(x, "zrn", "rzn") for x in (weight[0], recurrence[0], *biases))
    return GRU(w, u, b, c, bool(settings.get("linear_before_reset")), names[1])
