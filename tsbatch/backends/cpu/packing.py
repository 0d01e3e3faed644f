"""A network prepared for the CPU kernel: packed weights and a list of operations on a row.

A step has one row of floats that holds its input, gates, new state and output, and it reads the
old state from the row of the step before. The two may be the same row. The shape of the network is
data here, not code, so one compilation of the kernel serves every model.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, get_args

import numpy as np

from tsbatch.arrays import Float32s, Ints, Records
from tsbatch.backends.cpu import pairing, quantising
from tsbatch.backends.cpu.host import INTEGER_BITS, LANES, TILE_VECTORS
from tsbatch.backends.cpu.panels import panel_routine
from tsbatch.backends.cpu.sampling import DISTRIBUTIONS, feedback_routines
from tsbatch.model.network import GRU, LSTM, Activation, ActivationName, Dense, Feedback, Network

OPERATION = np.dtype(
    [
        ("code", np.int64),
        ("source", np.int64),  # source, target and state are columns of a row
        ("target", np.int64),
        ("looks_back", np.int64),  # whether `state`, or else `source`, is in the row before
        ("state", np.int64),
        ("recurrence", np.int64),  # how many operations, from this one on, must go step by step
        ("depth", np.int64),  # words read by AFFINE, DOT, COPY_FOR_PAIRING and QUANTISE
        ("bits", np.int64),  # of the integers that QUANTISE writes
        ("quads", np.int64),  # how many groups of four words begin with a Winograd pair
        ("width", np.int64),  # words written; whole vectors, except by ACTIVATE and QUANTISE
        ("routine", np.int64),  # the address of the code for an AFFINE or a CALL
        ("panels", np.int64),
        ("panel_vectors", np.int64),
        ("wider_panels", np.int64),  # how many of the first panels have one vector more
        ("weights", np.int64),  # address
        ("bias", np.int64),  # address, or 0 to add to the target
        ("activation", np.int64),  # index into ACTIVATIONS
        ("alpha", np.float64),  # an activation's slope, DOT's bias, or a copy's scale
    ]
)
AFFINE, DOT, COPY_FOR_PAIRING, QUANTISE, ACTIVATE = range(5)
LSTM_CELL, GRU_CELL, GRU_RESET, GRU_CELL_ALREADY_RESET, CALL = range(5, 10)
ACTIVATIONS: tuple[ActivationName, ...] = get_args(ActivationName)
_CACHE_LINE = 16  # floats
_FEWEST_WEIGHTS_TO_QUANTISE = 2048
_LEAST_DEPTH_TO_QUANTISE = 24


class OperationList(NamedTuple):
    body: Records
    head: Records
    """The layers after the last cell. They hold no state, so run only where the output is used."""
    state_columns: Ints
    """Where each float of a state row lives in a slot's row. The input is at column 0."""
    inputs: int
    outputs: int
    output_column: int


class _Operand(NamedTuple):
    column: int
    looks_back: bool = False
    pairing_scale: float | None = None
    rounding: quantising.Rounding | None = None


class PackedWeights:
    """Builds the operation list, and owns the weights that the operations point at."""

    def __init__(self, network: Network, bits: int = 0) -> None:
        """With `bits`, products that gain by it are done in integers of that size."""
        self._bits = bits
        self._unlimited = {0}  # columns that can grow without limit, with the inputs or with time
        self._operations: list[dict[str, float]] = []
        self._bounded: set[int] = set()  # columns whose values lie within ±1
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
                case Feedback():
                    column, body = self._feedback(layer, column), len(self._operations)
        if network.can_feed_back:
            self._state_columns += range(column, column + network.outputs)

        operations = np.zeros(len(self._operations), OPERATION)
        for operation, fields in zip(operations, self._operations, strict=True):
            for name, value in fields.items():
                operation[name] = value
        states = np.array(self._state_columns, np.int64)
        self.operation_list = OperationList(
            operations[:body], operations[body:], states, network.inputs, network.outputs, column
        )

    @property
    def is_quantised(self) -> bool:
        return any(fields["code"] == QUANTISE for fields in self._operations)

    def new_rows(self, count: int) -> Float32s:
        # An odd number of cache lines keeps the rows of a tile out of each other's cache sets.
        lines = -(-self._columns // _CACHE_LINE) | 1
        return _aligned_zeros(count * lines * _CACHE_LINE).reshape(count, -1)

    def _dense(self, layer: Dense, x: int) -> int:
        y = self._reserve(len(layer.bias))
        outputs, depth = layer.weight.shape
        if x in self._unlimited:
            self._unlimited.add(y)
        if outputs == 1 and depth % LANES == 0:  # a tile would use one lane of each vector
            weights = self._keep(layer.weight[0])
            self._emit(DOT, x, y, depth=depth, weights=weights, alpha=layer.bias[0])
        else:
            self._affine(self._operand(x, layer.weight, pairs=False), y, layer.weight, layer.bias)
        return y

    def _activation(self, layer: Activation, x: int, width: int) -> int:
        y = self._reserve(width)
        function = ACTIVATIONS.index(layer.name)
        if layer.name in ("tanh", "sigmoid", "softmax"):
            self._bounded.add(y)
        elif x in self._unlimited:
            self._unlimited.add(y)
        self._emit(ACTIVATE, x, y, width=width, activation=function, alpha=layer.alpha)
        return y

    def _lstm(self, layer: LSTM, x: int) -> int:
        h, c = map(self._reserve_state, layer.state_widths)
        cell_output = h if layer.projection is None else self._reserve(layer.units)
        if layer.activation == "tanh":
            self._bounded.add(cell_output)
        else:
            self._unlimited |= {cell_output, h}
        source = self._operand(x, layer.input_weight)
        self._affine(source, self._gates, layer.input_weight, layer.bias, gates=4)
        with self._recurrence():
            source = self._operand(h, layer.hidden_weight, looks_back=True)
            self._affine(source, self._gates, layer.hidden_weight, None, gates=4)
            self._cell(LSTM_CELL, layer, cell_output, c)
            if (projection := layer.projection) is not None:
                source = self._operand(cell_output, projection, pairs=False)
                self._affine(source, h, projection, np.zeros_like(projection[:, 0]))
        return h

    def _gru(self, layer: GRU, x: int) -> int:
        """The gate columns hold reset, update, and the candidate's input and hidden parts."""
        h = self._reserve_state(layer.units)
        limit = self._bounded if layer.activation == "tanh" else self._unlimited
        limit.add(h)
        units, candidate = _padded(layer.units), 2 * layer.units
        bias = layer.input_bias.copy()
        bias[:candidate] += layer.hidden_bias[:candidate]
        source = self._operand(x, layer.input_weight)
        self._affine(source, self._gates, layer.input_weight, bias, gates=3)
        with self._recurrence():
            source = self._operand(h, layer.hidden_weight, looks_back=True)
            self._affine(source, self._gates, layer.hidden_weight[:candidate], None, gates=2)
            weight, bias = layer.hidden_weight[candidate:], layer.hidden_bias[candidate:]
            if not layer.reset_after:
                reset = self._reserve(layer.units)
                limit.add(reset)
                self._cell(GRU_RESET, layer, reset, h)
                source = self._operand(reset, weight, pairs=False)
            self._affine(source, self._gates + 3 * units, weight, bias)
            self._cell(GRU_CELL if layer.reset_after else GRU_CELL_ALREADY_RESET, layer, h, h)
        return h

    def _feedback(self, layer: Feedback, x: int) -> int:
        """`sampling.py` says what the fields mean. All of a step now depends on the one before."""
        y, state = self._reserve(layer.columns), self._reserve_state(*layer.state_widths)
        read, draw = (routine.address for routine in feedback_routines(OPERATION))
        lags = np.array(layer.lags)[:, None]
        places = np.where(lags, (lags - 1) * layer.columns + np.arange(layer.columns), -1).ravel()
        shared = {"looks_back": True, "state": state}
        sizes = {"width": layer.columns, "depth": layer.parameters, "panels": layer.draws}
        levels = self._keep(np.array(layer.probabilities, np.float32))
        kind = DISTRIBUTIONS.index(layer.distribution)
        self._emit(CALL, x, y, routine=draw, activation=kind, weights=levels, **sizes, **shared)
        weights = self._keep(places.astype(np.float32))
        self._emit(CALL, 0, 0, routine=read, width=len(places), weights=weights, **shared)
        self._operations.insert(0, self._operations.pop())
        self._operations[0]["recurrence"] = len(self._operations)
        return y

    def _cell(self, code: int, layer: LSTM | GRU, target: int, state: int) -> None:
        units, function = _padded(layer.units), ACTIVATIONS.index(layer.activation)
        fields = {"width": units, "state": state, "activation": function}
        self._emit(code, self._gates, target, looks_back=True, **fields)

    @contextmanager
    def _recurrence(self) -> Iterator[None]:
        """Mark the operations emitted inside as sequential. Others can take many steps at once."""
        first = len(self._operations)
        yield
        self._operations[first]["recurrence"] = len(self._operations) - first

    def _operand(
        self, column: int, weight: Float32s, looks_back: bool = False, pairs: bool = True
    ) -> _Operand:
        """What a product with `weight` reads: the column, or a quantised or paired copy of it."""
        if rounding := self._rounding(column, weight):
            copy, factors = self._reserve(weight.shape[1]), _pad_gates(rounding.factors, 1)
            sizes = {"depth": weight.shape[1], "width": rounding.words, "bits": rounding.bits}
            sizes["quads"] = rounding.quads
            scaling = {"weights": self._keep(factors), "alpha": 1 / rounding.largest}
            self._emit(QUANTISE, column, copy, looks_back=looks_back, **sizes, **scaling)
            return _Operand(copy, rounding=rounding)
        scale = pairing.scale_for(weight) if pairs and column in self._bounded else None
        if scale is None:
            return _Operand(column, looks_back)
        depth = weight.shape[1]
        copy = self._reserve(depth + pairing.EXTRA_INPUTS)
        fields = {"depth": depth, "quads": pairing.quads_in(depth), "looks_back": looks_back}
        self._emit(COPY_FOR_PAIRING, column, copy, alpha=scale, **fields)
        return _Operand(copy, pairing_scale=scale)

    def _rounding(self, column: int, weight: Float32s) -> quantising.Rounding | None:
        """Only values within ±1 are rounded to 8 bits.

        Unlimited ones are not rounded at all, since one large value would round the others to zero.
        """
        is_bounded = column in self._bounded
        bits = self._bits if is_bounded else 16
        is_small = (
            weight.size < _FEWEST_WEIGHTS_TO_QUANTISE or weight.shape[1] < _LEAST_DEPTH_TO_QUANTISE
        )
        if is_small or column in self._unlimited or not {bits, self._bits} <= {*INTEGER_BITS}:
            return None
        return quantising.Rounding.of(weight, bits, is_bounded)

    def _affine(
        self, source: _Operand, target: int, weight: Float32s, bias: Float32s | None, gates: int = 1
    ) -> None:
        """Weights are cut into even panels that fit a tile, each stored in the order it is read."""
        fields: dict[str, float] = {"looks_back": source.looks_back}
        if source.pairing_scale:
            fields["quads"] = pairing.quads_in(weight.shape[1])
            weight = pairing.paired_weights(weight, source.pairing_scale)
        if source.rounding:
            fields["quads"] = source.rounding.quads
            weight = quantising.quantised_weights(weight, source.rounding)
        bits = source.rounding.bits if source.rounding else 0
        fields["routine"] = panel_routine(OPERATION, bits).address
        weight = _pad_gates(weight, gates)
        vectors = weight.reshape(-1, LANES, weight.shape[1])
        panels = np.array_split(vectors, -(-len(vectors) // TILE_VECTORS))
        fields["panels"] = len(panels)
        fields["panel_vectors"], fields["wider_panels"] = divmod(len(vectors), len(panels))
        flat = [panel.transpose(2, 0, 1).ravel() for panel in panels]
        fields["weights"] = self._keep(np.concatenate(flat))
        fields["bias"] = 0 if bias is None else self._keep(_pad_gates(bias, gates))
        fields["width"], fields["depth"] = weight.shape
        self._emit(AFFINE, source.column, target, **fields)

    def _emit(self, code: int, source: int, target: int, **fields: float) -> None:
        self._operations.append({"code": code, "source": source, "target": target, **fields})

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
