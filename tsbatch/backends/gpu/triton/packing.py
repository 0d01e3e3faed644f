"""A network prepared for the Triton kernel: packed weights, and stages to compile into it.

Each lane has a scratch row, which holds the new state and then the other layers' outputs.
"""

from dataclasses import dataclass, replace

import numpy as np

from tsbatch.arrays import Float32s
from tsbatch.model.network import GRU, LSTM, Activation, Dense, Network

CHUNK = 16
"""The least size of `tl.dot` in every direction. Products take this many inputs at a time."""
GATES = 4
"""A unit's gates are adjacent columns, so that one GPU thread holds all of them."""
# Each program reads all the weights on every tick, which stops paying once they outgrow the caches.
WIDEST, MOST_LAYERS = 256, 12
_WIDEST_BLOCK = 64


@dataclass(frozen=True)
class Stage:
    """Reads the output of the stage before it, and writes `width` columns from `target` on."""

    kind: str
    """lstm, gru, dense, projection (a dense layer whose output is state) or activation."""
    target: int
    width: int
    block: int
    """How many of those are computed at once."""
    activation: str = ""
    alpha: float = 0.0
    depth: int = 0
    weights: int = 0
    """An offset into the packed weights."""
    hidden: int = 0
    """The column of h in a state row. An LSTM's c follows it."""
    hidden_depth: int = 0
    hidden_weights: int = 0


@dataclass(frozen=True)
class KernelConfig:
    stages: tuple[Stage, ...]
    inputs: int
    outputs: int
    state_size: int
    layer_state: int
    """The floats of a state row that hold the layers' states. The last output may follow them."""
    scratch: int


def why_unsupported(network: Network) -> str | None:
    """Why the kernel cannot run this network, or None if it can."""
    cells = [layer for layer in network.layers if isinstance(layer, LSTM | GRU)]
    widest = max(*network.widths, *(cell.units for cell in cells))
    if widest > WIDEST:
        return f"the Triton kernel holds layers up to {WIDEST} wide, and this model has {widest}"
    if len(network.layers) > MOST_LAYERS:
        return f"the Triton kernel holds {MOST_LAYERS} layers, and this model has more"
    if any(isinstance(cell, GRU) and not cell.reset_after for cell in cells):
        return "the Triton kernel has no GRU that resets before the product"
    return None


class TritonWeights:
    def __init__(self, network: Network) -> None:
        layer_state = network.state_size - network.outputs * network.can_feed_back
        self._stages: list[Stage] = []
        self._panels: list[Float32s] = []
        self._state, self._columns = 0, _padded(layer_state)
        for layer, width in zip(network.layers, network.widths[1:], strict=True):
            match layer:
                case Dense():
                    self._dense("dense", layer.weight, layer.bias, self._reserve(width))
                case Activation():
                    self._activation(layer, width)
                case LSTM():
                    self._lstm(layer)
                case GRU():
                    self._cell("gru", layer, layer.input_bias, layer.hidden_bias, self._state)
        self.weights = np.concatenate(self._panels)
        sizes = network.inputs, network.outputs, network.state_size, layer_state, self._columns
        self.config = KernelConfig(tuple(self._stages), *sizes)

    def _dense(self, kind: str, weight: Float32s, bias: Float32s, target: int) -> None:
        (width, depth), block = weight.shape, _block(len(weight))
        weights = self._pack(weight[None], bias[None], block)
        self._stages.append(Stage(kind, target, width, block, depth=depth, weights=weights))

    def _activation(self, layer: Activation, width: int) -> None:
        before = self._stages[-1] if self._stages else None
        needs_whole_row = layer.name in ("softmax", "log_softmax")
        if before and before.kind == "dense" and not (before.activation or needs_whole_row):
            stage = self._stages.pop()  # applied before the store, to save a pass over memory
        else:
            block = _power_of_two(width) if needs_whole_row else _block(width)
            stage = Stage("activation", self._reserve(width), width, block)
        self._stages.append(replace(stage, activation=layer.name, alpha=float(layer.alpha)))

    def _lstm(self, layer: LSTM) -> None:
        h = self._state
        target = h if layer.projection is None else self._reserve(layer.units)
        self._cell("lstm", layer, layer.bias, np.zeros_like(layer.bias), target)
        if layer.projection is not None:
            self._dense("projection", layer.projection, np.zeros_like(layer.projection[:, 0]), h)

    def _cell(
        self, kind: str, layer: LSTM | GRU, bias: Float32s, hidden_bias: Float32s, target: int
    ) -> None:
        def by_gate(array: Float32s) -> Float32s:
            gates = np.zeros((GATES * layer.units, *array.shape[1:]), np.float32)
            gates[: len(array)] = array
            return gates.reshape(GATES, layer.units, *array.shape[1:])

        block = _block(layer.units)
        stage = Stage(
            kind,
            target,
            layer.units,
            block,
            layer.activation,
            depth=layer.input_weight.shape[1],
            weights=self._pack(by_gate(layer.input_weight), by_gate(bias), block),
            hidden=self._state,
            hidden_depth=layer.state_widths[0],
            hidden_weights=self._pack(by_gate(layer.hidden_weight), by_gate(hidden_bias), block),
        )
        self._stages.append(stage)
        self._state += sum(layer.state_widths)

    def _pack(self, weight: Float32s, bias: Float32s, block: int) -> int:
        """One panel for each block of units: a row of biases, then a row for each input."""
        gates, units, depth = weight.shape
        rows = np.zeros((1 + _padded(depth), _padded(units, block), gates), np.float32)
        rows[0, :units], rows[1 : 1 + depth, :units] = bias.T, weight.T
        offset = sum(map(len, self._panels))
        self._panels.append(rows.reshape(len(rows), -1, block * gates).swapaxes(0, 1).ravel())
        return offset

    def _reserve(self, width: int) -> int:
        column = self._columns
        self._columns += _padded(width)
        return column


def _padded(width: int, multiple: int = CHUNK) -> int:
    return -(-width // multiple) * multiple


def _power_of_two(width: int) -> int:
    return max(1 << (width - 1).bit_length(), CHUNK)


def _block(width: int) -> int:
    return min(_power_of_two(width), _WIDEST_BLOCK)
