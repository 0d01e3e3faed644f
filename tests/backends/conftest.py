"""The backends that the suite runs on: those of the CPU, or with TSBATCH_TEST_DEVICE a GPU's."""

import os
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import pytest

from tests.backends.devices import GPU, imitate_gpu
from tsbatch import Engine

if not GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is first imported

_EXPECTED_WARNINGS = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning:triton.runtime.interpreter",  # NumPy remarks on infinities
    "ignore:Using the torch backend.*resets before",
)
_OTHERS = ["torch"] if GPU else ["numba", "torch", "torch as on a GPU"]


@pytest.fixture(scope="session", autouse=True)
def _kernel_imported():
    """Importing the kernel settles whether it is interpreted, and some tests unset the variable."""
    if find_spec("triton"):
        import_module("tsbatch.backends.gpu.triton.kernel")


@pytest.fixture(params=[*_OTHERS, pytest.param("triton", marks=_EXPECTED_WARNINGS)])
def open_engine(request, monkeypatch):
    """Opens an engine on each backend in turn."""
    backend, _, imitated = request.param.partition(" ")
    if backend == "triton" and not GPU:
        pytest.importorskip("triton", reason="Triton exists for Linux only")
    if imitated:
        imitate_gpu(monkeypatch)
    return partial(Engine, backend=backend, device=GPU or "cpu")
