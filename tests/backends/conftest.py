from functools import partial

import pytest

from tsbatch import Engine


@pytest.fixture(params=["numba", "torch"])
def open_engine(request):
    """Opens an engine on each backend in turn."""
    return partial(Engine, backend=request.param, device="cpu")
