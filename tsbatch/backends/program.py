"""A network translated for the CPU kernel: packed weights and a list of operations on a row.

A step has one row of floats that holds its input, gates, new state and output, and it reads the
old state from the row of the step before. The two may be the same row. The shape of the network is
data here, not code, so one compilation of the kernel serves every model.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, get_args

import numpy as np

from tsbatch.arrays import Float32s, Ints, Records
from tsbatch.backends.intrinsics import LANES, TILE_VECTORS
from tsbatch.model.network import GRU, LSTM, Activation, ActivationName, Dense, Network

OPERATION = np.dtype(
    [
        ("code", np.int64),
        ("source", np.int64),  # source and target are columns of the row
        ("target", np.int64),
        ("state", np.int64),  # a column of the row before
        ("recurrence", np.int64),  # how many operations, from this one on, must go step by step
        ("depth", np.int64),  # floats read by an affine operation
        ("width", np.int64),  # floats written; whole vectors, except by ACTIVATE
        ("weights", np.int64),  # address
        ("bias", np.int64),  # address, or 0 to add to the target
        ("activation", np.int64),  # index into ACTIVATIONS
        ("alpha", np.float64),
    ]
)
AFFINE, AFFINE_OF_STATE, ACTIVATE, LSTM_CELL, GRU_CELL, GRU_RESET, GRU_CELL_ALREADY_RESET = range(7)
ACTIVATIONS: tuple[ActivationName, ...] = get_args(ActivationName)
PANEL = TILE_VECTORS * LANES
_CACHE_LINE = 16  # floats


class Program(NamedTuple):
    body: Records
    head: Records
    """Leaves the state alone, so it is skipped at steps whose output nobody reads."""
    state_columns: Ints
    """Where each float of a state row lives in a slot's row. The input is at column 0."""
    inputs: int
    outputs: int
    output_column: int


class Translation:
    """Builds a program, and owns the weights that its operations point at."""

    def __init__(self, network: Network) -> None:
        self._operations: list[tuple[float, ...]] = []
        self._recurrences: dict[int, int] = {}
        self._buffers: list[Float32s] = []
        self._state_columns: list[int] = []
        self._columns = 0

        column = self._reserve(network.inputs)
        cells = [layer for layer in network.layers if isinstance(layer, LSTM | GRU)]
        self._gates = self._reserve(4 * max(_padded(cell.units) for cell in cells))
        body = 0
        for layer, width in zip(network.layers, network.widths[1:], strict=True):
            match layer:
                case Dense():
                    column = self._dense(layer, column)
                case Activation():
                    column = self._activation(layer, column, width)
                case LSTM():
                    column, body = self._lstm(layer, column), len(self._operations)
                case GRU():
                    column, body = self._gru(layer, column), len(self._operations)
        if network.can_feed_back:
            self._state_columns += range(column, column + network.outputs)

        operations = np.array(self._operations, OPERATION)
        for first, count in self._recurrences.items():
            operations["recurrence"][first] = count
        states = np.array(self._state_columns, np.int64)
        self.program = Program(
            operations[:body], operations[body:], states, network.inputs, network.outputs, column
        )

    def new_rows(self, count: int) -> Float32s:
        # An odd number of cache lines keeps the rows of a tile out of each other's cache sets.
        lines = -(-self._columns // _CACHE_LINE) | 1
        return _aligned_zeros(count * lines * _CACHE_LINE).reshape(count, -1)

    def _dense(self, layer: Dense, x: int) -> int:
        y = self._reserve(len(layer.bias))
        self._affine(x, y, layer.weight, layer.bias)
        return y

    def _activation(self, layer: Activation, x: int, width: int) -> int:
        y = self._reserve(width)
        self._emit(ACTIVATE, x, y, width, activation=layer.name, alpha=layer.alpha)
        return y

    def _lstm(self, layer: LSTM, x: int) -> int:
        h, c = map(self._reserve_state, layer.state_widths)
        cell_output = h if layer.projection is None else self._reserve(layer.units)
        self._affine(x, self._gates, layer.input_weight, layer.bias, gates=4)
        with self._recurrence():
            self._affine(h, self._gates, layer.hidden_weight, None, 4, AFFINE_OF_STATE)
            units = _padded(layer.units)
            self._emit(LSTM_CELL, self._gates, cell_output, units, c, activation=layer.activation)
            if (projection := layer.projection) is not None:
                self._affine(cell_output, h, projection, np.zeros_like(projection[:, 0]))
        return h

    def _gru(self, layer: GRU, x: int) -> int:
        """The gate columns hold reset, update, and the candidate's input and hidden parts."""
        h = self._reserve_state(layer.units)
        units, candidate = _padded(layer.units), 2 * layer.units
        bias = layer.input_bias.copy()
        bias[:candidate] += layer.hidden_bias[:candidate]
        self._affine(x, self._gates, layer.input_weight, bias, gates=3)
        with self._recurrence():
            self._affine(h, self._gates, layer.hidden_weight[:candidate], None, 2, AFFINE_OF_STATE)
            hidden, product, cell = h, AFFINE_OF_STATE, GRU_CELL
            if not layer.reset_after:
                hidden, product, cell = self._reserve(layer.units), AFFINE, GRU_CELL_ALREADY_RESET
                self._emit(GRU_RESET, self._gates, hidden, units, h)
            weight, bias = layer.hidden_weight[candidate:], layer.hidden_bias[candidate:]
            self._affine(hidden, self._gates + 3 * units, weight, bias, code=product)
            self._emit(cell, self._gates, h, units, h, activation=layer.activation)
        return h

    @contextmanager
    def _recurrence(self) -> Iterator[None]:
        """What is emitted within needs the step before. All else can do many steps at once."""
        first = len(self._operations)
        yield
        self._recurrences[first] = len(self._operations) - first

    def _affine(
        self,
        source: int,
        target: int,
        weight: Float32s,
        bias: Float32s | None,
        gates: int = 1,
        code: int = AFFINE,
    ) -> None:
        """Weights are cut into panels a tile wide, each stored in the order it is read."""
        weight = _pad_gates(weight, gates)
        panels = [weight[top : top + PANEL].T.ravel() for top in range(0, len(weight), PANEL)]
        weights = self._keep(np.concatenate(panels))
        biases = 0 if bias is None else self._keep(_pad_gates(bias, gates))
        width, depth = weight.shape
        self._emit(code, source, target, width, depth=depth, weights=weights, bias=biases)

    def _emit(
        self,
        code: int,
        source: int,
        target: int,
        width: int,
        state: int = 0,
        *,
        depth: int = 0,
        weights: int = 0,
        bias: int = 0,
        activation: ActivationName = "tanh",
        alpha: float = 0.0,
    ) -> None:
        function = ACTIVATIONS.index(activation)
        self._operations.append(
            (code, source, target, state, 0, depth, width, weights, bias, function, alpha)
        )

    def _reserve(self, width: int) -> int:
        column = self._columns
        self._columns += _padded(width)
        return column

    def _reserve_state(self, width: int) -> int:
        column = self._reserve(width)
        self._state_columns += range(column, column + width)
        return column

    def _keep(self, values: Float32s) -> int:
        buffer = _aligned_zeros(len(values))
        buffer[:] = values
        self._buffers.append(buffer)
        return buffer.ctypes.data


def _padded(width: int) -> int:
    return -(-width // LANES) * LANES


def _pad_gates(array: Float32s, gates: int) -> Float32s:
    """Fill each gate up to whole vectors. The extra units are computed but never read."""
    units, rest = len(array) // gates, array.shape[1:]
    padded = np.zeros((gates, _padded(units), *rest), np.float32)
    padded[:, :units] = array.reshape(gates, units, *rest)
    return padded.reshape(-1, *rest)


def _aligned_zeros(size: int) -> Float32s:
    memory = np.zeros(size + _CACHE_LINE, np.float32)
    start = -(memory.ctypes.data // memory.itemsize) % _CACHE_LINE
    return memory[start : start + size]
