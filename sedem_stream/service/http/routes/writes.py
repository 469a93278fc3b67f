"""The routes that write to a model. Each replies with a receipt."""

from functools import partial

from sedem_client.results import Receipt, Span
from sedem_stream.errors import InvalidInput
from sedem_stream.runtime import requests
from sedem_stream.service.http.call import Call
from sedem_stream.service.http.routing import MODEL, Body, Routes
from sedem_stream.service.http.shapes import writes
from sedem_stream.store import changes

ROUTES = Routes()
route = ROUTES.add


@route(f"POST {MODEL}/learn", "Learn", writes.Learn, Receipt, body=Body.JSON_OR_FORM)
async def learn(call: Call, request: writes.Learn) -> Receipt:
    """Learn a batch, whole or not at all. A model is created by its first batch."""
    rows = len(request.inputs)
    if rows != len(request.labels):
        raise InvalidInput(f"the batch has {rows} rows but {len(request.labels)} labels")
    batch = await call.read_batch("write", request.inputs)
    return await _write(call, request, changes.Learn(batch, request.labels, request.ids))


@route(f"POST {MODEL}/describe", "DescribeLabels", writes.DescribeLabels, Receipt)
async def describe_labels(call: Call, request: writes.DescribeLabels) -> Receipt:
    """Give a text model labels before it has samples. Each is learned as one sample."""
    descriptions = list(request.descriptions.items())
    call.core.limits.require_rows(len(descriptions) or 1)
    decode = partial(requests.described, descriptions)
    action = await call.core.convert(call.model, "write", len(descriptions), decode)
    return await _write(call, request, action)


@route(f"POST {MODEL}/feedback", "Feedback", writes.Feedback, Receipt)
async def feedback(call: Call, request: writes.Feedback) -> Receipt:
    """Learn the labels of inputs that were predicted with ids, or amend earlier feedback."""
    action = requests.Feedback(
        request.ids, request.labels, request.numbers, request.teacher, request.disputed
    )
    return await _write(call, request, action)


@route(f"POST {MODEL}/relabel", "Relabel", writes.Relabel, Receipt)
async def relabel(call: Call, request: writes.Relabel) -> Receipt:
    """Give learned samples other labels."""
    action = requests.Relabel(request.ids, request.labels, request.numbers)
    return await _write(call, request, action)


@route(f"POST {MODEL}/delete", "Delete", writes.Delete, Receipt)
async def delete(call: Call, request: writes.Delete) -> Receipt:
    """Remove learned samples and waiting inputs."""
    action = requests.Delete(request.ids, request.numbers, request.waiting, request.by_key)
    return await _write(call, request, action)


@route(f"POST {MODEL}/undo", "Undo", writes.Undo, Receipt)
async def undo(call: Call, request: writes.Undo) -> Receipt:
    """Take back writes, by their source or their numbers, and restore what they replaced."""
    action = requests.Undo(request.source, request.force, request.writes)
    return await _write(call, request, action)


@route(f"POST {MODEL}/forget", "Forget", writes.Forget, Receipt)
async def forget(call: Call, request: writes.Forget) -> Receipt:
    """Remove a label. It can be learned again."""
    return await _write(call, request, changes.Forget(request.label, request.erase))


@route(f"POST {MODEL}/rename", "Rename", writes.Rename, Receipt)
async def rename(call: Call, request: writes.Rename) -> Receipt:
    """Rename a label, or merge it into one that exists."""
    return await _write(call, request, changes.Rename(request.label, request.new_label))


@route(f"POST {MODEL}/rebuild", "Rebuild", writes.Rebuild, Receipt)
async def rebuild(call: Call, request: writes.Rebuild) -> Receipt:
    """Learn the history again, perhaps with other settings. The model answers meanwhile."""
    settings = request.model_dump(exclude={"origin", "wait"})
    return await _write(call, request, requests.Rebuild(**settings))


@route(f"POST {MODEL}/history", "SetHistory", writes.SetHistory, Receipt)
async def set_history(call: Call, request: writes.SetHistory) -> Receipt:
    """Set how much of its history a model keeps."""
    return await _write(call, request, requests.SetHistory(request.capacity_bytes))


@route(f"POST {MODEL}/rollback", "Rollback", writes.Rollback, Receipt)
async def rollback(call: Call, request: writes.Rollback) -> Receipt:
    """Return a model to a named checkpoint. Samples that were deleted since then stay deleted."""
    return await _write(call, request, requests.Rollback(request.name, request.force))


async def _write(call: Call, request: writes.WriteRequest, action: requests.Action) -> Receipt:
    """Send an action to the model's writer, with the options that its request has."""
    origin = _origin(call, request.origin)
    wait = isinstance(request, writes.WithWait | writes.Undo) and request.wait
    source = request.source if isinstance(request, writes.WithSource) else ""
    as_of = request.as_of if isinstance(request, writes.WithAsOf) else None
    return await call.writer.write(
        call.model, action, origin, wait=wait, source=source, as_of=as_of
    )


def _origin(call: Call, given: writes.Origin | None) -> requests.Origin | None:
    """Return what makes the write safe to send again, from its body or from its header."""
    key = call.idempotency_key
    if given is None:
        return key.as_origin() if key else None
    if key:
        raise InvalidInput("give an origin or an Idempotency-Key, not both")
    spans = tuple(Span(span.source, span.start, span.end) for span in given.spans)
    return requests.Origin(given.producer, given.sequence, spans)
