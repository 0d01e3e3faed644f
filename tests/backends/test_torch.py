"""The torch backend beyond the suite: its use of a device, and its effects on the process."""

import gc
import inspect
import multiprocessing
import os
import threading
import weakref
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle
from types import SimpleNamespace
from unittest.mock import Mock, create_autospec

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from benchmarks import gpu
from tests.backends.devices import Recording, imitate_gpu
from tests.networks import TOLERANCE, random_series, reference, small_model
from tsbatch import Engine, InputError
from tsbatch.backends.gpu import cuda_queue, staging
from tsbatch.backends.gpu.cuda_queue import CudaQueue, full_precision
from tsbatch.backends.gpu.torch.backend import TorchBackend, tick
from tsbatch.backends.plan import HELD, NOWHERE, SEGMENT, ZERO, Plan, Span

MODEL = small_model()


def on_torch(**options):
    return Engine(MODEL, backend="torch", device="cpu", **options)


def check(engine, lengths=(5, 2, 3)):
    series = random_series(lengths)
    for rows, outputs in zip(series, engine.run(series), strict=True):
        assert_allclose(outputs, reference(MODEL, rows), **TOLERANCE)


def plan_of(rows, outputs, load):
    segment = 0, 0, 0, len(rows), rows.ctypes.data, load, NOWHERE, 0, outputs.ctypes.data
    return Plan(np.array([segment], SEGMENT), len(rows), len(rows), len(rows))


def test_a_span_is_in_flight_until_the_next_is_sent(monkeypatch):
    imitate_gpu(monkeypatch)
    backend, (rows,) = TorchBackend(MODEL._network, "cpu", 2, None), random_series([6])
    outputs, expected = np.full((6, 2), np.nan, np.float32), reference(MODEL, rows)
    assert backend.execute(plan_of(rows[:3], outputs[:3], ZERO)) == 3
    assert len(backend._queue.pending) == 1
    backend.execute(plan_of(rows[3:], outputs[3:], HELD))
    assert_allclose(outputs[:3], expected[:3], **TOLERANCE)
    assert np.isnan(outputs[3:]).all()
    backend.wait()
    assert_allclose(outputs, expected, **TOLERANCE)


def test_nothing_in_a_span_waits_for_the_device(monkeypatch):
    imitate_gpu(monkeypatch)
    backend, (rows,) = TorchBackend(MODEL._network, "cpu", 2, None), random_series([6])
    outputs = np.empty((6, 2), np.float32)
    backend.execute(plan_of(rows, outputs, ZERO))
    (span,) = backend._queue.pending
    operations = Recording(span).operations
    transfers = [args for _, args, _, _ in operations if args[-1] is True]  # non_blocking
    assert len(transfers) == 3  # indices and inputs up, outputs down
    with pytest.raises(RuntimeError, match="cannot be captured"):
        Recording(lambda: bool(torch.ones(2).any()))


def test_a_plan_longer_than_the_tables_goes_in_several_submissions(monkeypatch):
    imitate_gpu(monkeypatch)
    monkeypatch.setattr("tsbatch.backends.gpu.device._LONGEST_SPAN", 3)
    with on_torch(slots=2) as engine:
        engine._core.backend.span = lambda live: Span(50, 50)
        check(engine, [11, 4, 5, 1])


def test_a_cancelled_request_keeps_its_buffers_while_its_span_is_in_flight(monkeypatch):
    imitate_gpu(monkeypatch)
    scatter, alive = staging.scatter, []
    with on_torch(slots=2) as engine:
        engine._core.backend.span = lambda live: Span(2, 2)
        known = threading.Event()
        engine._core._loop.scheduler.on_span = lambda *span: known.wait(60) and future.cancel()
        future = engine.submit(random_series([50])[0])
        outputs = weakref.ref(future.outputs)
        monkeypatch.setattr(
            staging,
            "scatter",
            lambda *args: (alive.append(outputs() is not None), scatter(*args)),
        )
        known.set()
    assert future.cancelled()
    assert alive == [True]


def test_threads_share_the_copies(monkeypatch):
    imitate_gpu(monkeypatch)
    monkeypatch.setattr("tsbatch.backends.gpu.device._BYTES_WORTH_A_THREAD", 1)
    gather = Mock(wraps=staging.gather)
    monkeypatch.setattr(staging, "gather", gather)
    with on_torch(slots=20, threads=3) as engine:
        engine._core.backend.span = lambda live: Span(3, 3)
        check(engine, range(1, 40))
    assert {(0, 6), (6, 13), (13, 20)} <= {call.args[-2:] for call in gather.call_args_list}


def test_the_gpu_benchmark_runs_and_its_contestants_agree(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "log_normal_series", lambda count: random_series([4, 9, 2, 6, 3], 8))
    options = "--device cpu --models lstm:1x4 --batches 2 --rounds 1"
    monkeypatch.setattr("sys.argv", ["gpu", *options.split()])
    gpu.main()
    lines = capsys.readouterr().out.splitlines()
    assert sum(line.startswith(("| cuDNN", "| tsbatch")) for line in lines) == 4


def test_closing_frees_the_device_memory_at_once():
    engine = on_torch()
    table, queue = map(
        weakref.ref, [engine._core.backend._tables.inputs, engine._core.backend._queue]
    )
    gc.disable()
    try:
        engine.close()
        assert table() is None
        assert queue() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "error",
    [
        torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_running_out_of_memory_says_what_to_lower(monkeypatch, error):
    def fail(*args):
        raise error

    monkeypatch.setattr("tsbatch.backends.gpu.torch.backend.TorchNetwork", fail)
    with pytest.raises(InputError, match=r"too little free memory.*77 slots\. Lower slots"):
        on_torch(slots=77)


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_mode_does_not_leak_in(monkeypatch, mode):
    imitate_gpu(monkeypatch)
    with mode():
        engine = on_torch(slots=2)
    with engine:
        check(engine)


def test_the_default_dtype_does_not_leak_in():
    torch.set_default_dtype(torch.float64)
    try:
        with on_torch(slots=2) as engine:
            check(engine)
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_thread_count_holds_only_during_a_span(monkeypatch):
    usual, seen = torch.get_num_threads(), set()
    monkeypatch.setattr(
        "tsbatch.backends.gpu.torch.backend.tick",
        lambda *args: (seen.add(torch.get_num_threads()), tick(*args)),
    )
    with on_torch(threads=usual + 1, slots=2) as engine:
        check(engine)
    assert seen == {usual + 1}
    assert torch.get_num_threads() == usual


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_works_in_a_forked_child():
    with on_torch(threads=2) as engine:
        check(engine, [2] * 256)
        child = multiprocessing.get_context("fork").Process(target=check, args=(engine, [2] * 256))
        child.start()
        child.join(60)
        status = child.exitcode
        child.kill()
    assert status == 0


MATMUL = torch.backends.cuda.matmul


@pytest.mark.skipif(not hasattr(MATMUL, "fp32_precision"), reason="torch before 2.9")
@pytest.mark.parametrize(
    "choose",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(MATMUL, "allow_tf32", True),
        lambda: setattr(MATMUL, "fp32_precision", "tf32"),
    ],
)
def test_capture_is_in_full_precision_and_the_settings_come_back(choose):
    def settings():
        older = None
        with suppress(RuntimeError):
            older = torch.get_float32_matmul_precision()
        return older, MATMUL.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision

    at_first = settings()
    with full_precision():
        choose()
        chosen = settings()
        with full_precision():
            assert (MATMUL.allow_tf32, MATMUL.fp32_precision) == (False, "ieee")
        assert settings() == chosen
    assert settings() == at_first


@pytest.fixture
def cuda_calls(monkeypatch):
    """Replaces torch.cuda with a log of the calls that matter, in their order."""
    log, pool = [], cycle(range(32))

    def scope(name, real):
        @contextmanager
        def enter(*args, **options):
            inspect.signature(real).bind(*args, **options)
            log.append(name)
            yield
            log.append(f"end {name}")

        return enter

    def graph():
        made = create_autospec(torch.cuda.CUDAGraph, instance=True)
        made.replay.side_effect = lambda: log.append("replay")
        return made

    def record_event():
        log.append("event")
        return SimpleNamespace(synchronize=lambda: log.append("wait"))

    cuda = SimpleNamespace(
        is_available=lambda: True,
        device_count=lambda: 1,
        device=scope("device", torch.cuda.device),
        graph_pool_handle=object,
        CUDAGraph=graph,
        Stream=lambda device, priority: SimpleNamespace(
            number=next(pool), device=device, record_event=record_event
        ),
        stream=scope("stream", torch.cuda.stream),
        graph=scope("capture", torch.cuda.graph),
    )
    monkeypatch.setattr(cuda_queue, "_cuda", cuda)
    clear = partial(log.append, "free workspace")
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", clear, raising=False)
    monkeypatch.setattr(cuda_queue, "_OPEN_QUEUES", weakref.WeakSet())
    return log


def test_cuda_work_is_tried_then_captured_then_replayed_before_an_event(cuda_calls):
    queue = CudaQueue(torch.device("cuda"))
    (replay,) = queue.prepare([lambda: cuda_calls.append("work")])
    capture = ["free workspace", "capture", "work", "end capture", "free workspace"]
    assert cuda_calls == ["device", "stream", "work", *capture, "end stream", "end device"]
    cuda_calls.clear()
    wait = queue.submit(replay)
    assert cuda_calls == ["device", "stream", "replay", "event", "end stream", "end device"]
    wait()
    assert cuda_calls[-1] == "wait"


def test_a_graph_keeps_its_tensors_alive(cuda_calls):
    tensor = torch.zeros(1)
    alive = weakref.ref(tensor)
    replays = CudaQueue(torch.device("cuda")).prepare([tensor.zero_])
    del tensor
    assert alive() is not None
    del replays
    assert alive() is None


def test_no_two_open_engines_get_the_same_stream(cuda_calls):
    queues = [CudaQueue(torch.device("cuda")) for _ in range(32)]
    with pytest.raises(InputError, match="Close some"):
        CudaQueue(torch.device("cuda"))
    del queues[5]
    assert CudaQueue(torch.device("cuda"))._stream.number == 5


def test_cuda_after_a_fork_says_what_to_do(cuda_calls):
    queue = CudaQueue(torch.device("cuda"))
    queue._process -= 1
    with pytest.raises(RuntimeError, match="'spawn'"):
        queue.submit(lambda: None)


def test_a_gpu_too_full_to_start_on_is_a_clear_error(cuda_calls):
    cuda_queue._cuda.Stream = Mock(side_effect=RuntimeError("CUDA error: out of memory\nSearch"))
    with pytest.raises(InputError, match=r"cannot start on 'cuda'.*out of memory\. Use device"):
        Engine(MODEL, backend="torch", device="cuda")


def test_a_gpu_beyond_the_last_is_refused(cuda_calls):
    with pytest.raises(InputError, match=r"'cuda:1'.*finds 1 NVIDIA GPU\."):
        CudaQueue(torch.device("cuda:1"))
