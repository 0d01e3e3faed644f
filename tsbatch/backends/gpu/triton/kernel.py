"""The Triton kernel. Each program takes a tile of lanes through all the ticks of a span.

A stage hands its output to the next through the lane's new state row or its scratch row, so the
shared memory and the registers needed do not grow with the model. No two programs write the same
row. Within a program, no stage reads what it writes, and a barrier follows each one.

`x`, `old`, `new` and `own` are one pointer for each lane: to the stage's input, to the state rows
before and after the step, and to the scratch row. `live` says which lanes have a step to take.
"""

# Annotations are part of Triton's language, so only constants have them here.
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

import triton
import triton.language as tl

from tsbatch.backends.gpu import staging
from tsbatch.backends.gpu.triton import packing

TILE = tl.constexpr(16)
# Three stages give two buffers, so that one chunk of weights loads while another is multiplied.
OPTIONS = {"num_warps": 4, "num_stages": 3}

_INDEX_WIDTH, _SPARE = tl.constexpr(staging.INDEX_WIDTH), tl.constexpr(staging.SPARE)
_SOURCE, _OLD = tl.constexpr(staging.SOURCE), tl.constexpr(staging.OLD)
_NEW, _SINK = tl.constexpr(staging.NEW), tl.constexpr(staging.SINK)
_CHUNK, _GATES = tl.constexpr(packing.CHUNK), tl.constexpr(packing.GATES)


# Triton would otherwise compile again, in mid-service, for a span of 1 tick or a multiple of 16.
@triton.jit(do_not_specialize=["ticks"])
def run_span(indices, inputs, states, outputs, scratch, weights, ticks, config: tl.constexpr):
    lane = (tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]).to(tl.int64)
    own = scratch + lane * config.scratch
    tick = 0
    while tick < ticks:  # Triton 3.6 cannot interpret `range(ticks)` with a recent NumPy
        row = indices + (lane * ticks + tick) * _INDEX_WIDTH
        source, sink = tl.load(row + _SOURCE).to(tl.int64), tl.load(row + _SINK).to(tl.int64)
        before, after = tl.load(row + _OLD).to(tl.int64), tl.load(row + _NEW).to(tl.int64)
        old, new = states + before * config.state_size, states + after * config.state_size
        live = after != _SPARE

        x = inputs + source * config.inputs
        if config.layer_state < config.state_size:
            x = tl.where(source == _SPARE, old + config.layer_state, x)
        for index in tl.static_range(len(config.stages)):
            x = _run_stage(x, old, new, own, live, weights, config, index)
            tl.debug_barrier()

        _copy(x, outputs + sink * config.outputs, sink != _SPARE, config)
        if config.layer_state < config.state_size:
            _copy(x, new + config.layer_state, live, config)
        tl.debug_barrier()
        tick += 1


@triton.jit
def _run_stage(x, old, new, own, live, weights, config: tl.constexpr, index: tl.constexpr):
    stage: tl.constexpr = config.stages[index]
    target = (new if stage.is_state else own) + stage.target
    for block in range((stage.width + stage.block - 1) // stage.block):
        unit = block * stage.block + tl.arange(0, stage.block)[None, :]
        real = unit < stage.width
        if stage.kind == "lstm":
            cell = stage.hidden + stage.hidden_depth + unit
            c = tl.load(old + cell, real, 0.0)
            gates = _affine(x, old, weights, block, _GATES * stage.block, stage)
            input_gate, forget_gate, candidate, output_gate = _split(gates)
            c = tl.sigmoid(forget_gate) * c + tl.sigmoid(input_gate) * _activate(candidate, stage)
            tl.store(new + cell, c, live & real)
            y = tl.sigmoid(output_gate) * _activate(c, stage)
        elif stage.kind == "gru":
            h = tl.load(old + stage.hidden + unit, real, 0.0)
            gates = _affine(x, old, weights, block, _GATES * stage.block, stage)
            reset, update, from_x, from_h = _split(gates)
            y = _activate(from_x + tl.sigmoid(reset) * from_h, stage)
            y += tl.sigmoid(update) * (h - y)
        elif stage.kind == "dense":
            y = _activate(_affine(x, old, weights, block, stage.block, stage), stage)
        else:  # -inf adds nothing to a softmax
            y = _activate(tl.load(x + unit, real, float("-inf")), stage)
        tl.store(target + unit, y, live & real)
    return target


@triton.jit
def _affine(x, old, weights, block, size: tl.constexpr, stage: tl.constexpr):
    """One panel's bias, plus its weights times `x` and then a cell's h.

    It is one loop, so that the next loads are under way during every product but the last.
    """
    panel = weights + stage.weights + block * ((1 + stage.rows) * size)
    panel += tl.arange(0, size)[None, :]
    result = tl.broadcast_to(tl.load(panel), (TILE, size))
    for start in range(0, stage.rows, _CHUNK):
        k = start + tl.arange(0, _CHUNK)
        first = tl.where(start < stage.input_rows, x, old + (stage.hidden - stage.input_rows))
        in_h = (k >= stage.input_rows) & (k < stage.input_rows + stage.hidden_depth)
        values = tl.load(first + k[None, :], ((k < stage.depth) | in_h)[None, :], 0.0)
        rows = tl.load(panel + (1 + k[:, None]) * size)
        result = tl.dot(values, rows, result, input_precision="ieee")  # the default is TF32
    return result


@triton.jit
def _split(gates):
    by_gate = tl.reshape(gates, (TILE, 2, 2, gates.shape[1] // _GATES))
    even, odd = tl.split(tl.permute(by_gate, (0, 3, 1, 2)))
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
def _copy(x, target, wanted, config: tl.constexpr):
    """Copy the outputs of the wanted lanes."""
    block: tl.constexpr = config.stages[len(config.stages) - 1].block
    for start in range(0, config.outputs, block):
        column = start + tl.arange(0, block)[None, :]
        real = wanted & (column < config.outputs)
        tl.store(target + column, tl.load(x + column, real), real)
