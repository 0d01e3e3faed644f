"""A network prepared for the Triton kernel: packed weights, and stages to compile into it."""

from dataclasses import dataclass, replace

import numpy as np

from tsbatch.arrays import Float32s
from tsbatch.model.network import GRU, LSTM, Activation, Dense, Network

CHUNK = 16
"""The least size of `tl.dot` in every direction. Products take this many inputs at a time."""
GATES = 4
"""A GRU has four too, since its candidate's sums over x and over h are kept apart."""
# Each program reads all the weights on every tick, which stops paying once they outgrow the caches.
WIDEST, MOST_LAYERS = 256, 12
_WIDEST_PANEL = 256


@dataclass(frozen=True)
class Stage:
    """Reads the output of the stage before it, and writes `width` columns from `target` on."""

    kind: str
    """lstm, gru, dense or activation."""
    is_state: bool
    """Whether those columns are in the new state row, and not in the lane's scratch row."""
    target: int
    width: int
    block: int
    """How many of them are computed at once."""
    activation: str = ""
    alpha: float = 0.0
    depth: int = 0
    hidden: int = 0
    """The column of h in a state row. An LSTM's c follows it."""
    hidden_depth: int = 0
    weights: int = 0
    """An offset into the packed weights."""
    input_rows: int = 0
    rows: int = 0
    """Of weights in a panel: `input_rows` for x and the rest for h, each padded to whole chunks."""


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
        self._stages: list[Stage] = []
        self._panels: list[Float32s] = []
        self._state = self._scratch = 0
        for layer, width in zip(network.layers, network.widths[1:], strict=True):
            match layer:
                case Dense():
                    self._add(self._stage("dense", width), layer.bias, layer.weight)
                case Activation():
                    self._activation(layer, width)
                case LSTM():
                    self._lstm(layer)
                case GRU():
                    self._gru(layer)
        self.weights = np.concatenate(self._panels)
        sizes = network.inputs, network.outputs, network.state_size, self._state, self._scratch
        self.config = KernelConfig(tuple(self._stages), *sizes)

    def _activation(self, layer: Activation, width: int) -> None:
        last = self._stages[-1] if self._stages else None
        if layer.name in ("softmax", "log_softmax"):
            stage = replace(self._stage("activation", width), block=_power_of_two(width))
        elif last and last.kind == "dense" and not (last.activation or last.is_state):
            stage = self._stages.pop()  # applied before the store, to save a pass over memory
        else:
            stage = self._stage("activation", width)
        self._stages.append(replace(stage, activation=layer.name, alpha=float(layer.alpha)))

    def _lstm(self, layer: LSTM) -> None:
        cell = self._stage("lstm", layer.units, is_state=layer.projection is None)
        cell = replace(cell, activation=layer.activation)
        self._add(cell, layer.bias, layer.input_weight, layer.hidden_weight)
        if layer.projection is not None:
            projection = self._stage("dense", len(layer.projection), is_state=True)
            self._add(projection, np.zeros(projection.width, np.float32), layer.projection)
        self._state += sum(layer.state_widths)

    def _gru(self, layer: GRU) -> None:
        def with_zero_gate(array: Float32s, gate: int) -> Float32s:
            return np.insert(array, [gate * layer.units] * layer.units, 0, axis=0)

        cell = replace(self._stage("gru", layer.units, is_state=True), activation=layer.activation)
        bias = with_zero_gate(layer.input_bias, 3) + with_zero_gate(layer.hidden_bias, 2)
        weights = with_zero_gate(layer.input_weight, 3), with_zero_gate(layer.hidden_weight, 2)
        self._add(cell, bias, *weights)
        self._state += layer.units

    def _stage(self, kind: str, width: int, is_state: bool = False) -> Stage:
        target = self._state if is_state else self._scratch
        self._scratch += 0 if is_state else width + -width % CHUNK
        widest = _WIDEST_PANEL // (GATES if kind in ("lstm", "gru") else 1)
        block = min(_power_of_two(width), widest)
        return Stage(kind, is_state, target, width, block, hidden=self._state)

    def _add(self, stage: Stage, bias: Float32s, *weights: Float32s) -> None:
        """Pack a panel for each block of units: a row of biases, then a row for each input.

        A panel's columns go gate by gate, so that one GPU thread holds all the gates of a unit.
        """
        parts = [_pad(weight, CHUNK).T for weight in weights]
        rows = np.vstack([bias, *parts])
        by_gate = _pad(rows.reshape(len(rows), -1, stage.width), stage.block)
        panels = by_gate.reshape(*by_gate.shape[:2], -1, stage.block).transpose(2, 0, 1, 3)
        stage = replace(
            stage,
            depth=weights[0].shape[1],
            hidden_depth=sum(weight.shape[1] for weight in weights[1:]),
            weights=sum(map(len, self._panels)),
            input_rows=len(parts[0]),
            rows=len(rows) - 1,
        )
        self._stages.append(stage)
        self._panels.append(panels.ravel())


def _pad(array: Float32s, multiple: int) -> Float32s:
    """With zeros after its last axis, up to a multiple."""
    return np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % multiple)])


def _power_of_two(width: int) -> int:
    return max(1 << (width - 1).bit_length(), CHUNK)
