"""The Triton kernel. Each program takes a tile of lanes through all the ticks of a span.

A stage hands its output to the next through the lane's scratch row, so the shared memory and the
registers needed do not grow with the model. No two programs touch the same row. Within a program,
no stage reads what it writes, and a barrier follows each one.

`x`, `old` and `new` are one pointer for each lane: to the stage's input, to the state row that the
step starts from, and to the scratch row.
"""

# Annotations are part of Triton's language, so only constants have them here.
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl

from tsbatch.backends.gpu import staging
from tsbatch.backends.gpu.triton import packing

TILE = tl.constexpr(16)
OPTIONS = {"num_warps": 4, "num_stages": 2, "enable_fp_fusion": True}

_INDEX_WIDTH, _SPARE = tl.constexpr(staging.INDEX_WIDTH), tl.constexpr(staging.SPARE)
_SOURCE, _LOAD = tl.constexpr(staging.SOURCE), tl.constexpr(staging.LOAD)
_HOLD, _SAVE, _SINK = map(tl.constexpr, (staging.HOLD, staging.SAVE, staging.SINK))
_CHUNK, _GATES = tl.constexpr(packing.CHUNK), tl.constexpr(packing.GATES)
_COPY_BLOCK = tl.constexpr(128)


# Triton would otherwise compile again, in mid-service, for a span of 1 tick or a multiple of 16.
@triton.jit(do_not_specialize=["ticks"])
def run_span(indices, inputs, states, outputs, scratch, weights, ticks, config: tl.constexpr):
    lane = (tl.program_id(0) * TILE + tl.arange(0, TILE)).to(tl.int64)
    new = scratch + lane * config.scratch
    tick = 0
    while tick < ticks:  # Triton 3.6 cannot interpret `range(ticks)` with a recent NumPy
        row = indices + (lane * ticks + tick) * _INDEX_WIDTH
        source = tl.load(row + _SOURCE).to(tl.int64)
        old = states + tl.load(row + _LOAD).to(tl.int64) * config.state_size
        hold, save, sink = tl.load(row + _HOLD), tl.load(row + _SAVE), tl.load(row + _SINK)

        x = inputs + source * config.inputs
        if config.layer_state < config.state_size:
            x = tl.where(source == _SPARE, old + config.layer_state, x)
        for index in tl.static_range(len(config.stages)):
            x = _run_stage(x, old, new, weights, config, index)
            tl.debug_barrier()

        _store(x, config.outputs, outputs, config.outputs, sink, None)
        _store(new, config.layer_state, states, config.state_size, hold, save)
        if config.layer_state < config.state_size:
            _store(x, config.outputs, states + config.layer_state, config.state_size, hold, save)
        tl.debug_barrier()
        tick += 1


@triton.jit
def _run_stage(x, old, new, weights, config: tl.constexpr, index: tl.constexpr):
    stage: tl.constexpr = config.stages[index]
    for block in range((stage.width + stage.block - 1) // stage.block):
        unit = block * stage.block + tl.arange(0, stage.block)[None, :]
        real = unit < stage.width
        if stage.kind == "lstm":
            y = _lstm(x, old, new, weights, block, unit, real, stage)
        elif stage.kind == "gru":
            y = _gru(x, old, weights, block, unit, real, stage)
        elif stage.kind == "activation":
            y = tl.load(x[:, None] + unit, real, float("-inf"))  # -inf adds nothing to a softmax
            y = _activate(y, stage)
        else:
            y = _affine(x, stage.depth, weights + stage.weights, block, stage.block, None)
            y = _activate(y, stage)
        tl.store(new[:, None] + stage.target + unit, y, real)
    return new + stage.target


@triton.jit
def _lstm(x, old, new, weights, block, unit, real, stage: tl.constexpr):
    h, columns = old + stage.hidden, stage.hidden + stage.hidden_depth + unit
    c = tl.load(old[:, None] + columns, real, 0.0)
    size: tl.constexpr = _GATES * stage.block
    gates = _affine(x, stage.depth, weights + stage.weights, block, size, None)
    gates = _affine(h, stage.hidden_depth, weights + stage.hidden_weights, block, size, gates)
    input_gate, forget_gate, candidate, output_gate = _split(gates, stage.block)
    c = tl.sigmoid(forget_gate) * c + tl.sigmoid(input_gate) * _activate(candidate, stage)
    tl.store(new[:, None] + columns, c, real)
    return tl.sigmoid(output_gate) * _activate(c, stage)


@triton.jit
def _gru(x, old, weights, block, unit, real, stage: tl.constexpr):
    h = old + stage.hidden
    before = tl.load(h[:, None] + unit, real, 0.0)
    size: tl.constexpr = _GATES * stage.block
    from_x = _affine(x, stage.depth, weights + stage.weights, block, size, None)
    from_h = _affine(h, stage.hidden_depth, weights + stage.hidden_weights, block, size, None)
    x_reset, x_update, x_candidate, _ = _split(from_x, stage.block)
    h_reset, h_update, h_candidate, _ = _split(from_h, stage.block)
    candidate = x_candidate + tl.sigmoid(x_reset + h_reset) * h_candidate
    candidate = _activate(candidate, stage)
    return candidate + tl.sigmoid(x_update + h_update) * (before - candidate)


@triton.jit
def _affine(x, depth: tl.constexpr, panels, block, size: tl.constexpr, total):
    """`x` times one panel of weights, added to `total` or, if that is None, to the panel's bias."""
    rows: tl.constexpr = (depth + _CHUNK - 1) // _CHUNK * _CHUNK
    panel = panels + block * ((1 + rows) * size) + tl.arange(0, size)[None, :]
    result = tl.broadcast_to(tl.load(panel), (TILE, size)) if total is None else total
    for start in range(0, rows, _CHUNK):
        k = start + tl.arange(0, _CHUNK)
        values = tl.load(x[:, None] + k[None, :], k[None, :] < depth, 0.0)
        weights = tl.load(panel + (1 + k[:, None]) * size)
        result = tl.dot(values, weights, result, input_precision="ieee")  # the default is TF32
    return result


@triton.jit
def _split(gates, units: tl.constexpr):
    even, odd = tl.split(tl.reshape(gates, (TILE, units, 2, 2)))
    first, third = tl.split(even)
    second, fourth = tl.split(odd)
    return first, second, third, fourth


@triton.jit
def _activate(x, stage: tl.constexpr):
    """Built from exp, since libdevice does not run in Triton's interpreter. NaN stays NaN."""
    name: tl.constexpr = stage.activation
    if name == "":
        y = x
    elif name == "tanh":
        y = 2 / (1 + tl.exp(-2 * x)) - 1
    elif name == "relu":
        y = tl.where(x < 0, 0.0, x)
    elif name == "sigmoid":
        y = tl.sigmoid(x)
    elif name == "leaky_relu":
        y = tl.where(x < 0, stage.alpha * x, x)
    elif name == "elu":
        y = tl.where(x < 0, stage.alpha * (tl.exp(x) - 1), x)
    elif name == "gelu":
        y = 0.5 * x * (1 + tl.erf(x * 0.5**0.5))
    elif name == "gelu_tanh":
        y = x * tl.sigmoid(1.5957691216 * (x + 0.044715 * x * x * x))  # 2 sqrt(2 / pi)
    elif name == "silu":
        y = x * tl.sigmoid(x)
    elif name == "softplus":
        y = tl.where(x > 20, x, tl.log(1 + tl.exp(x)))
    else:
        tl.static_assert((name == "softmax") | (name == "log_softmax"))
        shifted = x - tl.max(x, 1, keep_dims=True)
        total = tl.sum(tl.exp(shifted), 1, keep_dims=True)
        y = tl.exp(shifted) / total if name == "softmax" else shifted - tl.log(total)
    return y


@triton.jit
def _store(x, width: tl.constexpr, table, stride: tl.constexpr, row, other_row):
    """Copy each lane's values to one or two rows of a table, but never to the spare row."""
    size: tl.constexpr = _COPY_BLOCK if width > _CHUNK else _CHUNK
    for start in range(0, width, size):
        column = start + tl.arange(0, size)[None, :]
        values = tl.load(x[:, None] + column, column < width)
        target = table + row.to(tl.int64)[:, None] * stride + column
        tl.store(target, values, (row != _SPARE)[:, None] & (column < width))
        if other_row is not None:
            target = table + other_row.to(tl.int64)[:, None] * stride + column
            tl.store(target, values, (other_row != _SPARE)[:, None] & (column < width))
