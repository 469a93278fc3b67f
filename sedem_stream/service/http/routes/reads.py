"""The routes that ask a model for answers, for its status, or for lists of its samples."""

from functools import partial
from typing import Any

from sedem_client.results import Sample
from sedem_stream.runtime import requests
from sedem_stream.runtime.core import INLINE_OBJECTS
from sedem_stream.service.http import replies
from sedem_stream.service.http.call import Call
from sedem_stream.service.http.routing import MODEL, Body, Rights, Routes
from sedem_stream.service.http.shapes import reads, results

ROUTES = Routes()
route = partial(ROUTES.add, rights=Rights.READ)


@route(
    f"POST {MODEL}/predict", "Predict", reads.Predict, results.Predictions, body=Body.JSON_OR_FORM
)
async def predict(call: Call, request: reads.Predict) -> bytes:
    """Predict a label for each input, from all the writes that have been acknowledged."""
    if request.ids:
        call.require_token(write=True)
    options = requests.PredictOptions(
        request.top_k,
        request.false_alarm_rate,
        request.prior,
        request.similar,
        request.reasons,
        request.target_accuracy,
    )
    batch = await call.read_batch("query", request.inputs)
    query = requests.Query(batch, options, request.ids)
    return await call.core.predict(call.model, query, replies.predictions)


@route(f"GET {MODEL}", "Status", reads.StatusQuery, results.Status)
async def status(call: Call, request: reads.StatusQuery) -> bytes:
    """Describe a model: its labels, its accuracy, its experts and its history."""
    report = await call.core.status(call.model, request.target_accuracy)
    encode = partial(replies.status, report)
    return await call.core.convert(call.model, "status", len(report.labels), encode)


@route(f"GET {MODEL}/samples", "ListSamples", reads.SamplesQuery, results.Samples)
async def list_samples(call: Call, request: reads.SamplesQuery) -> bytes:
    """List the samples in the history, newest first."""
    listed = await call.writer.samples(call.model, _listing(call, request), _filter(call, request))
    return await _encode_samples(call, request, listed)


@route(f"GET {MODEL}/samples/count", "CountSamples", reads.FilterQuery, results.SampleCount)
async def count_samples(call: Call, request: reads.FilterQuery) -> dict[str, int]:
    """Count the samples in the history that match a filter."""
    return {"count": await call.writer.count_samples(call.model, _filter(call, request))}


@route(f"GET {MODEL}/sources", "ListSources", reads.LimitQuery, results.Sources)
async def list_sources(call: Call, request: reads.LimitQuery) -> dict[str, Any]:
    """List the sources whose writes can be taken back, the latest to write first."""
    return {"sources": await call.writer.sources(call.model, requests.Listing(request.limit))}


@route(f"GET {MODEL}/suspects", "ListSuspects", reads.ListingQuery, results.Samples)
async def list_suspects(call: Call, request: reads.ListingQuery) -> bytes:
    """List the learned samples whose labels look most wrong."""
    listed = await call.writer.suspects(call.model, _listing(call, request))
    return await _encode_samples(call, request, listed)


@route(f"GET {MODEL}/review", "ListForReview", reads.ReviewQuery, results.Samples)
async def list_for_review(call: Call, request: reads.ReviewQuery) -> bytes:
    """List the waiting inputs that are most worth a label."""
    listed = await call.writer.review(call.model, _listing(call, request), request.ids)
    return await _encode_samples(call, request, listed)


@route(f"GET {MODEL}/offsets", "ListOffsets", reply=results.Offsets)
async def list_offsets(call: Call, _: object) -> dict[str, Any]:
    """Say how far the model has come in each outside log that its writes have named."""
    return {"offsets": await call.writer.offsets(call.model)}


def _filter(call: Call, request: reads.FilterQuery) -> requests.Filter:
    if request.contains:
        # A search reveals what the stored inputs hold, so it needs the same rights as reading them.
        call.require_token(write=True)
    return requests.Filter(**request.model_dump(include=set(reads.FilterQuery.model_fields)))


def _listing(call: Call, request: reads.ListingQuery) -> requests.Listing:
    if request.inputs:
        call.require_token(write=True)
    return requests.Listing(request.limit, request.inputs)


async def _encode_samples(call: Call, request: reads.ListingQuery, listed: list[Sample]) -> bytes:
    # Inputs may be large, so they are never encoded on the event loop.
    objects = len(listed) + (INLINE_OBJECTS if request.inputs else 0)
    encode = partial(replies.samples, listed, request.thumbnail)
    return await call.core.convert(call.model, "list", objects, encode)
