"""The routes under `/v2`: the Open Inference Protocol's REST form, over its gRPC servicer."""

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
from sedem_stream.service.http.route import Body, Rights, Routes
from sedem_stream.service.http.shapes import Count, Many, Shape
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
    """Flat or nested, in row-major order."""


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
    if not (await call.role.inference.ServerReady(None, None)).ready:
        raise Unavailable("the daemon is stopping, or is a replica with no snapshot yet")
    return {"ready": True}


@route("GET /v2", "ServerMetadata", reply=Document)
async def server_metadata(call: Call, _: object) -> Document:
    """Name the server and its version."""
    found = await call.role.inference.ServerMetadata(None, None)
    return {"name": found.name, "version": found.version, "extensions": []}


@route(f"GET {VERSIONED}/ready", "ModelReady", reply=Document)
@route(f"GET {MODEL}/ready", "ModelReady", reply=Document)
async def model_ready(call: Call, _: object) -> Document:
    """Succeed if the model has a label to answer with."""
    request = oip.ModelReadyRequest(name=call.model)
    if not (await call.role.inference.ModelReady(request, None)).ready:
        raise NotReady(f"no model named {call.model!r} is ready to answer")
    return {"name": call.model, "ready": True}


@route(f"GET {VERSIONED}", "ModelMetadata", reply=Document)
@route(f"GET {MODEL}", "ModelMetadata", reply=Document)
async def model_metadata(call: Call, _: object) -> Document:
    """Describe a model's input and output tensors."""
    found = await call.role.inference.ModelMetadata(oip.ModelMetadataRequest(name=call.model), None)
    return {
        "name": found.name,
        "versions": list(found.versions),
        "platform": found.platform,
        "inputs": list(map(_described, found.inputs)),
        "outputs": list(map(_described, found.outputs)),
    }


@route(f"POST {VERSIONED}/infer", "ModelInfer", Infer, Document, body=Body.JSON_OF_ANY_TYPE)
@route(f"POST {MODEL}/infer", "ModelInfer", Infer, Document, body=Body.JSON_OF_ANY_TYPE)
async def infer(call: Call, request: Infer) -> bytes:
    """Predict from tensors, as KServe's and Triton's clients do."""
    convert = partial(call.core.convert, call.model)
    decode = partial(_message, call.model, request)
    message = await convert("query", call.values // VALUES_PER_OBJECT, decode)
    response = await call.role.inference.ModelInfer(message, None)
    return await convert("reply", response.outputs[0].shape[0], partial(_reply, response))


def _described(tensor: Any) -> Document:
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.shape)}


def _message(model: str, request: Infer) -> oip.ModelInferRequest:
    message = oip.ModelInferRequest(model_name=model, id=request.id)
    for each in request.outputs:
        message.outputs.add(name=each.name)
    for each in request.inputs:
        subject = f"input {each.name[:80]!r}"
        if each.datatype == "BYTES":
            values = [v[0] if isinstance(v, list) and len(v) == 1 else v for v in each.data]
            if not all(isinstance(value, str) for value in values):
                raise InvalidInput(f"{subject} must hold one string for each row")
            datatype, raw = "BYTES", tensors.encode(values, "BYTES")
        else:
            # JSON's numbers have no width, and a model reads any. Pixels differ by their kind.
            datatype = "FP64" if each.datatype.startswith(("FP", "BOOL")) else "INT64"
            array = as_array(each.data, subject)
            if datatype == "INT64" and array.dtype != np.int64:
                raise InvalidInput(f"{subject} must hold integers, or have a datatype of FP")
            raw = tensors.encode(array, datatype)
        message.inputs.add(name=each.name, datatype=datatype, shape=each.shape)
        message.raw_input_contents.append(raw)
    return message


def _reply(response: Any) -> bytes:
    outputs = [
        _described(tensor) | {"data": tensors.decode(tensor, raw).tolist()}
        for tensor, raw in zip(response.outputs, response.raw_output_contents, strict=True)
    ]
    names = {"model_name": response.model_name, "model_version": VERSION, "id": response.id}
    return replies.encode(names | {"outputs": outputs})
