"""The routes under `/v1`. Ids and labels may hold any character, so no path has one."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from starlette.responses import StreamingResponse

from sedem_client.batch import Batch
from sedem_client.results import CheckpointInfo, Receipt, Sample, Span
from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.runtime import requests
from sedem_stream.runtime.core import INLINE_OBJECTS, WriterCore
from sedem_stream.runtime.limits import MIB
from sedem_stream.service.http import replies, shapes
from sedem_stream.service.http.call import Call
from sedem_stream.service.http.inputs import read_inputs
from sedem_stream.service.http.route import Body, Rights, Routes
from sedem_stream.service.open_inference import VALUES_PER_OBJECT
from sedem_stream.service.scope import require_scope
from sedem_stream.store import changes

ROUTES = Routes()
MODEL = "/v1/models/{model}"
CHECKPOINT = f"{MODEL}/checkpoints/{{name}}"
READ, UPLOAD = Rights.READ, Body.JSON_OR_FORM
route = ROUTES.add


@route(f"POST {MODEL}/learn", "Learn", shapes.Learn, Receipt, body=UPLOAD)
async def learn(call: Call, request: shapes.Learn) -> Receipt:
    """Learn a batch, whole or not at all. A model is created by its first batch."""
    if (rows := len(request.inputs)) != len(request.labels):
        raise InvalidInput(f"the batch has {rows} rows but {len(request.labels)} labels")
    batch = await _batch(call, "write", request.inputs)
    return await _write(call, request, changes.Learn(batch, request.labels, request.ids))


@route(f"POST {MODEL}/describe", "DescribeLabels", shapes.DescribeLabels, Receipt)
async def describe_labels(call: Call, request: shapes.DescribeLabels) -> Receipt:
    """Give a text model labels before it has samples. Each is learned as one sample."""
    call.core.limits.require_rows(len(request.descriptions) or 1)
    decode = partial(requests.described, list(request.descriptions.items()))
    batch = await call.core.convert(call.model, "write", len(request.descriptions), decode)
    return await _write(call, request, batch)


@route(f"POST {MODEL}/predict", "Predict", shapes.Predict, shapes.Predictions, READ, UPLOAD)
async def predict(call: Call, request: shapes.Predict) -> bytes:
    """Answer from the latest acknowledged state."""
    if request.ids:
        call.require_token(write=True)
    options = requests.Options(
        request.top_k,
        request.false_alarm_rate,
        request.prior,
        request.similar,
        request.reasons,
        request.target_accuracy,
    )
    query = requests.Query(await _batch(call, "query", request.inputs), options, request.ids)
    return await call.core.predict(call.model, query, replies.predictions)


@route(f"POST {MODEL}/feedback", "Feedback", shapes.Feedback, Receipt)
async def feedback(call: Call, request: shapes.Feedback) -> Receipt:
    """Learn the labels of inputs that were predicted with ids, or amend earlier feedback."""
    action = requests.Feedback(
        request.ids, request.labels, request.numbers, request.teacher, request.disputed
    )
    return await _write(call, request, action)


@route(f"POST {MODEL}/relabel", "Relabel", shapes.Relabel, Receipt)
async def relabel(call: Call, request: shapes.Relabel) -> Receipt:
    """Give learned samples other labels."""
    action = requests.Relabel(request.ids, request.labels, request.numbers)
    return await _write(call, request, action)


@route(f"POST {MODEL}/delete", "Delete", shapes.Delete, Receipt)
async def delete(call: Call, request: shapes.Delete) -> Receipt:
    """Remove learned samples and waiting inputs."""
    action = requests.Delete(request.ids, request.numbers, request.waiting, request.by_key)
    return await _write(call, request, action)


@route(f"POST {MODEL}/undo", "Undo", shapes.Undo, Receipt)
async def undo(call: Call, request: shapes.Undo) -> Receipt:
    """Take back a source's writes, or some by number, and restore what those replaced."""
    action = requests.Undo(request.source, request.force, request.writes)
    return await _write(call, request, action)


@route(f"POST {MODEL}/forget", "Forget", shapes.Forget, Receipt)
async def forget(call: Call, request: shapes.Forget) -> Receipt:
    """Remove a label. It can be learned again."""
    return await _write(call, request, changes.Forget(request.label, request.erase))


@route(f"POST {MODEL}/rename", "Rename", shapes.Rename, Receipt)
async def rename(call: Call, request: shapes.Rename) -> Receipt:
    """Rename a label, or merge it into one that exists."""
    return await _write(call, request, changes.Rename(request.label, request.new_label))


@route(f"POST {MODEL}/rebuild", "Rebuild", shapes.Rebuild, Receipt)
async def rebuild(call: Call, request: shapes.Rebuild) -> Receipt:
    """Learn the history again beside the live model, perhaps with other settings, and swap."""
    settings = request.model_dump(exclude={"origin", "wait"})
    return await _write(call, request, requests.Rebuild(**settings))


@route(f"POST {MODEL}/history", "SetHistory", shapes.SetHistory, Receipt)
async def set_history(call: Call, request: shapes.SetHistory) -> Receipt:
    """Set how much of its history a model keeps."""
    return await _write(call, request, requests.SetHistory(request.capacity_bytes))


@route(f"POST {MODEL}/rollback", "Rollback", shapes.Rollback, Receipt)
async def rollback(call: Call, request: shapes.Rollback) -> Receipt:
    """Return a model to a named checkpoint, less the samples that have been deleted since."""
    return await _write(call, request, requests.Rollback(request.name, request.force))


@route(f"GET {MODEL}", "Status", shapes.Target, shapes.Status, READ)
async def status(call: Call, request: shapes.Target) -> bytes:
    """Describe a model."""
    report = await call.core.status(call.model, request.target_accuracy)
    encode = partial(replies.status, report)
    return await call.core.convert(call.model, "status", len(report.labels), encode)


@route(f"GET {MODEL}/samples", "ListSamples", shapes.SampleListing, shapes.Samples, READ)
async def list_samples(call: Call, request: shapes.SampleListing) -> bytes:
    """List the samples in the history, newest first."""
    listed = await call.writer.samples(call.model, _listing(call, request), _filter(call, request))
    return await _listed(call, request, listed)


@route(f"GET {MODEL}/samples/count", "CountSamples", shapes.SampleFilter, shapes.SampleCount, READ)
async def count_samples(call: Call, request: shapes.SampleFilter) -> dict[str, int]:
    """Count the samples that a listing with no limit would have."""
    return {"count": await call.writer.count_samples(call.model, _filter(call, request))}


@route(f"GET {MODEL}/sources", "ListSources", shapes.Page, shapes.Sources, READ)
async def list_sources(call: Call, request: shapes.Page) -> dict[str, Any]:
    """List the sources whose writes can be taken back, the latest to write first."""
    return {"sources": await call.writer.sources(call.model, requests.Listing(request.limit))}


@route(f"GET {MODEL}/suspects", "ListSuspects", shapes.Listing, shapes.Samples, READ)
async def list_suspects(call: Call, request: shapes.Listing) -> bytes:
    """List the learned samples whose labels look most wrong."""
    listed = await call.writer.suspects(call.model, _listing(call, request))
    return await _listed(call, request, listed)


@route(f"GET {MODEL}/review", "ListForReview", shapes.ReviewListing, shapes.Samples, READ)
async def list_for_review(call: Call, request: shapes.ReviewListing) -> bytes:
    """List the waiting inputs that are most worth a label."""
    listed = await call.writer.review(call.model, _listing(call, request), request.ids)
    return await _listed(call, request, listed)


@route(f"GET {MODEL}/offsets", "ListOffsets", reply=shapes.Offsets, rights=READ)
async def list_offsets(call: Call, _: object) -> dict[str, Any]:
    """Say how far the model has come in each outside log that its writes have named."""
    return {"offsets": await call.writer.offsets(call.model)}


@route("GET /v1/models", "ListModels", reply=shapes.Models, rights=READ)
async def list_models(call: Call, _: object) -> dict[str, Any]:
    """List the models that the token covers, by name."""
    models = await call.core.list_models(call.caller.may_see)
    return {"models": call.caller.redacted(models)}


@route("POST /v1/models", "CreateModel", shapes.CreateModel)
async def create_model(call: Call, request: shapes.CreateModel) -> None:
    """Create an empty model with settings of its own."""
    require_scope(call.caller, call.route.method, request.name)
    settings = request.model_dump(exclude={"name"}, exclude_defaults=True)
    await call.once(request.name, partial(call.writer.create_model, request.name, **settings))


@route(f"DELETE {MODEL}", "DeleteModel")
async def delete_model(call: Call, _: object) -> None:
    """Delete a model with its history, its checkpoints and its waiting inputs."""
    await call.once(call.model, partial(call.writer.delete_model, call.model))


@route(f"GET {MODEL}/checkpoints", "ListCheckpoints", reply=shapes.Checkpoints, rights=READ)
async def list_checkpoints(call: Call, _: object) -> dict[str, Any]:
    """List a model's named checkpoints, oldest first."""
    return {"checkpoints": await call.writer.list_checkpoints(call.model)}


@route(f"POST {MODEL}/checkpoints", "CreateCheckpoint", shapes.CreateCheckpoint, CheckpointInfo)
async def create_checkpoint(call: Call, request: shapes.CreateCheckpoint) -> CheckpointInfo:
    """Save the model's acknowledged state under a name."""
    create = partial(call.writer.create_checkpoint, call.model, request.name)
    return await call.once(call.model, create)


@route(f"DELETE {CHECKPOINT}", "DeleteCheckpoint")
async def delete_checkpoint(call: Call, _: object) -> None:
    """Delete a named checkpoint."""
    name = call.request.path_params["name"]
    await call.once(call.model, partial(call.writer.delete_checkpoint, call.model, name))


@route(f"GET {CHECKPOINT}", "ExportCheckpoint", shapes.Export, reply=bytes)
async def export_checkpoint(call: Call, request: shapes.Export) -> StreamingResponse:
    """Download a named checkpoint's file, which holds samples."""
    name = call.request.path_params["name"]
    call.held.enter_context(call.gate.opened("transfers"))
    rest = call.writer.export_checkpoint(call.model, name, request.with_encoders)
    await call.held.enter_async_context(aclosing(rest))
    # Any refusal must come before the headers.
    first = await anext(rest, b"")

    async def chunks() -> AsyncIterator[bytes]:
        yield first
        async for chunk in rest:
            call.caller.require()  # The token may have been revoked meanwhile.
            yield chunk

    headers = {"content-disposition": f'attachment; filename="{name}.safetensors"'}
    return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")


@route(f"PUT {CHECKPOINT}", "ImportCheckpoint", reply=CheckpointInfo, body=Body.FILE)
async def import_checkpoint(call: Call, _: object) -> CheckpointInfo:
    """Store a file as a named checkpoint. A model that does not exist yet starts from it."""
    name = call.request.path_params["name"]
    call.held.enter_context(call.gate.opened("transfers"))
    if call.declared_size > (limit := call.core.limits.max_import_mib) * MIB:
        raise LimitExceeded(f"the checkpoint is larger than the limit of {limit} MiB")
    store = partial(call.writer.import_checkpoint, call.model, name, call.chunks())
    return await call.once(call.model, store)


@route("GET /v1/server", "Server", reply=shapes.Server, rights=READ)
async def describe_server(call: Call, _: object) -> shapes.Server:
    """Say what this daemon is, and what the caller may do."""
    grant = call.caller.grant
    return shapes.Server(
        version=version("sedem-stream"),
        role="writer" if isinstance(call.core, WriterCore) else "replica",
        rights="full" if grant.may_write else "read-only",
        models=list(grant.models) if grant.models else None,
        limits=call.core.limits,
    )


async def _batch(call: Call, purpose: str, inputs: list[Any]) -> Batch:
    columns: tuple[str, ...] = ()
    # The call itself will say what is wrong with the model.
    with suppress(Refusal):
        columns = (await call.core.schema(call.model)).columns
    objects = call.values // VALUES_PER_OBJECT if isinstance(inputs[0], list) else call.values
    decode = partial(read_inputs, inputs, columns, call.core.limits)
    batch = await call.core.convert(call.model, purpose, objects, decode)
    inputs.clear()  # They take several times the batch's memory, which may now wait in a queue.
    return batch


async def _write(call: Call, request: shapes.Write, action: requests.Action) -> Receipt:
    origin = call.key.as_origin() if call.key else None
    if given := request.origin:
        if origin:
            raise InvalidInput("give an origin or an Idempotency-Key, not both")
        spans = tuple(Span(each.source, each.start, each.end) for each in given.spans)
        origin = requests.Origin(given.producer, given.sequence, spans)
    wait = isinstance(request, shapes.Edit | shapes.Undo) and request.wait
    source = request.source if isinstance(request, shapes.Named) else ""
    as_of = request.as_of if isinstance(request, shapes.Guarded) else None
    return await call.writer.write(
        call.model, action, origin, wait=wait, source=source, as_of=as_of
    )


def _filter(call: Call, request: shapes.SampleFilter) -> requests.Filter:
    if request.contains:
        # What a search finds tells what is stored.
        call.require_token(write=True)
    return requests.Filter(**request.model_dump(include=set(shapes.SampleFilter.model_fields)))


def _listing(call: Call, request: shapes.Listing) -> requests.Listing:
    if request.inputs:
        call.require_token(write=True)
    return requests.Listing(request.limit, request.inputs)


async def _listed(call: Call, request: shapes.Listing, listed: list[Sample]) -> bytes:
    objects = len(listed) + request.inputs * INLINE_OBJECTS
    encode = partial(replies.samples, listed, request.thumbnail)
    return await call.core.convert(call.model, "list", objects, encode)
