import logging
import subprocess
import sys
from functools import partial
from importlib import metadata

import numpy as np
import pytest
import torch

from tests.backends.devices import imitate_gpu
from tests.networks import dense, gru, lstm, model_of, small_model
from tsbatch import Engine, InputError, Model
from tsbatch.backends import choice
from tsbatch.backends.choice import device_for_one_call, open_backend
from tsbatch.backends.gpu import probe
from tsbatch.backends.gpu.check import check_against_cpu
from tsbatch.backends.gpu.torch.backend import TorchBackend
from tsbatch.backends.gpu.torch.layers import TorchNetwork

RNG = np.random.default_rng(0)
MODEL = small_model(outputs=3)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:tsbatch")


def choose(backend="auto", device="auto", model=MODEL):
    return open_backend(model._network, backend, device, 3, None)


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
def gpu(monkeypatch):
    """A GPU seems to be there. Both backends for it run as torch does, on the stand-in."""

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
