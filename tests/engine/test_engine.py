import ctypes
import gc
import pickle
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.networks import TOLERANCE, random_series, reference, small_model
from tsbatch import Engine, InputError
from tsbatch.engine import in_place
from tsbatch.engine.in_place import locate
from tsbatch.engine.jobs import Jobs

MODEL = small_model()
EXAMPLE = [1, 1, 1, 31, 5, 3, 7, 5, 7]
MODES = pytest.mark.parametrize("mode", ["static", "dynamic", "continuous"])


def endless(engine):
    """A job that would take days, on an engine whose model can feed its output back."""
    zero = np.zeros(1, int)
    return engine._core.submit(Jobs(np.zeros((1, 3)), zero, zero + 1, fed=zero + 10**12, keep=zero))


@pytest.mark.parametrize(("mode", "ticks"), [("static", 45), ("dynamic", 45), ("continuous", 31)])
def test_the_reference_example(mode, ticks):
    with Engine(MODEL, mode, slots=4, threads=1) as engine:
        engine.run(random_series(EXAMPLE))
        assert (engine.stats.ticks, engine.stats.steps) == (ticks, 61)
        assert engine.stats.occupancy == 61 / (4 * ticks)
        assert (engine.backend, engine.device) in {("numba", "cpu"), ("triton", "cuda:0")}


@MODES
def test_results_keep_their_order_when_the_longest_run_first(mode):
    series = random_series(np.random.default_rng(0).integers(1, 20, 30))
    with Engine(MODEL, mode, slots=2) as engine:
        results, lasts = engine.run(series), engine.run(iter(series), last=True)
    for rows, outputs, last in zip(series, results, lasts, strict=True):
        assert_allclose(outputs, reference(MODEL, rows), **TOLERANCE)
        assert_array_equal(last, outputs[-1])


@MODES
def test_nothing_and_empty_series(mode):
    with Engine(MODEL, mode) as engine:
        assert engine.run([]) == []
        assert engine.run([], last=True).shape == (0, 2)
        assert [len(outputs) for outputs in engine.run(random_series([0, 2, 0]))] == [0, 2, 0]
        assert engine.submit(np.zeros((0, 3))).result(30).shape == (0, 2)
        with pytest.raises(InputError, match="Series 1 is empty"):
            engine.run(random_series([2, 0]), last=True)


def test_only_arrays_of_the_kernels_own_layout_are_read_in_place():
    (rows,) = random_series([6])
    fitting = [rows, rows[2:5], rows[:0], np.frombuffer(rows.tobytes(), np.float32).reshape(6, 3)]
    addresses, lengths = locate(fitting, 3)
    assert addresses.tolist() == [array.ctypes.data for array in fitting]
    assert lengths.tolist() == [6, 3, 0, 6]

    unaligned = np.frombuffer(b" " + rows.tobytes(), np.float32, offset=1).reshape(6, 3)
    others = [rows[::-1], np.asfortranarray(rows), rows.astype(">f4"), rows.astype(float)]
    others += [unaligned, np.ma.array(rows), rows.tolist(), rows.view(np.int32)]
    with Engine(MODEL) as engine:
        for other in others:
            assert locate([rows, other], 3) is None
            expected = engine.run([np.array(other, np.float32, order="C")])[0]
            assert_array_equal(engine.run([rows, other])[1], expected)
    for misfit in rows[:, :2].copy(), rows[0], rows[:, :, None], rows[0, 0, ...], None, object():
        assert locate([misfit], 3) is None


@pytest.mark.parametrize(
    "wrong",
    [{}, {"_DATA": 2}, {"_SHAPE": 3}, {"_DTYPE": 4}, {"_CONTIGUOUS_AND_ALIGNED": 0x100}],
    ids=["expected", "data", "shape", "dtype", "flags"],
)
def test_arrays_are_copied_if_numpys_layout_is_not_the_expected_one(monkeypatch, wrong):
    """The reader runs uncompiled here, so that its idea of the layout can be changed."""
    series = random_series([4, 2])
    with Engine(MODEL) as engine:
        expected = np.concatenate(engine.run(series))
        check = cache(in_place._has_expected_layout.__wrapped__)
        uncompiled = {
            "_has_expected_layout": check,
            "_read_headers": in_place._read_headers.py_func,
            "word_at": lambda at, index: ctypes.c_int64.from_address(int(at) + 8 * index).value,
        }
        for name, value in (uncompiled | wrong).items():
            monkeypatch.setattr(in_place, name, value)
        assert (locate(series, 3) is None) == bool(wrong)
        assert_array_equal(np.concatenate(engine.run(series)), expected)
    assert (check.cache_info().misses, check()) == (1, not wrong)


def test_takes_lists_frames_integers_and_flat_arrays():
    values = [1, 2, 3]
    forms = [values, np.array(values), pd.Series(values), pd.DataFrame({"y": values})]
    with Engine(small_model(inputs=1)) as engine:
        expected = engine.run([np.float32(values)[:, None]])[0]
        for outputs in [*engine.run(forms), *(engine.submit(form).result() for form in forms)]:
            assert_array_equal(outputs, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_masked_value_is_nan(dtype):
    masked = np.ma.masked_equal(np.array([[1], [2], [-999], [4]], dtype), -999)
    with Engine(small_model(inputs=1)) as engine:
        (expected,) = engine.run([[1, 2, np.nan, 4]])
        for form in masked, masked[:, 0], list(masked):
            assert_array_equal(engine.run([form, masked.data])[0], expected)
            assert_array_equal(engine.submit(form).result(), expected)
        assert_array_equal(engine.run(masked[None])[0], expected)
    assert masked.data[2] == -999


def test_plain_lists_do_not_pay_for_masks(monkeypatch):
    monkeypatch.setattr(np.ma, "asarray", lambda _: pytest.fail("it visits each item in Python"))
    with Engine(small_model(inputs=1)) as engine:
        (expected,) = engine.run([np.array([[1], [2], [4]], np.float32)])
        for form in [1, 2, 4], ([1.0], [2.0], [4.0]):
            assert_array_equal(engine.run([form])[0], expected)
            assert_array_equal(engine.submit(form).result(), expected)


@pytest.mark.parametrize(
    "bad",
    [
        np.zeros((4, 2)),
        np.zeros(3),
        np.zeros((2, 2, 3)),
        [["a"] * 3],
        [[1], [1, 2]],
        None,
        [[1j] * 3],
    ],
)
def test_a_malformed_series_is_named_and_harms_no_other(bad):
    (good,) = random_series([5])
    with Engine(MODEL, "static") as engine:
        waiting = engine.submit(good)
        with pytest.raises(InputError, match="Series 1"):
            engine.run([good, bad])
        with pytest.raises(InputError, match="The series"):
            engine.submit(bad)
    assert_allclose(waiting.result(), reference(MODEL, good), **TOLERANCE)


@pytest.mark.parametrize(
    "fault",
    [
        {"starts": [-1]},
        {"starts": [1]},
        {"lengths": [0]},
        {"keep": [5]},
        {"fed": [1]},
        {"load": [0]},
        {"save": [1], "states": np.zeros((1, 40), np.float32)},
        {"states": np.zeros((1, 39), np.float32)},
        {"states": np.zeros((4, 40), np.float32)[::2]},
    ],
)
def test_jobs_cannot_reach_memory_that_is_not_theirs(fault):
    fields = {"inputs": np.zeros((4, 3)), "starts": [0], "lengths": [4]} | fault
    with Engine(MODEL) as engine, pytest.raises(InputError):
        engine._core.run(Jobs(**{name: np.asarray(value) for name, value in fields.items()}))


@pytest.mark.parametrize(
    "setting",
    [
        {"model": "model.safetensors"},
        {"mode": "fast"},
        {"slots": 0},
        {"slots": 2.5},
        {"threads": -1},
        {"max_wait": -1},
        {"max_wait": float("nan")},
        {"backend": "jax"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Engine(**{"model": MODEL} | setting)


def test_a_submitted_array_may_be_reused_at_once():
    (rows,) = random_series([5])
    expected = reference(MODEL, rows)
    with Engine(MODEL, "static") as engine:
        future = engine.submit(rows)
        rows[:] = np.nan
    assert_allclose(future.result(), expected, **TOLERANCE)


@MODES
def test_many_threads_submit_and_cancel_and_each_gets_its_own_result(mode):
    series = random_series(np.random.default_rng(0).integers(1, 700, 300))
    with Engine(MODEL, mode, slots=5, threads=2) as engine, ThreadPoolExecutor(8) as pool:
        expected = engine.run(series)

        def submit(index):
            future = engine.submit(series[index])
            if index % 3 == 0:
                future.cancel()
            return future

        futures = list(pool.map(submit, range(len(series))))
        engine.flush()
        assert not wait(futures, timeout=60).not_done
    for index, future in enumerate(futures):
        if index % 3 or not future.cancelled():
            assert_array_equal(future.result(), expected[index])


@MODES
def test_brief_runs_need_no_thread_and_count_like_any_other(mode):
    series, before = random_series([5, 2, 7]), set(threading.enumerate())
    with Engine(MODEL, mode, slots=4, device="cpu") as engine:
        results = engine.run(series)
        assert set(threading.enumerate()) <= before
        assert (engine.stats.ticks, engine.stats.steps) == (7, 14)
        futures = [engine.submit(rows) for rows in series]
    for outputs, future in zip(results, futures, strict=True):
        assert_array_equal(outputs, future.result(0))
    with pytest.raises(RuntimeError, match="closed"):
        engine.run(series)


@MODES
def test_brief_runs_from_many_threads_keep_out_of_each_others_slots(mode):
    series = random_series(np.random.default_rng(0).integers(1, 700, 400))
    with Engine(MODEL, mode, slots=3) as engine, ThreadPoolExecutor(3) as pool:
        expected = engine.run(series)
        results = list(pool.map(lambda rows: engine.run([rows])[0], series))
        assert engine.stats.steps == 2 * sum(map(len, series))
    assert_array_equal(np.concatenate(results), np.concatenate(expected))


class CtrlC:
    """A profiler that interrupts the package at one of the calls where a signal could."""

    def __init__(self, position):
        self.remaining = position

    def __call__(self, frame, event, argument):
        module = frame.f_globals.get("__name__", "")
        if event in ("call", "c_return") and module.startswith("tsbatch."):
            self.remaining -= 1
            if self.remaining == 0:
                raise KeyboardInterrupt


@pytest.mark.parametrize("lengths", [[5, 2], [5, 2, 3, 4, 1]], ids=["brief", "through the loop"])
def test_ctrl_c_at_any_point_of_a_first_run_leaves_the_engine_right(lengths):
    model, series, later = small_model(units=64), random_series(lengths), random_series([90] * 8)
    with Engine(model, device="cpu") as engine:
        expected = np.concatenate(engine.run(later))
    for position in range(1, 500):
        with Engine(model, slots=4, threads=2, device="cpu") as engine:
            ctrl_c = CtrlC(position)
            with suppress(KeyboardInterrupt):
                sys.setprofile(ctrl_c)
                engine.run(series)
            sys.setprofile(None)
            assert_array_equal(np.concatenate(engine.run(later)), expected)
        if ctrl_c.remaining:
            break
    assert 15 < position < 499


def test_a_signal_handler_may_close_the_engine_during_a_brief_run():
    series = random_series([5])
    with Engine(MODEL, device="cpu") as engine:
        expected, execute = (
            engine.submit(series[0]).result(30),
            engine._core.backend.execute_if_brief,
        )
        engine._core.backend.execute_if_brief = lambda plan: engine.close() or execute(plan)
        assert_array_equal(engine.run(series)[0], expected)
        assert engine._core._closed


def test_an_engine_says_why_it_cannot_be_pickled():
    with Engine(MODEL) as engine, pytest.raises(TypeError, match="Send its Model"):
        pickle.dumps(engine)


def test_a_static_batch_waits_for_a_flush_and_a_dynamic_one_does_not():
    (rows,) = random_series([3])
    with Engine(MODEL, "static") as static, Engine(MODEL, "dynamic", max_wait=0.05) as dynamic:
        held = static.submit(rows)
        assert len(dynamic.submit(rows).result(30)) == 3
        assert not held.done()
        static.flush()
        assert len(held.result(30)) == 3


def test_cancelling_a_running_series_frees_its_slot():
    with Engine(small_model(outputs=3), "static", slots=1) as engine:
        started = threading.Event()
        engine._core._loop.scheduler.on_span = lambda tick, segments: started.set()
        long_job, behind = endless(engine), engine.submit(np.zeros((2, 3)))
        assert started.wait(30)
        assert long_job.cancel()
        assert len(behind.result(30)) == 2


def test_close_finishes_accepted_work_ends_its_threads_and_refuses_more():
    before = set(threading.enumerate())
    engine = Engine(small_model(units=64), "static", threads=2)
    futures = [engine.submit(rows) for rows in random_series([200] * 20)]
    engine.close()
    engine.close()
    assert [len(future.result(0)) for future in futures] == [200] * 20
    assert set(threading.enumerate()) <= before
    with pytest.raises(RuntimeError, match="closed"):
        engine.run(random_series([1]))


def test_ctrl_c_inside_the_block_cancels_what_is_pending():
    engine = Engine(small_model(outputs=3))
    long_job = endless(engine)
    with pytest.raises(KeyboardInterrupt), engine:
        raise KeyboardInterrupt
    with pytest.raises(CancelledError):
        long_job.result(0)


def test_a_forgotten_engine_finishes_its_work_and_ends_its_thread():
    engine = Engine(MODEL, "static")
    future, thread = engine.submit(np.zeros((2, 3))), engine._core._loop._thread
    del engine
    gc.collect()
    assert len(future.result(30)) == 2
    thread.join(30)
    assert not thread.is_alive()


def test_when_the_loop_dies_every_future_fails_with_the_cause():
    cause = MemoryError("the device is full")

    def fail(plan):
        raise cause

    with Engine(MODEL, "static", slots=4) as engine:
        engine._core.backend.execute = fail
        futures = [engine.submit(rows) for rows in random_series([2] * 4)]
        assert [future.exception(30) for future in futures] == [cause] * 4
        with pytest.raises(RuntimeError, match="the device is full") as later:
            engine.run(random_series([1]))
    assert later.value.__cause__ is cause


def test_a_callback_may_submit_but_gets_an_error_instead_of_a_deadlock_from_run():
    (rows,), outcomes = random_series([2]), []
    with Engine(MODEL, "static") as engine:

        def callback(future):
            outcomes.append(engine.submit(rows))
            with pytest.raises(RuntimeError, match="callback") as raised:
                engine.run([rows])
            outcomes.append(raised.value)

        engine.submit(rows).add_done_callback(callback)
        while len(outcomes) < 2:
            engine.run([rows])
    assert len(outcomes[0].result(0)) == 2


@MODES
def test_an_idle_engine_sleeps(mode):
    with Engine(MODEL, mode, max_wait=60) as engine:
        engine.run(random_series([3]))
        scheduler, step, wakes = engine._core._loop.scheduler, engine._core._loop.scheduler.step, []
        scheduler.step = lambda backend: wakes.append(1) or step(backend)
        engine.submit(np.zeros((1, 3)))
        threading.Event().wait(0.3)
        assert len(wakes) <= 2


def test_a_span_still_in_flight_is_not_delivered():
    """A backend that overlaps runs each plan only when the next one comes, or on `wait`."""
    series = random_series([3, 900, 5, 700, 2, 1])
    with Engine(MODEL, slots=2) as engine:
        expected = engine.run(series)
        backend, execute, in_flight = engine._core.backend, engine._core.backend.execute, []

        def finish():
            while in_flight:
                execute(in_flight.pop())

        def launch(plan):
            finish()
            in_flight.append(plan)
            return plan.ticks

        backend.execute, backend.wait, backend.overlaps = launch, finish, True
        backend.set_interrupt = lambda wanted: None
        seen = {}
        for index, rows in enumerate(series):
            engine.submit(rows).add_done_callback(
                lambda future, index=index: seen.update({index: future.result().copy()})
            )
    for index, outputs in enumerate(expected):
        assert_array_equal(seen[index], outputs)
