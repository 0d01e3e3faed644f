import os
import platform
import random
import subprocess
import sys
import threading
import time
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from numpy.testing import assert_allclose, assert_array_equal

from tests.networks import TOLERANCE, gru, lstm, model_of, random_series, reference, small_model
from tsbatch import Engine
from tsbatch.backends.cpu import kernel, stealing
from tsbatch.backends.cpu.host import HAS_SPARE_ADDERS
from tsbatch.backends.cpu.packing import COPY_FOR_PAIRING, PackedWeights
from tsbatch.backends.plan import Span
from tsbatch.backends.threads import ThreadPool, usable_cores
from tsbatch.model.network import Dense

ROOT = Path(__file__).parents[2]
HOST_FEATURES = get_host_cpu_features()
OTHER_AVX512 = "skylake-avx512" if HAS_SPARE_ADDERS else "znver4"


@pytest.mark.parametrize("cell", [lstm, gru])
def test_bits_depend_on_neither_mode_slots_threads_nor_neighbours(cell):
    model = small_model(cell, units=70)
    series = random_series(np.random.default_rng(0).integers(1, 120, 40))
    with Engine(model, slots=1, threads=1) as engine:
        alone = [engine.run([rows])[0] for rows in series]
    for mode, slots, threads in product(["static", "dynamic", "continuous"], [2, 7, 29], [1, 3]):
        with Engine(model, mode, slots, threads=threads) as engine:
            for outputs, expected in zip(engine.run(series[::-1]), alone[::-1], strict=True):
                assert_array_equal(outputs, expected)


@pytest.mark.skipif(usable_cores() < 2, reason="a thread that asks needs a core of its own")
@pytest.mark.parametrize("threads", [2, 4])
@pytest.mark.parametrize("interrupted", [False, True])
def test_a_thread_that_is_ahead_takes_slots_over_and_changes_no_bit(threads, interrupted):
    model = small_model(units=128)
    series = random_series(np.random.default_rng(0).integers(1, 200, 150))
    with Engine(model, threads=1, device="cpu") as engine:
        expected = np.concatenate(engine.run(series))
    with Engine(model, threads=threads, device="cpu") as engine:
        backend, run, thefts = engine._core.backend, engine._core.backend._run, 0

        rng = random.Random(0)

        def run_late(plan, handoffs, shard, shards):
            backend.set_interrupt(interrupted and rng.random() < 0.5)
            time.sleep(shard * rng.uniform(0, 1e-3))  # how late is too late depends on the machine
            run(plan, handoffs, shard, shards)

        backend._run, backend.span = run_late, lambda live: Span(40, 100)
        for _ in range(200):  # on a busy machine, the thread that asks often gives up
            backend._exchange[stealing._COUNT] = 0
            assert_array_equal(np.concatenate(engine.run(series)), expected)
            thefts += backend._exchange[stealing._COUNT] > 0
            if thefts == 3:
                return
    pytest.fail("no slot changed hands")


@pytest.fixture(params=[lstm, gru])
def run_with_partner(request, monkeypatch):
    """A backend, and a function that runs a few series on it and checks them against one thread."""
    monkeypatch.setattr("tsbatch.backends.cpu.backend._PARTNER_BACKOFF", 0)
    model, series = small_model(request.param, units=200), random_series([300, 170])
    with Engine(model, threads=1, device="cpu") as engine:
        expected = np.concatenate(engine.run(series))
    with Engine(model, threads=2, device="cpu") as engine:
        yield (
            engine._core.backend,
            lambda: assert_array_equal(np.concatenate(engine.run(series)), expected),
        )


@pytest.mark.skipif(usable_cores() < 2, reason="a partner needs a core of its own")
def test_a_partner_does_part_of_the_work_and_changes_no_bit(run_with_partner):
    backend, run = run_with_partner
    for attempt in range(1, 2000):  # on a busy machine, a partner often gives up
        run()
        if attempt >= 20 and backend._handoffs["completed"] > 0:
            return
    pytest.fail("the partner never multiplied anything")


def test_the_leader_does_the_work_that_no_partner_takes(run_with_partner):
    backend, run = run_with_partner
    backend._partner = lambda: None
    for _ in range(20):
        run()
    assert backend._handoffs["count"] > 0  # something was offered
    assert backend._handoffs["completed"] == 0


def test_a_partner_that_is_kept_waiting_gives_up_and_is_not_asked_again_at_once(monkeypatch):
    monkeypatch.setattr("tsbatch.backends.cpu.backend._PARTNER_BACKOFF", 3600)
    model, series = small_model(units=200), random_series([100])
    with Engine(model, threads=2, device="cpu") as engine:
        backend, calls, gone = engine._core.backend, [], threading.Event()
        lead, partner = backend._lead, backend._partner
        backend._lead = lambda plan: gone.wait(30) and lead(plan)
        backend._partner = lambda: (partner(), calls.append(1), gone.set())
        assert_array_equal(engine.run(series)[0], engine.run(series)[0])
    assert calls == [1]


@pytest.mark.parametrize("size", [0, 1e-3, 1, 3, 10, np.r_[100, 100, np.ones(254)]])
@pytest.mark.parametrize("cell", [lstm, gru])
def test_accuracy_holds_when_every_unit_saturates_alike(cell, size):
    """The worst case for paired products, whose corrections then all have one sign."""
    rng = np.random.default_rng(0)
    first, second = lstm(rng, 3, 256), cell(rng, 256, 70)
    first.bias[:] = 4
    second.input_weight[:] *= size
    model, (rows,) = model_of(3, first, second), random_series([20])
    with Engine(model, device="cpu") as engine:
        assert_allclose(engine.run([rows])[0], reference(model, rows), atol=3e-6)


def test_products_are_paired_only_on_a_processor_that_gains(monkeypatch):
    for gains in True, False:
        monkeypatch.setattr("tsbatch.backends.cpu.pairing.HAS_SPARE_ADDERS", gains)
        body = PackedWeights(small_model(units=128)._network).operation_list.body
        assert (COPY_FOR_PAIRING in body["code"]) == gains


@pytest.mark.parametrize("units", [16, 48, 50])
def test_a_head_with_one_output(units):
    model, (rows,) = small_model(units=units, outputs=1), random_series([30])
    with Engine(model, device="cpu") as engine:
        assert_allclose(engine.run([rows])[0], reference(model, rows), **TOLERANCE)


def test_error_does_not_build_up_over_a_long_series():
    model, (rows,) = small_model(), random_series([3000])
    with Engine(model) as engine:
        assert_allclose(engine.run([rows])[0], reference(model, rows), **TOLERANCE)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 is slow on denormals")
def test_denormals_are_flushed_in_the_kernel_and_nowhere_else():
    rng, tiny = np.random.default_rng(0), np.float32(1e-40)
    last = Dense(np.zeros((1, 4), np.float32), np.array([tiny]))
    with Engine(model_of(3, lstm(rng, 3, 4), last), device="cpu") as engine:
        assert engine.run(random_series([1]))[0].view(np.int32) == 0
    assert (tiny + tiny).view(np.int32) == 2 * tiny.view(np.int32) > 0


def test_interrupted_threads_stop_at_one_tick_and_lose_nothing():
    model, series = small_model(units=64), random_series(range(100, 130))
    with Engine(model, slots=20, threads=3) as engine:
        expected = engine.run(series)
        backend, execute, cut_short = engine._core.backend, engine._core.backend.execute, []

        def execute_interrupted(plan):
            backend.set_interrupt(True)
            ticks = execute(plan)
            cut_short.append(ticks < plan.ticks)
            return ticks

        backend.execute, backend.span = execute_interrupted, lambda live: Span(7, 1000)
        assert_array_equal(np.concatenate(engine.run(series)), np.concatenate(expected))
    assert sum(cut_short) > 20


def test_one_compilation_serves_every_shape_and_kind_of_array():
    for cell, units in (lstm, 3), (gru, 40):
        (rows,) = random_series([8], 6)
        rows.flags.writeable = False
        with Engine(small_model(cell, units=units)) as engine:
            engine.run([rows[::2, ::2], np.asfortranarray(rows[:, :3], np.float64)])
    assert len(kernel.run_shard.signatures) == 1


CHECK_A_BUILD = """
import numpy as np
from tests.networks import *
from tsbatch import Engine
from tsbatch.backends.cpu.host import LANES

rng = np.random.default_rng(0)
model = model_of(3, lstm(rng, 3, 85), gru(rng, 85, 21), dense(rng, 21, 3), Activation("silu"))
series = random_series(range(1, 15))
together = Engine(model, slots=13).run(series)
for rows, outputs, alone in zip(series, together, Engine(model, slots=1).run(series)):
    np.testing.assert_allclose(outputs, reference(model, rows), **TOLERANCE)
    np.testing.assert_array_equal(outputs, alone)
print(LANES)
"""


@pytest.mark.parametrize(
    ("cpu", "features", "lanes"),
    [("haswell", "+avx2,+fma", 8), ("generic", "", 4), (OTHER_AVX512, HOST_FEATURES.flatten(), 16)],
    ids=["avx2", "generic", "other-avx512"],
)
def test_builds_for_other_processors(cpu, features, lanes):
    if (needed := {8: "avx2", 16: "avx512f"}.get(lanes)) and not HOST_FEATURES.get(needed):
        pytest.skip(f"this processor cannot run {needed}")
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-c", CHECK_A_BUILD]
    done = subprocess.run(
        command, env=os.environ | target, cwd=ROOT, capture_output=True, text=True
    )
    assert done.stdout.split() == [str(lanes)], done.stderr


def test_a_pool_runs_its_shards_at_the_same_time():
    pool, all_running = ThreadPool(3), threading.Barrier(3, timeout=30)
    pool.run([all_running.wait] * 3)
    pool.close()


def test_a_pool_waits_for_every_shard_before_it_reports_a_failure():
    pool, done = ThreadPool(3), []
    with pytest.raises(ZeroDivisionError):
        pool.run([lambda: 1 / 0, lambda: done.append(1), lambda: done.append(2)])
    assert sorted(done) == [1, 2]
    pool.close()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_threads_respect_affinity_and_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores
