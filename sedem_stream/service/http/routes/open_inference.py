"""The routes under `/v2`: the Open Inference Protocol's REST form. They call its gRPC servicer."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from open_inference.grpc import protocol as oip
from pydantic import ConfigDict, Field

from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.runtime.errors import Unavailable
from sedem_stream.service import tensors
from sedem_stream.service.http import replies
from sedem_stream.service.http.call import Call
from sedem_stream.service.http.inputs import as_array
from sedem_stream.service.http.routing import Body, Rights, Routes
from sedem_stream.service.http.shapes.base import Count, Many, Shape
from sedem_stream.service.open_inference import VALUES_PER_OBJECT, VERSION

ROUTES = Routes()
MODEL = "/v2/models/{model}"
# A model has one version, which some clients insist on naming.
VERSIONED = f"{MODEL}/versions/{VERSION}"
route = partial(ROUTES.add, rights=Rights.READ)
Document = dict[str, Any]


class Named(Shape):
    model_config = ConfigDict(extra="ignore")
    name: str


class Tensor(Named):
    datatype: str
    shape: Annotated[Many[Count], Field(max_length=4)]
    data: list[Any]
    """The values may be flat or nested, and are in row-major order."""


class Infer(Shape):
    model_config = ConfigDict(extra="ignore")
    id: str = ""
    inputs: Annotated[Many[Tensor], Field(max_length=1 << 16)]
    outputs: Annotated[Many[Named], Field(max_length=1 << 8)] = Field(default=[])


@route("GET /v2/health/live", "ServerLive", reply=Document, rights=Rights.NONE)
async def live(call: Call, _: object) -> Document:
    """Succeed if the daemon is running."""
    return {"live": True}


@route("GET /v2/health/ready", "ServerReady", reply=Document, rights=Rights.NONE)
async def ready(call: Call, _: object) -> Document:
    """Succeed if the daemon is serving."""
    reply = await call.role.inference.ServerReady(None, None)
    if not reply.ready:
        raise Unavailable("the daemon is stopping, or is a replica with no snapshot yet")
    return {"ready": True}


@route("GET /v2", "ServerMetadata", reply=Document)
async def server_metadata(call: Call, _: object) -> Document:
    """Name the server and its version."""
    metadata = await call.role.inference.ServerMetadata(None, None)
    return {"name": metadata.name, "version": metadata.version, "extensions": []}


@route(f"GET {VERSIONED}/ready", "ModelReady", reply=Document)
@route(f"GET {MODEL}/ready", "ModelReady", reply=Document)
async def model_ready(call: Call, _: object) -> Document:
    """Succeed if the model has a label to answer with."""
    request = oip.ModelReadyRequest(name=call.model)
    reply = await call.role.inference.ModelReady(request, None)
    if not reply.ready:
        raise NotReady(f"no model named {call.model!r} is ready to answer")
    return {"name": call.model, "ready": True}


@route(f"GET {VERSIONED}", "ModelMetadata", reply=Document)
@route(f"GET {MODEL}", "ModelMetadata", reply=Document)
async def model_metadata(call: Call, _: object) -> Document:
    """Describe a model's input and output tensors."""
    request = oip.ModelMetadataRequest(name=call.model)
    metadata = await call.role.inference.ModelMetadata(request, None)
    return {
        "name": metadata.name,
        "versions": list(metadata.versions),
        "platform": metadata.platform,
        "inputs": list(map(_tensor_metadata, metadata.inputs)),
        "outputs": list(map(_tensor_metadata, metadata.outputs)),
    }


@route(f"POST {VERSIONED}/infer", "ModelInfer", Infer, Document, body=Body.JSON_OF_ANY_TYPE)
@route(f"POST {MODEL}/infer", "ModelInfer", Infer, Document, body=Body.JSON_OF_ANY_TYPE)
async def infer(call: Call, request: Infer) -> bytes:
    """Predict from tensors, as KServe's and Triton's clients do."""
    convert = partial(call.core.convert, call.model)
    decode = partial(_as_message, call.model, request)
    message = await convert("query", call.value_count // VALUES_PER_OBJECT, decode)
    response = await call.role.inference.ModelInfer(message, None)
    rows = response.outputs[0].shape[0]
    return await convert("reply", rows, partial(_encode_reply, response))


def _tensor_metadata(tensor: Any) -> Document:
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.shape)}


def _as_message(model: str, request: Infer) -> oip.ModelInferRequest:
    message = oip.ModelInferRequest(model_name=model, id=request.id)
    for output in request.outputs:
        message.outputs.add(name=output.name)
    for tensor in request.inputs:
        datatype, content = _raw_content(tensor)
        message.inputs.add(name=tensor.name, datatype=datatype, shape=tensor.shape)
        message.raw_input_contents.append(content)
    return message


def _raw_content(tensor: Tensor) -> tuple[str, bytes]:
    """Return a tensor's values as the protocol's raw bytes, with the datatype that they have."""
    subject = f"input {tensor.name[:80]!r}"
    if tensor.datatype == "BYTES":
        values = [_without_wrapping_list(value) for value in tensor.data]
        if not all(isinstance(value, str) for value in values):
            raise InvalidInput(f"{subject} must hold one string for each row")
        return "BYTES", tensors.encode(values, "BYTES")
    # JSON's numbers have no width, and a model reads any. Integers must stay integers, since
    # pixels are scaled by their type.
    datatype = "FP64" if tensor.datatype.startswith(("FP", "BOOL")) else "INT64"
    array = as_array(tensor.data, subject)
    if datatype == "INT64" and array.dtype != np.int64:
        raise InvalidInput(f"{subject} must hold integers, or have a datatype of FP")
    return datatype, tensors.encode(array, datatype)


def _without_wrapping_list(value: Any) -> Any:
    """Unwrap a row of a tensor whose shape is `[N, 1]`."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _encode_reply(response: Any) -> bytes:
    outputs = [
        _tensor_metadata(tensor) | {"data": tensors.decode(tensor, raw).tolist()}
        for tensor, raw in zip(response.outputs, response.raw_output_contents, strict=True)
    ]
    names = {"model_name": response.model_name, "model_version": VERSION, "id": response.id}
    return replies.encode(names | {"outputs": outputs})
