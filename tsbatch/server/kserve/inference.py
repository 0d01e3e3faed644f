"""The Open Inference Protocol (KServe V2), with Triton's extension for binary tensors."""

import math
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from tsbatch.arrays import Float32s
from tsbatch.engine.jobs import Jobs
from tsbatch.engine.task import Task
from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.model.native_spec import NativeSpec
from tsbatch.predictors.imported.run import run_task
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import Buffer, Message, Reply, from_json
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.workers import Sealed
from tsbatch.server.v1.requests import PreparedRequest, noting

JSON_LENGTH = "inference-header-content-length"
VERSION = "1"
_TYPES: dict[str, np.dtype[Any]] = {"FP32": np.dtype("<f4"), "FP64": np.dtype("<f8")}

Parameters: TypeAlias = dict[str, str | int | float | bool]


class InputTensor(Struct, forbid_unknown_fields=True):
    name: Literal["input"]
    shape: Annotated[
        list[Annotated[int, Meta(ge=1)]],
        Meta(min_length=3, max_length=3, description="Batch, steps and inputs."),
    ]
    datatype: Literal["FP32", "FP64"]
    data: list[float | list[list[float]]] | None = None
    parameters: Parameters = {}


class WantedTensor(Struct, forbid_unknown_fields=True):
    name: Literal["output"]
    parameters: Parameters = {}


class InferRequest(Struct, forbid_unknown_fields=True):
    inputs: Annotated[list[InputTensor], Meta(min_length=1, max_length=1)]
    outputs: Annotated[list[WantedTensor], Meta(max_length=1)] = []
    id: str | None = None
    parameters: Parameters = {}


class OutputTensor(Struct, omit_defaults=True):
    name: str
    shape: list[int]
    datatype: str
    data: list[float | None] | None = None
    parameters: Parameters = {}


class InferReply(Struct, omit_defaults=True):
    model_name: str
    model_version: str
    outputs: list[OutputTensor]
    id: str | None = None
    parameters: Parameters = {}


def find_version(catalog: Catalog, name: str, version: str = VERSION) -> Model:
    _, model = catalog.find(name)
    if version != VERSION:
        raise HttpError(Reason.not_found, f"Model {name!r} has only version {VERSION}.")
    return model


def describe(name: str, model: Model) -> dict[str, object]:
    def tensor(role: str, width: int) -> list[object]:
        return [{"name": role, "datatype": "FP32", "shape": [-1, -1, width]}]

    return {
        "name": name,
        "versions": [VERSION],
        "platform": "tsbatch",
        "inputs": tensor("input", model._network.inputs),
        "outputs": tensor("output", model._network.outputs),
    }


def read_inference(catalog: Catalog, message: Message) -> PreparedRequest:
    """An imported model is run as by /v1/run, and a native one as its bare network."""
    name, model = message.path["name"], find_version(catalog, **message.path)
    body = memoryview(message.body)
    split = len(body) if message.json_length is None else message.json_length
    given = from_json(body[:split], InferRequest)
    (tensor,), network = given.inputs, model._network
    batch, steps, width = tensor.shape
    if width != network.inputs:
        raise InputError(f"input's shape is {tensor.shape}, and must end with {network.inputs}.")
    rows = _values(tensor, body[split:]).reshape(-1, width)
    catalog.check_size([steps] * batch)
    numbers = catalog.check_numbers(len(rows) * network.outputs, "reply")

    offsets, (warnings, notices) = np.arange(batch + 1) * steps, noting(strict=False)
    task: Any = partial(run_task, model, rows.astype(np.float64), offsets, False, notices)
    if isinstance(model._spec, NativeSpec):
        task = partial(_bare, Jobs(rows.astype(np.float32), offsets[:-1], np.diff(offsets)))
    binary = given.parameters.get("binary_data_output", False)
    for wanted in given.outputs:
        if unknown := wanted.parameters.keys() - {"binary_data"}:
            raise InputError(f"The output parameter {min(unknown)!r} is not supported.")
        binary = wanted.parameters.get("binary_data", binary)
    write = partial(_write, name, given.id, [batch, steps, network.outputs], bool(binary))
    return PreparedRequest(name, len(rows), numbers, task, Sealed(write), warnings)


def _values(tensor: InputTensor, binary: Buffer) -> NDArray[Any]:
    kind, count = _TYPES[tensor.datatype], math.prod(tensor.shape)
    if tensor.data is None:
        if not len(binary) == tensor.parameters.get("binary_data_size") == count * kind.itemsize:
            raise InputError(
                f"input needs data, or {count * kind.itemsize:,} bytes after the JSON, with their "
                f"number as binary_data_size. {len(binary):,} bytes follow it."
            )
        return np.frombuffer(binary, kind)
    try:
        with np.errstate(over="ignore"):
            values = np.array(tensor.data, kind)
    except ValueError:  # rows of several lengths
        values = np.empty(0, kind)
    if len(binary) or values.shape not in ((count,), tuple(tensor.shape)):
        raise InputError(f"input's data must be {count:,} numbers, flat or nested as its shape is.")
    return values


def _bare(jobs: Jobs) -> Task[Float32s]:
    return (yield jobs)


def _write(
    model: str,
    request: str | None,
    shape: list[int],
    binary: bool,
    outputs: NDArray[Any],
    warnings: list[str],
) -> Reply:
    with np.errstate(over="ignore"):
        values = outputs.astype(_TYPES["FP32"]).ravel()
    tensor = OutputTensor("output", shape, "FP32")
    remarks: Parameters = {"warnings": " ".join(warnings)} if warnings else {}
    content = InferReply(model, VERSION, [tensor], request, remarks)
    if not binary:
        tensor.data = values.tolist()
        return Reply.of(content)
    tensor.parameters["binary_data_size"] = values.nbytes
    header = Reply.of(content).body
    body = b"".join([header, values.data])
    return Reply(body, "application/octet-stream", headers=[(JSON_LENGTH, str(len(header)))])
