"""The integer kernels."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tsbatch
from tests.networks import dense, gru, lstm, model_of, random_series, reference, small_model
from tsbatch import Engine, InputError, Streams
from tsbatch.backends.cpu.host import INTEGER_BITS, IS_X86
from tsbatch.library.calls import runtime_of
from tsbatch.model.network import Activation, Dense

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:tsbatch")

MOST_ERROR = {"int16": 0.005, "int8": 0.15}
"""In standard deviations of the outputs."""
CELLS = pytest.mark.parametrize("cell", [lstm, gru])
needs_int16 = pytest.mark.skipif(16 not in INTEGER_BITS, reason="this processor has no int16")


@pytest.fixture(params=[f"int{bits}" for bits in INTEGER_BITS])
def precision(request):
    return request.param


def run(model, series, precision, **settings):
    with Engine(model, device="cpu", precision=precision, **settings) as engine:
        assert engine.precision == precision
        return engine.run(series)


def error_of(model, series, precision):
    expected = np.concatenate([reference(model, rows) for rows in series])
    outputs = np.concatenate(run(model, series, precision))
    return np.abs(outputs - expected).max() / expected.std()


@pytest.mark.parametrize(
    "layers",
    [
        lambda rng: [lstm(rng, 3, 64), lstm(rng, 64, 64)],
        lambda rng: [gru(rng, 3, 85), gru(rng, 85, 43), dense(rng, 43, 70)],
        lambda rng: [gru(rng, 3, 67, reset_after=False)],
        lambda rng: [lstm(rng, 3, 90, projection=41), lstm(rng, 41, 33)],
        lambda rng: [lstm(rng, 3, 50, activation="relu"), gru(rng, 50, 50)],
        lambda rng: [dense(rng, 3, 37), Activation("sigmoid"), lstm(rng, 37, 40)],
        lambda rng: [gru(rng, 3, 40), dense(rng, 40, 99), Activation("relu"), dense(rng, 99, 30)],
    ],
    ids=["lstm", "odd widths", "reset before", "projection", "relu", "input layer", "mlp head"],
)
def test_every_kind_of_layer_is_near_but_not_exact(layers, precision):
    model = model_of(3, *layers(np.random.default_rng(0)))
    assert 2e-5 < error_of(model, random_series(range(20, 34)), precision) < MOST_ERROR[precision]


@CELLS
def test_bits_depend_on_neither_mode_slots_threads_nor_neighbours(cell, precision):
    model = small_model(cell, units=70)
    series = random_series(np.random.default_rng(0).integers(1, 120, 40))
    series[3] *= 1000
    alone = np.concatenate(run(model, series, precision, slots=1, threads=1)[::-1])
    for mode, slots, threads in product(["static", "continuous"], [2, 7, 29], [1, 3]):
        together = run(model, series[::-1], precision, mode=mode, slots=slots, threads=threads)
        assert_array_equal(np.concatenate(together), alone)


@pytest.mark.parametrize("units", [24, 256, 1500])
@pytest.mark.parametrize("sign", [1, -1])
def test_sums_cannot_overflow(units, sign, precision):
    """Every input is at its largest, and every weight too, and their products have one sign."""
    cell = gru(np.random.default_rng(0), 3, units)
    bias = np.repeat(np.float32([0, -30, 30]), units)  # so that each unit is 1
    cell = replace(cell, hidden_weight=0 * cell.hidden_weight, input_bias=bias)
    head = Dense(np.full((90, units), sign, np.float32), np.zeros(90, np.float32))
    (outputs,) = run(model_of(3, cell, head), random_series([2]), precision)
    assert_allclose(outputs, sign * units, rtol=0.01)


@needs_int16
def test_a_heads_relu_units_of_any_size_stay_accurate():
    """Scaling a relu unit up, and its outgoing weights down, changes nothing in float32."""
    rng = np.random.default_rng(0)
    cell, first, last = lstm(rng, 3, 64), dense(rng, 64, 64), dense(rng, 64, 64)
    sizes = np.float32(10 ** rng.uniform(-4, 4, 64))
    first = Dense(first.weight * sizes[:, None], first.bias * sizes)
    last = Dense(last.weight / sizes, last.bias)
    model = model_of(3, cell, first, Activation("relu"), last)
    assert error_of(model, random_series([30] * 4), "int16") < MOST_ERROR["int16"]


@pytest.mark.parametrize("between", [None, [], [Activation("relu")]])
def test_a_huge_input_does_not_drown_the_others(between, precision):
    rng = np.random.default_rng(0)
    cell, series = lstm(rng, 40, 64), random_series([20] * 3, 40)
    cell.input_weight[1:, 0] = 0
    for rows in series:
        rows[:, 0] = 1e6
    same = Dense(np.eye(40, dtype=np.float32), np.zeros(40, np.float32))
    front = [] if between is None else [same, *between]
    assert error_of(model_of(40, *front, cell), series, precision) < MOST_ERROR[precision]


def test_a_relu_unit_that_counts_does_not_drown_the_others(precision):
    rng = np.random.default_rng(0)
    first, second = lstm(rng, 3, 64, activation="relu"), lstm(rng, 64, 64)
    first.bias[::64], first.hidden_weight[:, 0], second.input_weight[1:, 0] = 10, 0, 0
    model = model_of(3, first, second)
    assert error_of(model, random_series([2000]), precision) < MOST_ERROR[precision]


@needs_int16
@CELLS
def test_error_does_not_build_up_over_a_long_series(cell):
    assert error_of(small_model(cell, units=64), random_series([3000]), "int16") < 0.005


@CELLS
def test_nan_reaches_neither_a_neighbour_nor_the_next_in_the_slot(cell, precision):
    model, series = small_model(cell, units=53), random_series([3, 5, 2])
    expected = run(model, series[1:], precision)
    series[0][1, 0] = np.nan
    spoiled, *others = run(model, series, precision, slots=2)
    assert np.isfinite(spoiled[0]).all()
    assert np.isnan(spoiled[1:]).all()
    assert_array_equal(np.concatenate(others), np.concatenate(expected))


def test_zero_weights_and_zero_states_give_the_bias(precision):
    head = Dense(np.zeros((64, 64), np.float32), np.arange(64, dtype=np.float32))
    model = model_of(3, lstm(np.random.default_rng(0), 3, 64), head)
    assert_array_equal(run(model, random_series([2]), precision)[0], [head.bias] * 2)


@pytest.mark.parametrize(
    ("units", "backend", "why"),
    [(8, "numba", "int8 would be no faster for this model"), (64, "torch", "backend has no int8")],
)
def test_where_integers_would_not_help_float32_runs_and_says_so(units, backend, why):
    with pytest.warns(RuntimeWarning, match=f"Running in float32, since .*{why}"):
        engine = Engine(small_model(units=units), device="cpu", backend=backend, precision="int8")
    with engine:
        assert engine.precision == "float32"
        assert runtime_of(None, engine, engine.precision) == runtime_of(None, engine, "int8")


@pytest.mark.parametrize("name", ["int4", "", 16, ["int8"]])
def test_an_unknown_precision_is_refused(name):
    with pytest.raises(InputError, match="Choose float32, int16 or int8"):
        Engine(precision=name)
    with pytest.raises(InputError, match="Choose float32, int16 or int8"):
        tsbatch.forecast(pd.Series([1.0, 2.0]), 1, precision=name)


@pytest.fixture
def table():
    hours = np.arange(300)
    values = 50 + 10 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(size=300)
    return pd.DataFrame({"ds": pd.date_range("2026-01-01", periods=300, freq="h"), "y": values})


@pytest.mark.parametrize(
    "function",
    [
        lambda table, **options: tsbatch.forecast(table, 24, **options).forecast,
        lambda table, **options: tsbatch.backtest(table, 24, **options).forecast,
        lambda table, **options: tsbatch.score(table, **options).expected[1:],
    ],
    ids=["forecast", "backtest", "score"],
)
def test_table_functions_take_it_as_an_engine_does(function, table, precision):
    exact, rounded = function(table), function(table, precision=precision)
    assert 0 < np.abs(rounded - exact).mean() < MOST_ERROR[precision]  # the noise's size is 1
    with Engine(precision=precision) as engine:
        assert_array_equal(function(table, engine=engine), rounded)
        with pytest.raises(InputError, match="another precision"):
            function(table, engine=engine, precision="float32")


def test_a_stream_in_pieces_has_the_bits_of_the_whole(table, precision):
    with Streams(precision=precision) as streams:
        pieces = pd.concat([streams.score(table[:170]), streams.score(table[170:])])
    assert_array_equal(pieces.expected, tsbatch.score(table, precision=precision).expected)


PRINT_INSTRUCTIONS = """
import re
from tsbatch.backends.cpu.host import INTEGER_BITS
from tsbatch.backends.cpu.packing import OPERATION
from tsbatch.backends.cpu.panels import panel_routine

for bits in INTEGER_BITS:
    code = panel_routine(OPERATION, bits).cres.library.get_asm_str()
    print(bits, *sorted(set(re.findall(r"vp(?:dp|madd)\\w+", code))))
"""


@pytest.mark.skipif(not IS_X86, reason="Numba compiles only for the host's architecture")
@pytest.mark.parametrize(
    ("cpu", "features", "expected"),
    [
        ("znver4", "+avx512f,+avx512bw,+avx512vnni", "16 vpdpwssd 8 vpdpbusd"),
        ("skylake-avx512", "+avx512f,+avx512bw", "16 vpmaddwd 8 vpmaddubsw vpmaddwd"),
        ("alderlake", "+avx2,+fma,+avxvnni", "16 vpdpwssds 8 vpdpbusd"),
        ("generic", "", ""),
    ],
)
def test_other_processors_get_their_own_instructions(cpu, features, expected, tmp_path):
    """The code is compiled and not run, so this processor need not have them."""
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": tmp_path}
    done = subprocess.run(
        [sys.executable, "-c", PRINT_INSTRUCTIONS],
        env=os.environ | target,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.split()) == (0, expected.split()), done.stderr
