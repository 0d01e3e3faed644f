"""Following a network that is more than a chain, and writing it down as a graph.

As in `trace.py`, every element gets an id, and the network's own library moves the ids. Here each
operation that computes becomes nodes at once, for the first series alone. The other series show
which axis is the batch.

An id also tells the latest input row that its element depends on: `id % period - 1`, which is -1
if there is none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsbatch.arrays import Bools, Ints
from tsbatch.model.graph.builder import Builder, Value, join
from tsbatch.model.graph.operations import COLUMNS, FORMULAS, ROWS
from tsbatch.model.importers.conversion import Unsupported, require_finite
from tsbatch.model.importers.layers import Array, floats
from tsbatch.model.importers.selection import select
from tsbatch.model.importers.trace import FROM_ZERO, OutOfOrder
from tsbatch.model.network import GRU, LSTM, Dense, Layer

_MOST_ELEMENTS = 100_000_000


class _Block(NamedTuple):
    """The elements that one operation made."""

    value: Value | None
    """None for constants."""
    places: Array
    """Each element's flat position in the value, or else its number."""
    is_units: bool = False
    """Whether the value's columns are the inputs or a layer's outputs, and so not steps."""
    is_state: bool = False
    feed: str = ""
    """The name of an input that may only be an initial state, which is zero."""


class GraphTrace:
    def __init__(self, series: int, steps: int, inputs: int) -> None:
        self.series, self.steps, self._period = series, steps, series * steps + 1
        self.builder = Builder()
        self.codes = [0] * inputs
        """The number of categories, for each input that an embedding reads."""
        self.is_along_time = False
        """Whether a recurrent layer went from step to step, which shows that the axes are right."""
        self._blocks: list[_Block] = []
        self._starts = [0]
        self.source = self.builder.input("input", steps, inputs)
        rows = np.arange(series * steps).reshape(series, steps, 1).repeat(inputs, axis=2)
        self.input = self._record(self.source, rows, self._is_own(rows), is_units=True)

    def constant(self, values: Array) -> Ints:
        return self._append(_Block(None, np.ravel(values)), np.full(np.shape(values), -1))

    def state(self, name: str, like: Ints) -> Ints:
        return self._append(_Block(None, np.zeros(like.size), feed=name), np.full(like.shape, -1))

    def elementwise(self, name: str, *operands: Ints, alpha: float = 0.0) -> Ints:
        operands = tuple(np.broadcast_arrays(*(np.array(ids) for ids in operands)))
        rows = self._latest(np.stack(operands, axis=-1))
        own = self._is_own(rows)
        shape = self._matrix(rows, own).shape
        x, *others = (self.value(ids[own].reshape(shape), full=False) for ids in operands)
        if name in FORMULAS:
            result = x.apply(name, *others)
        else:
            result = x.apply("activation", name=name, alpha=float(alpha))
        is_units = any(self.is_along_units(ids[own].reshape(shape)[0]) for ids in operands)
        return self._record(result, rows, own, shape, is_units)

    def rowwise(self, layer: Layer, operand: Ints, axis: int = -1) -> Ints:
        require_finite([layer])
        operand = np.moveaxis(operand, axis, -1)
        rows = self._latest(operand)
        own = self._is_own(rows)
        result = self.value(operand[own]).through([layer])
        is_units = isinstance(layer, Dense) or self.is_along_units(operand[own][0])
        return np.moveaxis(self._record_rows(result, rows, own, is_units), -1, axis)

    def reduce(self, name: str, operand: Ints, axes: Sequence[int]) -> Ints:
        """The reduced axes are left out."""
        moved = np.moveaxis(operand, axes, range(-len(axes), 0))
        moved = moved.reshape(*moved.shape[: -len(axes)], -1)
        rows = self._latest(moved)
        own = self._is_own(rows)
        if len(axes) == 1 and axes[0] % operand.ndim < operand.ndim - 1:  # it saves a transpose
            is_units = self.is_along_units(moved[own][:, 0])
            result = self.value(moved[own].T).reduce(name, ROWS)
            return self._record(result, rows, own, is_units=is_units)
        return self._record(self.value(moved[own]).reduce(name, COLUMNS), rows, own)

    def product(self, left: Ints, right: Ints) -> Ints:
        """Of (..., m, k) and (..., k, n), where both depend on the input."""
        batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        left, right = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (left, right))
        ends = np.broadcast_arrays(
            self._latest(left)[..., None], self._latest(right.swapaxes(-1, -2))[..., None, :]
        )
        rows = self._latest(np.stack(ends, axis=-1) + 1)
        own = self._is_own(rows.max((-2, -1)))
        pairs = zip(left[own], right[own], strict=True)
        result = join([self.value(a).apply("matmul", self.value(b)) for a, b in pairs], ROWS)
        is_units = self.is_along_units(right[own][0, 0])
        return self._record(result, rows, self._spread(own, rows), is_units=is_units)

    def embed(self, table: Array, codes: Ints) -> Ints:
        blocks, positions = self._locate(codes)
        if blocks.any():
            raise Unsupported(
                "an embedding of computed numbers", "it must read a column of the input as it is"
            )
        for column in np.unique(positions % len(self.codes)):
            self.codes[column] = min(len(table), self.codes[column] or len(table))
        rows = self.rows_of(codes)
        own = self._is_own(rows)
        result = self.value(codes[own][:, None]).apply("embed", table=floats(table))
        return self._record_rows(result, rows, own, True)

    def recur(self, cell: LSTM | GRU, sequence: Ints, initial: list[Ints]) -> list[Ints]:
        """Run a cell over (steps, batch, inputs). Give every output, then each final state."""
        require_finite([cell])
        batch = sequence.shape[1]
        state = np.hstack([ids.reshape(batch, -1) for ids in initial]) if initial else None
        read = self._latest(sequence)
        start = np.full(batch, -1) if state is None else self._latest(state)
        last = self._latest(np.vstack([read, start]).T + 1)
        own, outputs, finals = self._is_own(last), [], []
        for entry in np.flatnonzero(own):
            self.is_along_time |= len({start[entry], *read[:, entry]} - {-1}) > 1
            given = None
            if state is not None and start[entry] >= 0:
                given = self.value(state[entry][None])
            elif state is not None and self._constants(state[entry]).any():
                raise Unsupported("an initial state other than zero", FROM_ZERO)
            stage = self.builder.recur([cell], self.value(sequence[:, entry]), given)
            outputs.append(stage[0])
            finals.append(stage[1])
        # Even an output that has read only constants belongs to its series.
        rows = np.maximum(np.maximum.accumulate(read), np.maximum(start, last - last % self.steps))
        every = self._record_rows(
            join(outputs, ROWS), rows.T, self._spread(own, rows.T), True, True
        )
        final = self._record_rows(join(finals, ROWS), last, own, True, True)
        h, *others = np.split(final, np.cumsum(cell.state_widths)[:-1], axis=1)
        return [every.swapaxes(0, 1), h, *others]

    def holds_only_state(self, ids: Ints) -> bool:
        return all(self._blocks[block].is_state for block in np.unique(self._locate(ids)[0]))

    def rows_of(self, ids: Ints) -> Ints:
        return np.asarray(ids % self._period - 1)

    @staticmethod
    def mixed() -> OutOfOrder:
        return OutOfOrder("a layer that mixes the series of a batch", "each must be run by itself")

    def value(self, ids: Ints, full: bool = True) -> Value:
        """The graph's value for a matrix of ids. Unless `full`, equal rows or columns are one."""
        blocks, positions = self._locate(ids)
        if feeds := [self._blocks[at].feed for at in np.unique(blocks) if self._blocks[at].feed]:
            raise Unsupported(f"a layer that reads {feeds[0]}", "it looks like an initial state")
        blocks[np.array([block.value is None for block in self._blocks])[blocks]] = -1
        sources, places = {}, np.zeros(ids.shape, np.int64)
        for block in np.unique(blocks[blocks >= 0]).tolist():
            sources[block], own, *_ = self._blocks[block]
            places[blocks == block] = own[positions[blocks == block]]
        if (places < 0).any():
            raise self.mixed()
        constants = np.zeros(ids.shape)
        constants[blocks < 0] = self._constants(ids[blocks < 0])
        return select(self.source, sources, blocks, places, constants, full)

    @staticmethod
    def _matrix(array: Array, own: Bools) -> Array:
        """One series' elements, with the last axis along which it has several as the columns."""
        spans = (own.any(tuple({*range(own.ndim)} - {axis})).sum() for axis in range(own.ndim))
        width = [1, *(int(span) for span in spans if span > 1)][-1]
        return array[own].reshape(-1, width if own.sum() % width == 0 else own.sum())

    def is_along_units(self, line: Ints) -> bool:
        """Whether a line of the first series' elements runs along a layer's outputs."""
        blocks, positions = self._locate(line[:2])
        block = self._blocks[blocks[0]]
        if len(blocks) < 2 or block.value is None or blocks[0] != blocks[1]:
            return False
        first, second = block.places[positions] % block.value.shape[1]
        return block.is_units and bool(first != second)

    def _is_own(self, rows: Ints) -> Bools:
        """What depends on no row is taken for the first series', since any may read it."""
        return np.asarray(rows < self.steps)

    def _latest(self, ids: Ints) -> Ints:
        """The latest row along the last axis, which must lie within one series."""
        rows = self.rows_of(ids)
        latest = rows.max(-1)
        if ((rows >= 0) & (rows // self.steps != latest[..., None] // self.steps)).any():
            raise self.mixed()
        return np.asarray(latest)

    def _locate(self, ids: Ints) -> tuple[Ints, Ints]:
        serials = ids // self._period
        blocks = np.searchsorted(self._starts, serials, side="right") - 1
        return blocks, serials - np.array(self._starts)[blocks]

    def _constants(self, ids: Ints) -> Array:
        (blocks, positions), values = self._locate(ids), np.ones(ids.shape)
        for block in np.unique(blocks):
            if self._blocks[block].value is None:
                values[blocks == block] = self._blocks[block].places[positions[blocks == block]]
        return values

    @staticmethod
    def _spread(own: Bools, rows: Ints) -> Bools:
        return np.broadcast_to(own.reshape(own.shape + (1,) * (rows.ndim - own.ndim)), rows.shape)

    def _record_rows(
        self, value: Value, rows: Ints, own: Bools, is_units: bool, is_state: bool = False
    ) -> Ints:
        """Each of `rows` gets a row of the value."""
        wide = rows[..., None].repeat(value.shape[1], axis=-1)
        return self._record(value, wide, self._spread(own, wide), None, is_units, is_state)

    def _record(
        self,
        value: Value,
        rows: Ints,
        own: Bools,
        shape: tuple[int, ...] | None = None,
        is_units: bool = False,
        is_state: bool = False,
    ) -> Ints:
        """The first series' elements are the value's, in order, once it is broadcast to `shape`."""
        places = np.full(rows.shape, -1)
        numbered = np.arange(value.shape[0] * value.shape[1]).reshape(value.shape)
        places[own] = np.broadcast_to(numbered, shape or value.shape).ravel()
        return self._append(_Block(value, places.ravel(), is_units, is_state), rows)

    def _append(self, block: _Block, rows: Ints) -> Ints:
        start = self._starts[-1]
        if start + rows.size > _MOST_ELEMENTS:
            raise Unsupported("a network this large", "give a shorter window or a smaller batch")
        self._blocks.append(block)
        self._starts.append(start + rows.size)
        serials = np.arange(start, start + rows.size).reshape(rows.shape)
        return np.asarray(serials * self._period + rows + 1)
