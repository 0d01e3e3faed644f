"""The Open Inference Protocol, with Triton's own client."""

import numpy as np
import pytest
from tritonclient import http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.networks import TOLERANCE, reference
from tests.server.support import refusal


@pytest.fixture
def client(server):
    with http.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def _input(shape, dtype=np.float32, name="input", binary=True):
    values = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    tensor = http.InferInput(name, list(shape), np_to_triton_dtype(dtype))
    tensor.set_data_from_numpy(values, binary_data=binary)
    return values, [tensor]


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("rul", "1")
    assert not client.is_model_ready("rul", "2")
    assert not client.is_model_ready("absent")
    assert client.get_server_metadata()["extensions"][:3] == [
        "binary_tensor_data",
        "model_repository",
        "sequence",
    ]
    tensors = client.get_model_metadata("rul")["inputs"]
    assert tensors == [{"name": "input", "datatype": "FP32", "shape": [-1, -1, 2]}]


@pytest.mark.parametrize(
    ("tensor", "options"),
    [
        ({"shape": (3, 7, 2)}, {}),
        ({"shape": (5, 3000, 2)}, {"request_id": "r1", "model_version": "1"}),
        ({"shape": (3, 7, 2), "dtype": np.float64}, {"request_compression_algorithm": "deflate"}),
        (
            {"shape": (1, 4, 2), "binary": False},
            {"outputs": [http.InferRequestedOutput("output", False)]},
        ),
    ],
)
def test_an_imported_model_is_run_with_its_scaling(client, models, tensor, options):
    values, inputs = _input(**tensor)
    result = client.infer("rul", inputs, **options)
    outputs = result.as_numpy("output")
    assert outputs.shape == values.shape
    expected = reference(models["rul"], (values[-1, :50] - [1, 5]) / [2, 3])
    np.testing.assert_allclose(outputs[-1, :50], expected, **TOLERANCE)
    assert result.get_response().get("id") == options.get("request_id")


def test_a_native_model_is_its_bare_network(client, engine):
    values, inputs = _input((2, 5, client.get_model_metadata("general")["inputs"][0]["shape"][2]))
    outputs = client.infer("general", inputs).as_numpy("output")
    np.testing.assert_array_equal(outputs, engine.run(values))


@pytest.mark.parametrize(
    ("model", "tensor", "words"),
    [
        ("absent", {"shape": (1, 2, 2)}, "no model 'absent'"),
        ("rul", {"shape": (1, 2, 3)}, "must end with 2"),
        ("rul", {"shape": (2, 2)}, "shape"),
        ("rul", {"shape": (1, 2, 2), "name": "x"}, "name"),
        ("rul", {"shape": (1, 2, 2), "dtype": np.int32}, "datatype"),
    ],
)
def test_errors_reach_the_client(client, model, tensor, words):
    with pytest.raises(InferenceServerException, match=words):
        client.infer(model, _input(**tensor)[1])


def test_data_must_fit_its_shape(server):
    def infer(**tensor):
        tensor = {"name": "input", "datatype": "FP32", "shape": [1, 2, 2]} | tensor
        return server.post("/v2/models/rul/infer", json={"inputs": [tensor]})

    assert infer(data=[[[1, 2], [3, 4]]]).json() == infer(data=[1, 2, 3, 4]).json()
    for data in [1, 2, 3], [[[1, 2, 3, 4]]], [[[1, 2], [3]]]:
        assert "4 numbers" in refusal(infer(data=data), 422)
    assert "bytes" in refusal(infer(shape=[10**15, 10**15, 2]), 422)
