import numpy as np
import pytest

from tests.networks import dense, gru, lstm
from tests.server.support import KEY, SERVE, serving
from tsbatch import Engine, Model
from tsbatch.model.imported_spec import ImportedSpec
from tsbatch.model.native_spec import NativeSpec
from tsbatch.model.network import Network
from tsbatch.predictors.native_v1.distribution import OUTPUTS
from tsbatch.predictors.native_v1.fold import row_width


def _model(cell, inputs, units, outputs, spec):
    rng = np.random.default_rng(0)
    return Model(Network(inputs, (cell(rng, inputs, units), dense(rng, units, outputs))), spec)


@pytest.fixture(scope="session")
def models():
    scaling = {"input_center": (1.0, 5.0), "input_scale": (2.0, 3.0)}
    priced = NativeSpec(NativeSpec.features, ("price",), (1.5,), (0.3,))
    return {
        "general": Model.load(),
        "next": _model(lstm, 1, 8, 1, ImportedSpec(predicts="next", targets=(0,))),
        "priced": _model(gru, row_width(1), 8, OUTPUTS, priced),
        "rul": _model(lstm, 2, 8, 2, ImportedSpec(("heat", "flow"), ("life", "risk"), **scaling)),
        "slow": _model(lstm, 1, 768, 1, ImportedSpec()),
    }


@pytest.fixture(scope="session")
def engine():
    with Engine(device="cpu") as engine:
        yield engine


@pytest.fixture(scope="session")
def server(models, tmp_path_factory):
    """Continuous, with four slots, and the default limits but for a short queue."""
    folder = tmp_path_factory.mktemp("models")
    for name, model in models.items():
        model.save(folder / f"{name}.safetensors")
    with serving(*SERVE, "--model", folder, "--slots=4", "--max-queue=300000") as server:
        yield server


@pytest.fixture(scope="session")
def impatient():
    """With a short deadline, little room for replies, and one other origin that may call it."""
    limits = "--deadline=3", "--max-reply=20000000", "--max-short-queue=20000"
    with serving(*SERVE, *limits, "--allow-origin=HTTPS://App.example:443/") as server:
        yield server


@pytest.fixture(scope="session")
def narrow():
    """Through the ASGI entry point: static, with two slots, an API key and small limits."""
    limits = {"max_body": 100_000, "max_series": 10, "max_length": 3000, "max_horizon": 50}
    limits |= {"max_steps": 8000, "max_short_queue": 1000, "max_streams": 3, "deadline": 3}
    engine = {"mode": "static", "slots": 2, "device": "cpu"}
    command = "uvicorn", "api.asgi:app", "--loop=asyncio", "--log-level=warning"
    with serving(*command, api_key=KEY, **limits, **engine) as server:
        yield server
