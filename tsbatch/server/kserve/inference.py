"""The Open Inference Protocol (KServe V2), with Triton's extension for binary tensors."""

import math
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from msgspec.json import encode
from numpy.typing import NDArray

from tsbatch.errors import InputError
from tsbatch.model.model import Model
from tsbatch.predictors.registry import predictor_for
from tsbatch.series.panel import Panel
from tsbatch.server.http.errors import HttpError, Reason
from tsbatch.server.http.messages import (
    JSON_LENGTH,
    NUMBER_BYTES,
    Buffer,
    Message,
    Reply,
    from_json,
)
from tsbatch.server.runtime.catalog import Catalog
from tsbatch.server.runtime.helper import Sealed
from tsbatch.server.runtime.prepared import PreparedRequest, Works, collect_warnings
from tsbatch.tasks.run import run_work

VERSION = "1"
_TYPES: dict[str, np.dtype[Any]] = {"FP32": np.dtype("<f4"), "FP64": np.dtype("<f8")}

Parameters: TypeAlias = dict[str, str | int | float | bool | None]


class InputTensor(Struct, forbid_unknown_fields=True):
    name: Literal["input"]
    shape: Annotated[
        list[Annotated[int, Meta(ge=1)]],
        Meta(min_length=3, max_length=3, description="Batch, steps and inputs."),
    ]
    datatype: Literal["FP32", "FP64"]
    data: list[float | list[list[float]]] | None = None
    parameters: Parameters | None = None


class WantedTensor(Struct, forbid_unknown_fields=True):
    name: Literal["output"]
    parameters: Parameters | None = None


class InferRequest(Struct, forbid_unknown_fields=True):
    inputs: Annotated[list[InputTensor], Meta(min_length=1, max_length=1)]
    outputs: Annotated[list[WantedTensor], Meta(max_length=1)] | None = None
    id: str | None = None
    parameters: Parameters | None = None
    # KServe's client repeats what the path says.
    model_name: str | None = None
    model_version: str | None = None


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
    predictor = predictor_for(model)

    def tensor(role: str, width: int) -> list[object]:
        own = {"name": role, "datatype": "FP32", "shape": [-1, -1, width]}
        return [own] if predictor.takes_tensors else []

    return {
        "name": name,
        "versions": [VERSION],
        "platform": "tsbatch",
        "inputs": tensor("input", predictor.input_width),
        "outputs": tensor("output", predictor.output_width),
    }


def prepare_inference(
    catalog: Catalog, message: Message, is_sequence: bool = False
) -> PreparedRequest[Works]:
    """An imported model is run as by /v1/run, and a native one as its bare network."""
    name, model = message.path["name"], find_version(catalog, **message.path)
    body = memoryview(message.body)
    split = len(body) if message.json_length is None else message.json_length
    given = from_json(body[:split], InferRequest)
    (tensor,), predictor = given.inputs, predictor_for(model)
    if not predictor.takes_tensors:
        raise InputError(
            "A forecasting library's model scales, shifts and decodes around its networks, so it "
            "has no output for a bare tensor. Use /v1/forecast or /v1/score."
        )
    batch, steps, width = tensor.shape
    if width != predictor.input_width:
        raise InputError(
            f"input's shape is {tensor.shape}, and must end with {predictor.input_width}."
        )
    rows = _values(tensor, body[split:]).reshape(-1, width)
    catalog.check_size([steps] * batch)
    numbers = catalog.check_numbers(len(rows) * predictor.output_width, "reply")

    warnings, notices = collect_warnings(strict=False)
    offsets, seasons = np.arange(batch + 1) * steps, np.zeros((batch, 2))
    panel = Panel(np.zeros(len(rows)), offsets, seasons, rows.astype(np.float64))
    work = run_work(predictor, panel, False, notices, is_sequence)
    binary = (given.parameters or {}).get("binary_data_output", False)
    for wanted in (output.parameters or {} for output in given.outputs or ()):
        if unknown := wanted.keys() - {"binary_data"}:
            raise InputError(f"The output parameter {min(unknown)!r} is not supported.")
        binary = wanted.get("binary_data", binary)
    write = partial(_write, name, given.id, [batch, steps, predictor.output_width], bool(binary))
    number_bytes = _TYPES["FP32"].itemsize if binary else NUMBER_BYTES
    size = catalog.check_reply(numbers * number_bytes + len(encode(given.id)))
    return PreparedRequest(name, len(rows), numbers, size, [work], Sealed(write), warnings)


def _values(tensor: InputTensor, binary: Buffer) -> NDArray[Any]:
    kind, count = _TYPES[tensor.datatype], math.prod(tensor.shape)
    if tensor.data is None:
        if (
            not len(binary)
            == (tensor.parameters or {}).get("binary_data_size")
            == count * kind.itemsize
        ):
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


def _write(
    model: str,
    request: str | None,
    shape: list[int],
    binary: bool,
    results: list[NDArray[Any]],
    warnings: list[str],
) -> Reply:
    with np.errstate(over="ignore"):
        values = results[0].astype(_TYPES["FP32"]).ravel()
    tensor = OutputTensor("output", shape, "FP32")
    parameters: Parameters = {"warnings": " ".join(warnings)} if warnings else {}
    content = InferReply(model, VERSION, [tensor], request, parameters)
    if not binary:
        tensor.data = values.tolist()
        return Reply.of(content)
    tensor.parameters["binary_data_size"] = values.nbytes
    header = Reply.of(content).body
    body = b"".join([header, values.data])
    return Reply(body, "application/octet-stream", headers=[(JSON_LENGTH, str(len(header)))])
