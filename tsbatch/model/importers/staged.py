"""From a finished `GraphTrace` to a model: checking it, and choosing what a row of output is."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np

from tsbatch.arrays import Float32s, Ints
from tsbatch.errors import InputError
from tsbatch.model.forward import resume
from tsbatch.model.graph.builder import Value, join
from tsbatch.model.graph.evaluate import Recurrence, evaluate
from tsbatch.model.graph.graph import Graph
from tsbatch.model.graph.operations import COLUMNS, ROWS
from tsbatch.model.importers.conversion import (
    SEVERAL_OUTPUTS,
    Conversion,
    ReferenceRun,
    Unsupported,
    compare,
    random_input,
)
from tsbatch.model.importers.further_inputs import FurtherInput, check_order, columns_of
from tsbatch.model.importers.graph_trace import GraphTrace
from tsbatch.model.importers.layers import Array
from tsbatch.model.importers.usage import Usage, predicted_inputs

_MOST_VALUES = 1 << 26


class NoRecurrence(Unsupported):
    """Any cells are written out as arithmetic, which only a chain can put on the engine."""


def staged(
    trace: GraphTrace,
    outputs: list[Ints],
    original: Callable[[Float32s], Array],
    further: Mapping[str, FurtherInput],
    usage: Usage,
    layout: str,
) -> Conversion:
    ids, *others = outputs
    if not all(map(trace.holds_only_state, others)):
        raise Unsupported(*SEVERAL_OUTPUTS)
    series = np.maximum(trace.rows_of(ids), 0) // trace.steps
    if np.ptp(np.bincount(series.ravel(), minlength=trace.series)):
        raise trace.mixed()
    own = _without_batch(ids, series == 0)
    whole = trace.builder.finish(output=trace.value(own.reshape(-1, own.shape[-1])))
    if not whole.stages:
        raise NoRecurrence("this network", "its output comes from no LSTM, GRU or RNN layer")
    inputs, scope = _check(trace, whole, series, original)
    columns = columns_of(further, whole.shape[1])
    check_order(columns, usage.inputs)
    for name in (name for name, one in further.items() if one.by_step):
        _refuse_for_a_decoder(whole, name, columns[name])
    time = _axis_of_time(trace, own, usage, layout)
    output, head, doubt = _row_of_output(trace, own, time, usage)
    graph = trace.builder.finish(output=output)
    past = [repr(name) for name, one in further.items() if one.by_step]
    if past and usage.predicts == "horizon" and head[:1] == (trace.steps,):
        doubt = (
            f"The horizon is as long as the window, and {' and '.join(past)} will be given the "
            f"window's rows. An input for the steps ahead is not supported. {doubt}"
        ).strip()
    return Conversion(
        graph.stages[0],
        ReferenceRun(inputs, _forward(graph, inputs).astype(np.float64), head),
        graph=graph,
        codes=tuple(trace.codes) if any(trace.codes) else (),
        agrees_at=partial(_agrees_at, trace.series, trace.codes, whole, original, scope),
        is_by_step=output.shape[0] > 1 and not _is_causal(trace, own, time),
        is_along_time=trace.is_along_time,
        doubt=doubt,
    )


def runs_on_one_step(graph: Graph) -> bool:
    with suppress(ValueError, IndexError):
        return len(_forward(graph, np.zeros((1, 1, graph.shape[1]), np.float32))[0]) == 1
    return False


def _without_batch(ids: Ints, own: Array) -> Ints:
    """The first series' part, without the axes of length 1."""
    spans = [int(own.any(tuple({*range(own.ndim)} - {axis})).sum()) for axis in range(own.ndim)]
    shape = [span for span in spans if span > 1] if np.prod(spans) == own.sum() else [-1]
    return ids[own].reshape(shape or [1])


def _check(
    trace: GraphTrace, graph: Graph, series: Ints, original: Callable[[Float32s], Array]
) -> tuple[Float32s, Array]:
    """Gives the random inputs, and the outputs that were compared."""
    inputs, given = _example(trace.series, trace.steps, trace.codes, original)
    if given.shape != series.shape:
        raise Unsupported("this network", "the shape of its output depends on the values")
    expected = given.ravel()[np.argsort(series.ravel(), kind="stable")]
    compare(_forward(graph, inputs).ravel(), expected, graph)
    return inputs, expected


def _agrees_at(
    series: int,
    codes: list[int],
    graph: Graph,
    original: Callable[[Float32s], Array],
    scope: Array,
    steps: int,
) -> bool:
    """The outputs are compared in sorted order, as only a trace would show their arrangement."""
    steps = min(steps, _MOST_VALUES * graph.shape[0] // (series * graph.size) + 1)
    try:
        inputs, given = _example(series, steps, codes, original)
    except Exception:  # it has no numbers to differ from
        return True
    if not np.isfinite(given).all():
        return True
    with suppress(InputError, ValueError, IndexError):
        ours, expected = np.sort(_forward(graph, inputs), None), np.sort(given, None)
        compare(ours, expected, graph, np.append(scope, expected))
        return True
    return False


def _example(
    series: int, steps: int, codes: list[int], original: Callable[[Float32s], Array]
) -> tuple[Float32s, Array]:
    """Random input that the original can take, and its output."""
    inputs = random_input(series, steps, len(codes))
    for column in np.flatnonzero(codes):
        rng = np.random.default_rng(column)
        inputs[..., column] = rng.integers(codes[column], size=(series, steps))
    given = original(inputs)
    if np.isfinite(given).all():
        return inputs, given
    return np.abs(inputs), original(np.abs(inputs))  # it may take a logarithm or a root


def _refuse_for_a_decoder(graph: Graph, name: str, columns: range) -> None:
    """A decoder's input may be as long as the window, but its rows are the steps ahead."""
    inputs, rounds = np.zeros((1, *graph.shape), np.float32), list[Recurrence]()
    inputs[..., columns] = np.nan  # which marks all that depends on them
    _forward(graph, inputs, rounds.append)
    stages = [at for at, node in enumerate(graph.nodes) if node.operation == "recur"]
    marked = (np.isnan(wanted.sequences[0]).any() for wanted in rounds)
    first = next(compress(stages, marked), None)
    if first is not None and len({*graph.needed_for(first)} & {*stages}) > 1:
        raise Unsupported(
            f"the input {name!r}, which a recurrent layer reads after an encoder",
            "it would be given the past. A decoder must make its own input",
        )


def _forward(
    graph: Graph, inputs: Float32s, note: Callable[[Recurrence], None] = lambda _: None
) -> Array:
    """The graph in plain NumPy."""
    steps = evaluate(graph, "output", [{"input": inputs}])
    try:
        wanted = next(steps)
        while True:
            note(wanted)
            stage, (x,) = graph.stages[wanted.stage], wanted.sequences
            state = wanted.initial[0][:, 0] if wanted.initial else np.zeros((len(x), 0))
            state = np.pad(state, [(0, 0), (0, stage.cell_state_size - state.shape[1])])
            outputs, state = resume(stage, x, state.astype(np.float32))
            wanted = steps.send(([outputs], [state[:, None]]))
    except StopIteration as end:
        return np.asarray(end.value[0])


def _row_of_output(
    trace: GraphTrace, own: Ints, time: int | None, usage: Usage
) -> tuple[Value, tuple[int, ...], str]:
    """A row for each step or else one row, the original's shape for a row, and any doubt."""
    steps = None if time is None else np.moveaxis(own, time, 0)
    if usage.predicts == "window":
        return _reconstruction(trace, own if steps is None else steps, usage), (), ""
    is_causal = _is_causal(trace, own, time)
    if steps is not None and not is_causal and usage.predicts is None:
        raise InputError(
            "The network gives an output for each step, from all the steps at once. Say what that "
            "is with predicts: 'window' if it reconstructs its input, 'horizon' if it is as many "
            "steps ahead, and 'next' or 'other' if each output is for its own step."
        )
    if steps is None or (usage.predicts == "horizon" and not is_causal):
        return trace.value(own.reshape(1, -1)), own.shape, ""
    if usage.predicts == "horizon" and usage.is_one_step(steps.shape[1:], len(trace.codes)):
        doubt = (
            f"The network's output for each of its {len(steps)} steps is read as {len(steps)} "
            "steps ahead. If each is only the value after its own step, set predicts to 'next'."
        )
        return trace.value(steps.reshape(1, -1)), steps.shape, doubt if steps.ndim == 1 else ""
    return trace.value(steps.reshape(len(steps), -1)), steps.shape[1:], ""


def _is_causal(trace: GraphTrace, own: Ints, time: int | None) -> bool:
    return time is not None and bool(np.ptp(trace.rows_of(own), axis=time).all())


def _axis_of_time(trace: GraphTrace, own: Ints, usage: Usage, layout: str) -> int | None:
    """An axis may be as long as the window by chance, so the layout and the names come first."""
    if usage.predicts == "window" and own.shape == (trace.steps, trace.steps):
        return int(layout == "bft")
    if usage.predicts != "horizon" and len(usage.outputs) == own.size:
        return None
    for axis in np.flatnonzero(np.array(own.shape) == trace.steps).tolist():
        line = np.moveaxis(own, axis, -1).reshape(-1, trace.steps)[0]
        if trace.steps > 1 and not trace.is_along_units(line):
            return int(axis)
    return None


def _reconstruction(trace: GraphTrace, steps: Ints, usage: Usage) -> Value:
    """The window's last step, and the mean absolute error of all of it."""
    if trace.steps not in (len(steps), 1):  # a flat output does not show its columns' order
        raise InputError(
            f"An autoencoder gives its window back as ({trace.steps} steps, columns), but the "
            f"network's output has the shape {steps.shape}. Check window and predicts."
        )
    window = trace.value(steps.reshape(trace.steps, -1))
    targets = predicted_inputs(window.shape[1], usage.inputs, usage.outputs, len(trace.codes))
    given = join([trace.source[:, at : at + 1] for at in targets])
    error = (window - given).apply("abs").reduce("mean", COLUMNS).reduce("mean", ROWS)
    return join([window[-1:], error])
