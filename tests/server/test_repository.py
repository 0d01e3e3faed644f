"""Loading, replacing and unloading models, and sequences, with Triton's and KServe's clients."""

import hashlib
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from tritonclient import http
from tritonclient.utils import InferenceServerException

from tests.server.support import ROOT, SERVE, Server, eventually, hourly, refusal, serving
from tsbatch import Model

ROWS = np.random.default_rng(0).standard_normal((2, 20, 2)).astype(np.float32)
KSERVE = ROOT / ".venv-clients/bin/python"


def with_bias(model, bias):
    *layers, head = model._network.layers
    head = replace(head, bias=head.bias + bias)
    return Model(replace(model._network, layers=(*layers, head)), model._spec)


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    folder, rul = tmp_path_factory.mktemp("models"), models["rul"]
    models["general"].save(folder / "general.safetensors")
    rul.save(folder / "rul.safetensors")
    Model(rul._network, replace(rul._spec, window=5)).save(folder / "windowed.safetensors")
    return folder


@pytest.fixture(scope="module", params=[1, 2], ids=["one worker", "two workers"])
def own(folder, request):
    limits = "--max-sequences=6", "--sequence-timeout=3"
    with serving(*SERVE, "--model", folder, f"--workers={request.param}", *limits) as server:
        yield server


def triton(server):
    """Each has a connection of its own, which any worker may take."""
    return http.InferenceServerClient(f"127.0.0.1:{server.port}", network_timeout=200)


def infer(server, model, rows, **options):
    tensor = http.InferInput("input", list(rows.shape), "FP32").set_data_from_numpy(rows)
    with triton(server) as client:
        return client.infer(model, [tensor], **options).as_numpy("output")


def index(server):
    with triton(server) as client:
        return {one["name"]: one for one in client.get_model_repository_index()}


def test_a_model_is_loaded_replaced_and_unloaded_while_it_is_used(own, folder, models):
    def keep_asking():
        seen = set()
        for _ in range(100_000):
            seen.add(round(float((infer(own, "new", ROWS) - plain).mean())))
            if stop.is_set():
                break
        return seen

    file, stop, plain = folder / "new.safetensors", threading.Event(), infer(own, "rul", ROWS)
    models["rul"].save(file)
    assert index(own)["new"]["state"] == "UNAVAILABLE"
    with triton(own) as client, ThreadPoolExecutor() as pool:
        client.load_model("new")
        users = [pool.submit(keep_asking) for _ in range(2)]
        try:
            for bias in 1, 2:
                with_bias(models["rul"], bias).save(file)
                client.load_model("new")
                for _ in range(6):
                    np.testing.assert_allclose(infer(own, "new", ROWS), plain + bias, atol=1e-5)
            checksum = hashlib.sha256(file.read_bytes()).hexdigest()
            file.write_bytes(b"half a file")
            with pytest.raises(InferenceServerException, match=r"new\.safetensors"):
                client.load_model("new")
        finally:
            stop.set()
        assert all(user.result() <= {0, 1, 2} for user in users)
        assert index(own)["new"]["checksum"] == checksum
        assert own.get("/v1/models").json()["models"][-1]["checksum"] == checksum
        client.unload_model("new")
    for _ in range(6):
        with pytest.raises(InferenceServerException, match="no model 'new'"):
            infer(own, "new", ROWS)
    file.unlink()


def test_a_large_body_is_read_for_the_models_of_now(own, folder, models):
    body = {"series": [hourly(20_000)], "horizon": 1}
    own.ask("forecast", **body)
    models["next"].save(folder / "later.safetensors")
    assert own.post("/v2/repository/models/later/load").status_code == 200
    assert own.ask("forecast", model="later", **body)["model"] == "later"
    assert own.post("/v2/repository/models/later/unload").status_code == 200


def test_only_the_given_folders_are_loaded_from(own, folder, models):
    models["rul"].save(folder.parent / "outside.safetensors")
    for name in "outside", "..%2Foutside", "bundled-1":
        refusal(own.post(f"/v2/repository/models/{name}/load"), 404)
    with triton(own) as client, pytest.raises(InferenceServerException, match="no parameters"):
        client.load_model("rul", config="{}", files={"file:1/model": b"weights"})


def test_the_only_model_stays(impatient):
    assert "only model" in refusal(impatient.post("/v2/repository/models/bundled/unload"), 422)


@pytest.mark.parametrize("model", ["rul", "windowed", "general"])
def test_sequences_give_the_outputs_of_the_whole(own, model):
    width = own.get(f"/v2/models/{model}").json()["inputs"][0]["shape"][2]
    rows = {name: np.resize(ROWS + at, (2, 20, width)) for at, name in enumerate([7, "7", 8])}
    pieces = {name: [] for name in rows}
    for start, stop in (0, 1), (1, 8), (8, 9), (9, 20):
        for name, own_rows in rows.items():
            flags = {"sequence_id": name, "sequence_start": start == 0, "sequence_end": stop == 20}
            pieces[name].append(infer(own, model, own_rows[:, start:stop].copy(), **flags))
    for name, own_rows in rows.items():
        np.testing.assert_array_equal(np.hstack(pieces[name]), infer(own, model, own_rows))
    with pytest.raises(InferenceServerException, match="no open sequence 7"):
        infer(own, model, rows[7], sequence_id=7)


def test_a_sequence_outlasts_a_refusal_and_its_models_replacement(own, folder, models):
    whole, file = infer(own, "rul", ROWS), folder / "rul.safetensors"
    infer(own, "rul", ROWS[:, :9].copy(), sequence_id=1, sequence_start=True)
    with pytest.raises(InferenceServerException, match="batch of 2"):
        infer(own, "rul", ROWS[:1], sequence_id=1)
    for model, steps in (with_bias(models["rul"], 1), slice(9, 12)), (models["rul"], slice(12, 20)):
        model.save(file)
        assert own.post("/v2/repository/models/rul/load").status_code == 200
        outputs = infer(
            own, "rul", ROWS[:, steps].copy(), sequence_id=1, sequence_end=steps.stop == 20
        )
        np.testing.assert_array_equal(outputs, whole[:, steps])


def test_a_sequence_outlasts_its_models_unloading(own):
    whole = infer(own, "windowed", ROWS)
    infer(own, "windowed", ROWS[:, :9].copy(), sequence_id=2, sequence_start=True)
    own.post("/v2/repository/models/windowed/unload")
    outputs = infer(own, "windowed", ROWS[:, 9:].copy(), sequence_id=2, sequence_end=True)
    own.post("/v2/repository/models/windowed/load")
    np.testing.assert_array_equal(outputs, whole[:, 9:])


def test_a_model_with_holidays_can_be_loaded(own, folder):
    shutil.copy(ROOT / "tests/fixtures/native-2.safetensors", folder)
    assert own.post("/v2/repository/models/native-2/load").status_code == 200


def test_sequences_are_limited_and_end_when_idle(own):
    infer(own, "rul", ROWS, sequence_id=5, sequence_start=True)
    with pytest.raises(InferenceServerException, match="max_sequences"):
        infer(own, "rul", np.tile(ROWS, (4, 1, 1)), sequence_id=6, sequence_start=True)
    eventually(lambda: own.metric("sequences") == 0)
    with pytest.raises(InferenceServerException, match="3 idle seconds"):
        infer(own, "rul", ROWS, sequence_id=5)


WITH_KSERVE = """
import asyncio, json, sys
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url, rows):
    client, outputs = InferenceRESTClient(RESTConfig(protocol="v2")), []
    assert await client.is_server_ready(url) and await client.is_model_ready(url, "rul")
    for binary, piece in zip((False, True), np.split(rows, 2, axis=1)):
        tensor = InferInput("input", list(piece.shape), "FP32")
        tensor.set_data_from_numpy(piece, binary_data=binary)
        flags = {"sequence_id": "k", "sequence_start": not binary, "sequence_end": binary}
        for parameters in None, flags:
            request = InferRequest("rul", [tensor], parameters=parameters)
            reply = await client.infer(url, request, model_name="rul")
        outputs.append(reply.outputs[0].as_numpy())
    print(json.dumps(np.hstack(outputs).tolist()))

asyncio.run(main(sys.argv[1], np.array(json.loads(sys.argv[2]), np.float32)))
"""


@pytest.mark.skipif(not KSERVE.exists(), reason="KServe's client is installed by make test")
def test_kserves_client(server: Server):
    command = [KSERVE, "-c", WITH_KSERVE, server.url, json.dumps(ROWS.tolist())]
    printed = subprocess.check_output(command, env={"no_proxy": "127.0.0.1"}, text=True)
    outputs = np.array(json.loads(printed.splitlines()[-1]), np.float32)
    np.testing.assert_array_equal(outputs, infer(server, "rul", ROWS))
