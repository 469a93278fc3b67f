"""The routes that manage models and their checkpoints, and the one that describes the daemon."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from importlib.metadata import version
from typing import Any

from starlette.responses import StreamingResponse

from sedem_client.results import CheckpointInfo
from sedem_stream.errors import LimitExceeded
from sedem_stream.runtime.core import WriterCore
from sedem_stream.runtime.limits import MIB
from sedem_stream.service.http.call import Call
from sedem_stream.service.http.routing import MODEL, Body, Rights, Routes
from sedem_stream.service.http.shapes import reads, results, writes
from sedem_stream.service.scope import require_scope

CHECKPOINT = f"{MODEL}/checkpoints/{{name}}"
ROUTES = Routes()
route = ROUTES.add


@route("GET /v1/models", "ListModels", reply=results.Models, rights=Rights.READ)
async def list_models(call: Call, _: object) -> dict[str, Any]:
    """List the models that the token covers, by name."""
    models = await call.core.list_models(call.caller.may_see)
    return {"models": call.caller.redacted(models)}


@route("POST /v1/models", "CreateModel", writes.CreateModel)
async def create_model(call: Call, request: writes.CreateModel) -> None:
    """Create an empty model with settings of its own."""
    require_scope(call.caller, call.route.method, request.name)
    settings = request.model_dump(exclude={"name"}, exclude_defaults=True)
    await call.run_once(request.name, partial(call.writer.create_model, request.name, **settings))


@route(f"DELETE {MODEL}", "DeleteModel")
async def delete_model(call: Call, _: object) -> None:
    """Delete a model with its history, its checkpoints and its waiting inputs."""
    await call.run_once(call.model, partial(call.writer.delete_model, call.model))


@route(f"GET {MODEL}/checkpoints", "ListCheckpoints", reply=results.Checkpoints, rights=Rights.READ)
async def list_checkpoints(call: Call, _: object) -> dict[str, Any]:
    """List a model's named checkpoints, oldest first."""
    return {"checkpoints": await call.writer.list_checkpoints(call.model)}


@route(f"POST {MODEL}/checkpoints", "CreateCheckpoint", writes.CreateCheckpoint, CheckpointInfo)
async def create_checkpoint(call: Call, request: writes.CreateCheckpoint) -> CheckpointInfo:
    """Save the model's acknowledged state under a name."""
    create = partial(call.writer.create_checkpoint, call.model, request.name)
    return await call.run_once(call.model, create)


@route(f"DELETE {CHECKPOINT}", "DeleteCheckpoint")
async def delete_checkpoint(call: Call, _: object) -> None:
    """Delete a named checkpoint."""
    name = call.request.path_params["name"]
    await call.run_once(call.model, partial(call.writer.delete_checkpoint, call.model, name))


@route(f"GET {CHECKPOINT}", "ExportCheckpoint", reads.ExportQuery, reply=bytes)
async def export_checkpoint(call: Call, request: reads.ExportQuery) -> StreamingResponse:
    """Download a named checkpoint's file, which holds samples."""
    name = call.request.path_params["name"]
    call.resources.enter_context(call.gate.opened("transfers"))
    file_chunks = call.writer.export_checkpoint(call.model, name, request.with_encoders)
    await call.resources.enter_async_context(aclosing(file_chunks))
    # The first chunk is read before the headers are sent, so that a refusal has its status code.
    first = await anext(file_chunks, b"")

    async def chunks() -> AsyncIterator[bytes]:
        yield first
        async for chunk in file_chunks:
            call.caller.require()  # The token may have been revoked meanwhile.
            yield chunk

    headers = {"content-disposition": f'attachment; filename="{name}.safetensors"'}
    return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")


@route(f"PUT {CHECKPOINT}", "ImportCheckpoint", reply=CheckpointInfo, body=Body.FILE)
async def import_checkpoint(call: Call, _: object) -> CheckpointInfo:
    """Store a file as a named checkpoint. A model that does not exist yet starts from it."""
    name = call.request.path_params["name"]
    call.resources.enter_context(call.gate.opened("transfers"))
    limit = call.core.limits.max_import_mib
    if call.declared_size > limit * MIB:
        raise LimitExceeded(f"the checkpoint is larger than the limit of {limit} MiB")
    store = partial(call.writer.import_checkpoint, call.model, name, call.chunks())
    return await call.run_once(call.model, store)


@route("GET /v1/server", "Server", reply=results.Server, rights=Rights.READ)
async def describe_server(call: Call, _: object) -> results.Server:
    """Say what this daemon is, and what the caller may do."""
    grant = call.caller.grant
    return results.Server(
        version=version("sedem-stream"),
        role="writer" if isinstance(call.core, WriterCore) else "replica",
        rights="full" if grant.may_write else "read-only",
        models=list(grant.models) if grant.models else None,
        limits=call.core.limits,
    )
