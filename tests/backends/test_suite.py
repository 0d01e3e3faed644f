"""What every backend must do."""

import threading
from typing import get_args

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.networks import (
    TOLERANCE,
    dense,
    gru,
    lstm,
    model_of,
    random_series,
    reference,
    small_model,
)
from tsbatch import Model
from tsbatch.backends.plan import Span
from tsbatch.engine.jobs import Jobs
from tsbatch.model.network import Activation, ActivationName

# Triton's interpreter takes a tenth of a second a tick, so series are short.
LENGTHS = [1, 1, 1, 7, 3, 2, 4, 3, 2]
CELLS = pytest.mark.parametrize("cell", [lstm, gru])


def check_against_reference(open_engine, model, lengths=(4, 2, 2)):
    series = random_series(lengths, model._network.inputs)
    with open_engine(model, slots=2) as engine:
        for rows, outputs in zip(series, engine.run(series), strict=True):
            assert_allclose(outputs, reference(model, rows), **TOLERANCE)


@pytest.mark.parametrize("cell", [torch.nn.LSTM, torch.nn.GRU])
@pytest.mark.parametrize(("inputs", "units", "depth"), [(1, 1, 1), (5, 23, 3), (8, 64, 2)])
def test_agrees_with_pytorch_on_each_series_alone(open_engine, cell, inputs, units, depth):
    torch.manual_seed(0)
    rnn, head = cell(inputs, units, depth), torch.nn.Linear(units, 3)
    series = random_series(LENGTHS, inputs)
    with open_engine(Model.from_torch(rnn, head), slots=4) as engine:
        results = engine.run(series)
    for rows, outputs in zip(series, results, strict=True):
        assert_allclose(outputs, head(rnn(torch.from_numpy(rows))[0]).detach(), **TOLERANCE)


@pytest.mark.parametrize(
    "layers",
    [
        lambda rng: [lstm(rng, 3, 20), gru(rng, 20, 7), lstm(rng, 7, 33)],
        lambda rng: [lstm(rng, 3, 18, projection=5), lstm(rng, 5, 9, projection=4)],
        lambda rng: [gru(rng, 3, 19, reset_after=False), dense(rng, 19, 1)],
        lambda rng: [lstm(rng, 3, 6, activation="relu"), gru(rng, 6, 5, activation="relu")],
        lambda rng: [dense(rng, 3, 17), Activation("relu"), gru(rng, 17, 4), Activation("tanh")],
        lambda rng: [gru(rng, 3, 4), dense(rng, 4, 70), Activation("relu"), dense(rng, 70, 2)],
        lambda rng: [lstm(rng, 3, 6, projection=4), Activation("relu"), Activation("sigmoid")],
    ],
    ids=[
        "mixed widths",
        "projection",
        "reset before",
        "relu cells",
        "input layer",
        "mlp head",
        "activated state",
    ],
)
def test_runs_every_kind_of_layer(open_engine, layers):
    check_against_reference(open_engine, model_of(3, *layers(np.random.default_rng(0))))


@pytest.mark.parametrize("name", get_args(ActivationName))
def test_runs_every_activation(open_engine, name):
    rng = np.random.default_rng(0)
    head = dense(rng, 4, 19)
    head.weight[:] *= 30
    model = model_of(3, gru(rng, 3, 4), head, Activation(name, 0.3))
    check_against_reference(open_engine, model, lengths=[3])


@CELLS
def test_saturates_on_huge_inputs(open_engine, cell):
    model = small_model(cell)
    rows = np.array([[1e4, 0, 0], [0, -1e30, 0], [0, 0, 0]], np.float32)
    with open_engine(model) as engine:
        assert_allclose(engine.run([rows])[0], reference(model, rows), **TOLERANCE)


@CELLS
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_reaches_neither_a_neighbour_nor_the_next_in_the_slot(open_engine, cell, poison):
    model, series = small_model(cell), random_series([3, 5, 2])
    series[0][1] = [poison, -poison, poison]
    series[0][2, 0] = np.nan
    with open_engine(model, slots=2) as engine:
        spoiled, *others = engine.run(series)
    assert np.isfinite(spoiled[0]).all()
    assert np.isnan(spoiled[2]).all()
    for rows, outputs in zip(series[1:], others, strict=True):
        assert_allclose(outputs, reference(model, rows), **TOLERANCE)


def test_keeps_all_the_last_few_or_none_of_the_outputs(open_engine):
    model, (rows,) = small_model(), random_series([6])
    jobs = Jobs(rows, np.zeros(3, int), np.array([4, 5, 6]), keep=np.array([4, 0, 2]))
    with open_engine(model, slots=2) as engine:
        assert_allclose(engine._core.run(jobs), reference(model, rows), **TOLERANCE)


@CELLS
def test_a_saved_state_resumes_and_forks(open_engine, cell):
    model, (rows,) = small_model(cell), random_series([9])
    states = np.full((3, model._network.state_size), 7, np.float32)
    one = np.ones(1, int)
    with open_engine(model, slots=2) as engine:
        engine._core.run(Jobs(rows, 0 * one, 4 * one, keep=0 * one, states=states, save=one))
        assert (states[[0, 2]] == 7).all()
        starts, lengths, load = np.array([[4, 6], [5, 3], [1, 1]])
        forks = engine._core.run(Jobs(rows, starts, lengths, states=states, load=load))
        engine._core.run(Jobs(rows, 4 * one, 2 * one, states=states, load=one, save=one))
        resumed = engine._core.run(Jobs(rows, 6 * one, 3 * one, states=states, load=one))
    assert_allclose(forks[:5], reference(model, rows)[4:], **TOLERANCE)
    assert_allclose(forks[5:], reference(model, rows[[0, 1, 2, 3, 6, 7, 8]])[4:], **TOLERANCE)
    assert_allclose(resumed, reference(model, rows)[6:], **TOLERANCE)


def test_a_state_row_is_each_layers_h_and_c_then_the_output(open_engine):
    torch.manual_seed(0)
    rnn, head = torch.nn.LSTM(2, 5, 2), torch.nn.Linear(5, 2)
    (rows,), states, zero = random_series([4], 2), np.zeros((1, 22), np.float32), np.zeros(1, int)
    with open_engine(Model.from_torch(rnn, head)) as engine:
        engine._core.run(Jobs(rows, zero, zero + 4, keep=zero, states=states, save=zero))
    _, (h, c) = rnn(torch.from_numpy(rows))
    assert_allclose(
        states[0], torch.cat([h[0], c[0], h[1], c[1], head(h[1])]).detach(), **TOLERANCE
    )


@CELLS
def test_feeds_outputs_back_for_different_horizons(open_engine, cell):
    model, (rows,) = small_model(cell, outputs=3), random_series([5])
    lengths, fed, keep = np.array([[5, 1, 3], [4, 7, 0], [4, 1, 3]])
    with open_engine(model, slots=2) as engine:
        outputs = engine._core.run(Jobs(rows, 0 * lengths, lengths, fed, keep))
    expected = [
        reference(model, rows[:n], h)[-k:] for n, h, k in zip(lengths, fed, keep, strict=True)
    ]
    assert_allclose(outputs, np.concatenate(expected), **TOLERANCE)


def test_feedback_continues_from_a_saved_state(open_engine):
    model, (rows,) = small_model(outputs=3), random_series([5])
    states, zero = np.zeros((1, model._network.state_size), np.float32), np.zeros(1, int)
    with open_engine(model) as engine:
        engine._core.run(Jobs(rows, zero, zero + 5, keep=zero, states=states, save=zero))
        outputs = engine._core.run(Jobs(rows, zero, zero, fed=zero + 3, states=states, load=zero))
    assert_allclose(outputs, reference(model, rows, fed=3)[5:], **TOLERANCE)


@pytest.mark.parametrize("mode", ["static", "dynamic", "continuous"])
def test_state_stays_in_its_slot_from_span_to_span(open_engine, mode):
    model, series = small_model(), random_series(LENGTHS)
    with open_engine(model, mode=mode, slots=4) as engine:
        engine._core.backend.span = lambda live: Span(1, 3)
        for rows, outputs in zip(series, engine.run(series), strict=True):
            assert_allclose(outputs, reference(model, rows), **TOLERANCE)


def test_a_preempted_series_resumes_where_it_stopped(open_engine, monkeypatch):
    monkeypatch.setattr("tsbatch.engine.scheduler.QUANTUM", 2)
    model, series = small_model(), random_series([7, 5, 2])
    served, all_queued = [], threading.Event()

    def note(tick, segments):
        served.extend(segments["job"])
        all_queued.wait(60)

    with open_engine(model, slots=1) as engine:
        engine._core.backend.span = lambda live: Span(1, 2)
        engine._core._loop.scheduler.on_span = note
        futures = [engine.submit(rows) for rows in series]
        all_queued.set()
    for rows, future in zip(series, futures, strict=True):
        assert_allclose(future.result(), reference(model, rows), **TOLERANCE)
    assert served != sorted(served)


def test_many_slots_drain_to_one(open_engine):
    model, series = small_model(), random_series([2] * 20 + [4] * 14 + [7] + [1] * 9)
    with open_engine(model, slots=35) as engine:
        engine._core.backend.span = lambda live: Span(1, 2)
        for rows, outputs in zip(series, engine.run(series), strict=True):
            assert_allclose(outputs, reference(model, rows), **TOLERANCE)


def test_every_step_can_load_and_save_a_state(open_engine):
    """Many streams of a point or two each move more states than fit in one GPU submission."""
    model, lengths = small_model(gru), np.array([1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1, 3, 1])
    series, each = random_series([5] * len(lengths)), np.arange(len(lengths))
    rows, states = np.concatenate(series), np.zeros((len(each), 20), np.float32)
    with open_engine(model, slots=2) as engine:
        first = engine._core.run(Jobs(rows, 5 * each, lengths, states=states, load=each, save=each))
        then = engine._core.run(
            Jobs(rows, 5 * each + lengths, 0 * each + 1, states=states, load=each)
        )
    expected = [reference(model, rows[: n + 1]) for rows, n in zip(series, lengths, strict=True)]
    assert_allclose(first, np.concatenate([outputs[:-1] for outputs in expected]), **TOLERANCE)
    assert_allclose(then, [outputs[-1] for outputs in expected], **TOLERANCE)


def test_runs_the_bundled_model(open_engine):
    check_against_reference(open_engine, Model.load(), lengths=[3])


@CELLS
def test_runs_wide_layers(open_engine, cell):
    rng = np.random.default_rng(0)
    model = model_of(70, cell(rng, 70, 130), dense(rng, 130, 70))
    (rows,), zero = random_series([1], 70), np.zeros(1, int)
    with open_engine(model, slots=1) as engine:
        outputs = engine._core.run(Jobs(rows, zero, zero + 1, fed=zero + 2))
    assert_allclose(outputs, reference(model, rows, fed=2), **TOLERANCE)
