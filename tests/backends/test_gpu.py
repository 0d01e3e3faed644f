"""What only a real GPU can show. `make test-gpu` runs this beside the backend suite."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from tests.backends.devices import GPU
from tests.networks import TOLERANCE, gru, lstm, random_series, small_model
from tsbatch import Engine, InputError

pytestmark = pytest.mark.skipif(not GPU, reason="needs TSBATCH_TEST_DEVICE=cuda")
BACKENDS = pytest.mark.parametrize("backend", ["torch", "triton"])


def check_against_cpu(engine, count):
    lengths = np.random.default_rng(0).lognormal(3.5, 1, count).astype(int) + 1
    series = random_series(lengths)
    with Engine(engine._core.model, device="cpu") as cpu:
        expected = np.concatenate(cpu.run(series))
    assert_allclose(np.concatenate(engine.run(series)), expected, **TOLERANCE)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_auto_takes_the_gpu_where_it_wins(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Engine(small_model(units=128), threads=1) as engine:
        assert (engine.backend, engine.device[:5]) == ("triton", "cuda:")


@BACKENDS
@pytest.mark.parametrize("cell", [lstm, gru])
def test_thousands_of_slots_agree_with_the_cpu_though_the_program_wants_tf32(backend, cell):
    torch.set_float32_matmul_precision("high")
    try:
        with Engine(small_model(cell, units=64), backend=backend, device=GPU) as engine:
            check_against_cpu(engine, 20_000)
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


@BACKENDS
def test_serving_makes_no_synchronous_call(backend):
    with Engine(small_model(), backend=backend, device=GPU) as engine:
        torch.cuda.set_sync_debug_mode("error")  # which lets an event be waited for
        try:
            check_against_cpu(engine, 100)
        finally:
            torch.cuda.set_sync_debug_mode("default")


@BACKENDS
def test_two_engines_share_a_gpu(backend):
    first, second = (Engine(small_model(seed=seed), backend=backend, device=GPU) for seed in (1, 2))
    with first, second, ThreadPoolExecutor() as pool:
        list(pool.map(check_against_cpu, [first, second], [5000, 5000]))


def test_graphs_own_their_cublas_workspace():
    with Engine(small_model(units=256), backend="torch", device=GPU) as engine:
        torch._C._cuda_clearCublasWorkspaces()  # as torch.compile does
        torch.cuda.empty_cache()
        bystanders = [torch.ones(8 << 20, device=GPU) for _ in range(8)]
        check_against_cpu(engine, 5000)
    assert all((each == 1).all() for each in bystanders)


@BACKENDS
def test_running_out_of_memory_says_what_to_lower(backend):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.005)
    try:
        with pytest.raises(InputError, match="Lower slots"):
            Engine(small_model(units=256), backend=backend, device=GPU, slots=2**17)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
