"""ONNX's LSTM, GRU and RNN operators as layers."""

from typing import Any

import numpy as np

from tsbatch.model.importers.conversion import Unsupported
from tsbatch.model.importers.layers import Array, plain_cell, reordered
from tsbatch.model.network import GRU, LSTM

_DEFAULTS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}


def onnx_cells(
    kind: str,
    settings: dict[str, Any],
    weight: Array,
    recurrence: Array,
    bias: Array | None,
    peepholes: Array | None,
) -> list[LSTM | GRU]:
    """One for each direction."""
    if peepholes is not None and peepholes.any():
        raise Unsupported("an LSTM with peepholes", "tsbatch's cells have none")
    for option in ("clip", "input_forget"):
        if settings.get(option):
            raise Unsupported(f"an {kind} with {option}", "tsbatch's cells have no such option")
    count, directions = len(_DEFAULTS[kind]), len(weight)
    given = [name.decode().lower() for name in settings.get("activations", [])]
    names = given or _DEFAULTS[kind] * directions
    biases = np.zeros((directions, 2 * weight.shape[1])) if bias is None else bias
    return [
        _cell(kind, settings, names[at * count :][:count], weight[at], recurrence[at], biases[at])
        for at in range(directions)
    ]


def _cell(
    kind: str, settings: dict[str, Any], names: list[Any], weight: Array, hidden: Array, bias: Array
) -> LSTM | GRU:
    gates, own = ("sigmoid", names) if kind == "RNN" else (names[0], names[1:])
    if gates != "sigmoid" or {*own} not in ({"tanh"}, {"relu"}):
        raise Unsupported(
            f"an {kind} with the activations {', '.join(names)}",
            "gates must use sigmoid, and the cell tanh or relu",
        )
    biases = bias.reshape(2, -1)
    if kind == "RNN":
        return plain_cell(weight, hidden, biases.sum(0), own[0])
    if kind == "LSTM":
        w, u, b = (reordered(x, "iofg", "ifgo") for x in (weight, hidden, biases.sum(0)))
        return LSTM(w, u, b, activation=own[0])
    w, u, b, c = (reordered(x, "zrn", "rzn") for x in (weight, hidden, *biases))
    return GRU(w, u, b, c, bool(settings.get("linear_before_reset")), own[0])
