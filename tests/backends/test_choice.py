import logging
import os
import subprocess
import sys
from functools import partial
from importlib import metadata
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tests.backends.devices import imitate_gpu
from tests.networks import dense, gru, lstm, model_of, random_series, small_model
from tsbatch import Engine, InputError, Model
from tsbatch.backends import choice
from tsbatch.backends.choice import device_for_one_call, open_backend
from tsbatch.backends.gpu import probe, speeds
from tsbatch.backends.gpu.check import check_against_cpu
from tsbatch.backends.gpu.torch.backend import TorchBackend
from tsbatch.backends.gpu.torch.layers import TorchNetwork
from tsbatch.backends.plan import Settings

RNG = np.random.default_rng(0)
MODEL = small_model(outputs=3)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:tsbatch")


def choose(backend="auto", device="auto", model=MODEL):
    return open_backend(model._network, backend, device, Settings(slots=3))


@pytest.fixture
def last_reason(caplog):
    """Gives the reason that was logged for the latest choice."""
    caplog.set_level(logging.INFO, "tsbatch")
    return lambda: caplog.messages[-1].partition(": ")[2]


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture
def timings(monkeypatch, tmp_path):
    """Nanoseconds for a step, by whether it is on the GPU and alone. Each use is counted."""
    nanoseconds = {(False, False): 100, (False, True): 2000, (True, False): 10, (True, True): 5000}
    timer = Mock(
        side_effect=lambda _, backend, live: nanoseconds[backend.name != "numba", live == 1] / 1e9
    )
    timer.nanoseconds = nanoseconds
    monkeypatch.setattr(speeds, "_seconds_per_step", timer)
    monkeypatch.setattr(speeds, "AppDirs", lambda *_, **__: Mock(user_cache_dir=tmp_path / "cache"))
    return timer


@pytest.fixture
def gpu(monkeypatch, timings):
    """A fast GPU seems to be there. Both backends for it run as torch does, on the stand-in."""

    class Triton(TorchBackend):
        name = "triton"

    imitate_gpu(monkeypatch)
    module = type(sys)("backend")
    module.TritonBackend = Triton
    monkeypatch.setitem(sys.modules, "tsbatch.backends.gpu.triton.backend", module)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(choice, "why_no_gpu", lambda: None)
    monkeypatch.setattr(choice, "is_installed", lambda package: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return Triton


def fail_with(error):
    def fail(*args):
        raise error

    return fail


def test_without_a_gpu_the_cpu_kernel_is_chosen_and_torch_stays_unloaded():
    code = (
        "import sys, tsbatch; from tsbatch.backends.gpu import probe\n"
        "probe._DEVICE_FILES = (); sys.platform = 'linux'\n"
        "print(tsbatch.Engine().backend, {'torch', 'triton'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "numba set()\n"


def test_the_choice_and_its_reason_are_logged(no_gpu, caplog):
    with caplog.at_level(logging.INFO, "tsbatch"):
        choose()
    assert caplog.messages == [
        "Using the numba backend on cpu: CUDA_VISIBLE_DEVICES hides every GPU"
    ]


@pytest.mark.parametrize(
    ("installed", "version", "reason"),
    [
        (False, "", "pip install torch"),
        (True, "2.13.0+cpu", "without CUDA"),
        (True, "2.13.0", None),
    ],
)
def test_a_gpu_is_of_use_only_to_a_cuda_build_of_torch(
    monkeypatch, tmp_path, installed, version, reason
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(probe, "_has_driver", lambda: True)
    monkeypatch.setattr(probe, "is_installed", lambda package: installed)
    (tmp_path / "torch.dist-info").mkdir()
    (tmp_path / "torch.dist-info/METADATA").write_text(f"Name: torch\nVersion: {version}\n")
    only_there = partial(metadata.distributions, path=[str(tmp_path)])
    monkeypatch.setattr(metadata, "distributions", only_there)
    assert probe.why_no_gpu() is None if reason is None else reason in probe.why_no_gpu()


def test_the_torch_backend_makes_do_with_the_cpu(no_gpu):
    chosen = choose("torch")
    assert (chosen.name, chosen.device) == ("torch", "cpu")


@pytest.mark.parametrize(
    ("backend", "device", "message"),
    [
        ("auto", "cuda", "finds no NVIDIA GPU. Use device 'cpu'"),
        ("torch", "cuda:1", "finds no NVIDIA GPU"),
        ("triton", "auto", "needs an NVIDIA GPU"),
        ("triton", "cpu", "needs an NVIDIA GPU"),
        ("numba", "cuda", "runs on the CPU"),
        ("auto", "gpu", "There is no device 'gpu'"),
        ("auto", "", "There is no device ''"),
        ("auto", "xla", "cannot use the device 'xla'"),
        ("auto", "meta", "cannot use the device 'meta'"),
        ("cudnn", "auto", "There is no backend 'cudnn'"),
    ],
)
def test_what_cannot_be_had_is_a_clear_error(no_gpu, backend, device, message):
    with pytest.raises(InputError, match=message):
        choose(backend, device)


@pytest.mark.parametrize(("backend", "device"), [("torch", "auto"), ("auto", "cuda")])
def test_a_missing_torch_names_the_extra(no_gpu, monkeypatch, backend, device):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="pip install torch"):
        choose(backend, device)


@pytest.mark.parametrize(
    ("backend", "device", "expected"),
    [
        ("auto", "auto", "triton"),
        ("auto", "cuda:0", "triton"),
        ("torch", "auto", "torch"),
        ("auto", "cpu", "numba"),
        ("numba", "auto", "numba"),
    ],
)
def test_a_gpu_is_taken_unless_something_else_is_asked_for(gpu, backend, device, expected):
    assert choose(backend, device).name == expected


def test_a_gpu_that_does_not_win_clearly_is_left_unless_asked_for(gpu, timings, last_reason):
    timings.nanoseconds[True, False] = 80
    assert choose().name == "numba"
    assert "only 1.2 times the CPU's speed" in last_reason()
    assert choose(device="cuda").name == choose("triton").name == "triton"


def test_once_the_cpu_has_won_the_gpu_is_not_opened_again(gpu, timings, monkeypatch):
    timings.nanoseconds[True, False] = 80
    choose()
    monkeypatch.setattr(choice, "_why_torch_sees_none", fail_with(AssertionError()))
    assert (choose().name, timings.call_count) == ("numba", 4)


def test_speeds_are_kept_for_each_architecture_until_old_or_damaged(gpu, timings, tmp_path):
    def measures(model=MODEL):
        timings.reset_mock()
        assert choose(model=model).name == "triton"
        return timings.called

    assert measures()
    assert not measures(small_model(outputs=3, seed=5))
    (saved,) = (tmp_path / "cache").iterdir()
    saved.write_text("[1, 2")
    assert measures()
    os.utime(saved, (0, 0))
    assert measures()
    assert not measures()
    assert measures(small_model(units=9))


def test_a_gpu_that_fails_while_it_is_timed_gives_way_to_the_cpu(gpu, timings):
    timings.side_effect = RuntimeError("CUDA error")
    with pytest.warns(RuntimeWarning, match="CUDA error"):
        assert choose().name == "numba"


def test_a_cache_that_cannot_be_written_costs_only_the_measuring(gpu, timings, tmp_path):
    (tmp_path / "cache").touch()
    assert (choose().name, choose().name, timings.call_count) == ("triton", "triton", 8)


@pytest.mark.parametrize(
    ("device", "series", "on_gpu"), [("auto", 1, False), ("auto", 3, True), ("cuda", 1, True)]
)
def test_under_auto_a_lone_series_runs_on_the_cpu(gpu, device, series, on_gpu):
    arrays = random_series([5] * series)
    with Engine(MODEL, device=device, slots=3) as engine, Engine(MODEL, device="cpu") as cpu:
        execute = engine._core.backend.execute = Mock(wraps=engine._core.backend.execute)
        np.testing.assert_allclose(engine.run(arrays), cpu.run(arrays), atol=1e-5)
        assert (engine.backend, execute.called) == ("triton", on_gpu)


def test_measuring_runs_whole_spans_and_leaves_the_backend_sound():
    backend = TorchBackend(MODEL._network, "cpu", 3, None)
    execute = backend.execute = Mock(wraps=backend.execute)
    assert speeds._seconds_per_step(MODEL._network, backend, 3) > 0
    assert {call.args[0].steps for call in execute.call_args_list} == {3 * backend.span(3).longest}
    check_against_cpu(backend, MODEL._network)


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        ([lstm(RNG, 3, 257, projection=4)], "up to 256 wide, and this model has 257"),
        ([gru(RNG, 3, 3), dense(RNG, 3, 300)], "this model has 300"),
        ([gru(RNG, 3, 3)] * 13, "12 layers"),
        ([gru(RNG, 3, 4, reset_after=False)], "resets before"),
    ],
)
def test_what_the_kernel_cannot_hold_goes_to_torch(gpu, last_reason, layers, reason):
    chosen = choose(model=model_of(3, *layers))
    assert chosen.name == "torch"
    assert reason in last_reason()
    with pytest.warns(RuntimeWarning, match=reason):
        assert choose("triton", "cuda", model_of(3, *layers)).name == "torch"


def test_without_triton_a_gpu_runs_torch(gpu, last_reason, monkeypatch):
    monkeypatch.setattr(choice, "is_installed", lambda package: package == "torch")
    assert (choose().name, last_reason()) == ("torch", "Triton is not installed")
    with pytest.raises(InputError, match="pip install triton"):
        choose("triton")


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_kernel_that_fails_gives_way_to_torch(gpu, last_reason, device):
    gpu._load = fail_with(RuntimeError("no C compiler"))
    with pytest.warns(RuntimeWarning, match="Falling back to torch on cuda.*no C compiler"):
        chosen = choose(device=device)
    assert chosen.name == "torch"
    assert "no C compiler" in last_reason()
    with pytest.raises(RuntimeError, match="no C compiler"):
        choose("triton", "cuda")


@pytest.mark.parametrize("error", [1e-3, np.nan])
def test_a_gpu_that_is_wrong_gives_way_to_the_cpu(gpu, monkeypatch, error):
    step = TorchNetwork.step
    monkeypatch.setattr(TorchNetwork, "step", lambda *args: [t + error for t in step(*args)])
    with pytest.warns(RuntimeWarning, match="differ from the CPU kernel's") as caught:
        engine = Engine(MODEL, slots=3)
    with engine:
        assert (engine.backend, engine.device, len(caught)) == ("numba", "cpu", 2)


def test_a_backend_that_fails_the_check_is_closed(gpu, monkeypatch):
    closed = []
    monkeypatch.setattr(TorchBackend, "close", lambda backend: closed.append(backend.name))
    assert (choose().name, closed) == ("triton", [])
    monkeypatch.setattr(choice, "check_against_cpu", fail_with(RuntimeError("it differs")))
    with pytest.warns(RuntimeWarning, match="it differs"):
        assert (choose().name, closed) == ("numba", ["triton", "torch"])


def test_a_full_gpu_gives_way_to_the_cpu_unless_it_was_asked_for(gpu, monkeypatch):
    shortage = torch.cuda.OutOfMemoryError("CUDA out of memory.")
    monkeypatch.setattr("tsbatch.backends.gpu.torch.backend.TorchNetwork", fail_with(shortage))
    with pytest.warns(RuntimeWarning, match="Lower slots"):
        assert choose().name == "numba"
    with pytest.raises(InputError, match="Lower slots"):
        choose(device="cuda")


@pytest.mark.parametrize("slots", [1, 50])
def test_the_check_passes_a_sound_backend_on_the_bundled_model(slots):
    network = Model.load()._network
    backend = TorchBackend(network, "cpu", slots, None)
    check_against_cpu(backend, network)
    backend.execute = lambda plan: plan.ticks
    with pytest.raises(RuntimeError, match="differ"):
        check_against_cpu(backend, network)


def test_only_a_small_call_under_auto_is_kept_on_the_cpu():
    network = Model.load()._network
    assert device_for_one_call("auto", network, 10**5) == "cpu"
    assert device_for_one_call("auto", network, 10**11) == "auto"
    assert device_for_one_call("cuda", network, 1) == "cuda"
