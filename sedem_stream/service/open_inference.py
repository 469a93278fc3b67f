"""Predictions over the Open Inference Protocol, for KServe's and Triton's clients."""

import json
import math
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from numpy.typing import NDArray
from open_inference.grpc import protocol as oip

from sedem_client.batch import Array, Batch, Photos, Texts
from sedem_client.results import Prediction
from sedem_stream.errors import InvalidInput, NotFound, Refusal
from sedem_stream.features.inputs import Schema
from sedem_stream.runtime.core import ReadCore
from sedem_stream.runtime.hosting.models import model_name
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import Query, read_table
from sedem_stream.service import tensors

SERVICE = oip.DESCRIPTOR.services_by_name["GRPCInferenceService"].full_name
# A model that learns all the time has no versions, but some clients insist on naming one.
VERSION = "1"
# Each output has a datatype, and comes from a field of `Prediction`.
OUTPUTS = {
    "label": ("BYTES", "labels"),
    "confidence": ("FP32", "confidences"),
    "novelty": ("FP32", "novelty"),
    "unknown": ("BOOL", "unknown"),
    "expert": ("INT64", "experts"),
}
# Converting this many of a tensor's values costs as much as one object of `ReadCore.convert`.
VALUES_PER_OBJECT = 8

Metadata = oip.ModelMetadataResponse.TensorMetadata


class OpenInference:
    """The servicer of `GRPCInferenceService`."""

    def __init__(self, core: ReadCore, is_ready: Callable[[], bool]) -> None:
        self._core = core
        self._is_ready = is_ready

    async def ServerLive(self, request: Any, context: Any) -> oip.ServerLiveResponse:
        return oip.ServerLiveResponse(live=True)

    async def ServerReady(self, request: Any, context: Any) -> oip.ServerReadyResponse:
        return oip.ServerReadyResponse(ready=self._is_ready())

    async def ServerMetadata(self, request: Any, context: Any) -> oip.ServerMetadataResponse:
        return oip.ServerMetadataResponse(name="sedem-stream", version=version("sedem-stream"))

    async def ModelReady(
        self, request: oip.ModelReadyRequest, context: Any
    ) -> oip.ModelReadyResponse:
        try:
            status = await self._core.status(_model(request.name, request.version))
        except Refusal:
            return oip.ModelReadyResponse(ready=False)
        return oip.ModelReadyResponse(ready=bool(status.labels))

    async def ModelMetadata(
        self, request: oip.ModelMetadataRequest, context: Any
    ) -> oip.ModelMetadataResponse:
        model = _model(request.name, request.version)
        return oip.ModelMetadataResponse(
            name=model,
            versions=[VERSION],
            platform="sedem",
            inputs=_describe(await self._core.schema(model)),
            outputs=[_metadata(name, datatype, [-1]) for name, (datatype, _) in OUTPUTS.items()],
        )

    async def ModelInfer(
        self, request: oip.ModelInferRequest, context: Any
    ) -> oip.ModelInferResponse:
        model = _model(request.model_name, request.model_version)
        names = list(dict.fromkeys(output.name for output in request.outputs)) or list(OUTPUTS)
        if unknown := [name for name in names if name not in OUTPUTS]:
            raise InvalidInput(f"no output is named {unknown[0][:80]!r}; see {', '.join(OUTPUTS)}")
        schema = await self._core.schema(model)
        objects = _count_values(request, schema, self._core.limits) // VALUES_PER_OBJECT
        decode = partial(_samples, request, schema)
        query = Query(await self._core.convert(model, "query", objects, decode))
        return await self._core.predict(model, query, partial(_response, model, request.id, names))


def _model(name: str, version: str) -> str:
    if version not in ("", VERSION):
        raise NotFound(f"a model has one version, {VERSION}, which is always its latest state")
    return model_name(name)


def _describe(schema: Schema) -> list[Metadata]:
    """Describe the input tensors that a model takes."""
    inputs = []
    for field, layout in schema.fields.items():
        for name, datatype, shape in layout.specs(field):
            inputs.append(_metadata(name, datatype, [-1, *shape]))
    return inputs


def _metadata(name: str, datatype: str, shape: list[int]) -> Metadata:
    return Metadata(name=name, datatype=datatype, shape=shape)


def _is_by_column(request: oip.ModelInferRequest, schema: Schema) -> bool:
    """Say whether each of a request's inputs is one column of a table.

    A lone input that is not named after a column may instead hold whole samples: the rows of a
    table that began with a frame of numbers, or those of a model that has only texts or photos.
    """
    if len(request.inputs) != 1 or request.inputs[0].name in schema.columns:
        return bool(schema.columns)
    is_matrix = len(request.inputs[0].shape) == 2
    has_only_texts_or_photos = len(schema.columns_of("text", "photo")) == len(schema.columns)
    return not (is_matrix or has_only_texts_or_photos)


def _count_values(request: oip.ModelInferRequest, schema: Schema, limits: Limits) -> int:
    """Check the inputs' shapes before any value is decoded, and count their values."""
    inputs = request.inputs
    is_by_column = _is_by_column(request, schema)
    most_inputs = len(schema.columns) or 1
    if not 1 <= len(inputs) <= most_inputs or len({each.name for each in inputs}) < len(inputs):
        wanted = "one input for each column" if is_by_column else "one input"
        raise InvalidInput(f"the model takes {schema}, as {wanted}; the request has {len(inputs)}")
    if len(request.raw_input_contents) not in (0, len(inputs)):
        raise InvalidInput("raw_input_contents must have one entry for each input, or none")
    for each in inputs:
        subject = f"input {each.name[:80]!r} has shape {each.shape[:8]}"
        if not 1 <= len(each.shape) <= 4 or min(each.shape) < 1:
            raise InvalidInput(f"{subject}; it needs 1 to 4 axes, none of them empty")
        rows = each.shape[0]
        limits.require_rows(rows, len(inputs) if is_by_column else 0)
        has_one_value_a_row = math.prod(each.shape) == rows
        is_embedding = len(each.shape) == 2 and each.name in schema.columns_of("embedding")
        if is_by_column and not (has_one_value_a_row or is_embedding):
            raise InvalidInput(f"{subject}, but the model takes {schema}: send each by its name")
        if each.datatype == "BYTES" and not has_one_value_a_row:
            raise InvalidInput(f"{subject}; BYTES must have one value for each row")
        if rows != inputs[0].shape[0]:
            raise InvalidInput(f"{subject}, but the first has {inputs[0].shape[0]} rows")
    return sum(math.prod(each.shape) for each in inputs)


def _samples(request: oip.ModelInferRequest, schema: Schema) -> Batch:
    arrays = {}
    for place, tensor in enumerate(request.inputs):
        raw = request.raw_input_contents[place] if request.raw_input_contents else None
        arrays[tensor.name] = tensors.decode(tensor, raw)
    kinds = schema.kinds()
    if _is_by_column(request, schema):
        columns = [_cells(name, array, kinds.get(name)) for name, array in arrays.items()]
        rows = zip(*columns, strict=True)
        return Batch.of(read_table(list(arrays), rows, len(columns[0])))
    name, array = arrays.popitem()
    if array.dtype != object:
        return Batch.of(Array(array))
    if "text" in kinds.values():
        return Batch.of(Texts(_cells(name, array, "text")))
    return Batch.of(Photos(_cells(name, array, "photo")))


def _cells(name: str, array: NDArray[Any], kind: str | None) -> list[Any]:
    """Return an input's value for each row, read as the model reads that `kind` of column."""
    holds_bytes = array.dtype == object
    if kind == "embedding" and not holds_bytes:
        return list(array.reshape(len(array), -1))
    cells: list[Any] = array.ravel().tolist()
    if kind == "photo" or not holds_bytes:
        return cells
    try:
        return [cell.decode() for cell in cells]
    except UnicodeError:
        what = "text" if kind == "text" else "category"
        raise InvalidInput(f"input {name[:80]!r} holds a {what} that is not UTF-8") from None


def _response(model: str, id: str, names: list[str], answers: Prediction) -> oip.ModelInferResponse:
    response = oip.ModelInferResponse(model_name=model, model_version=VERSION, id=id)
    for name in names:
        datatype, field = OUTPUTS[name]
        response.outputs.add(name=name, datatype=datatype, shape=[len(answers.labels)])
        values = getattr(answers, field)
        if field == "labels" and isinstance(values[0], tuple):
            # A tensor has no ragged rows, so each set is one JSON list.
            values = [json.dumps(each, ensure_ascii=False) for each in values]
        response.raw_output_contents.append(tensors.encode(values, datatype))
    return response
