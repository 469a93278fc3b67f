"""SedemService over the core. `proto/sedem/v1/sedem.proto` says what each method does."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, NoReturn

from sedem_client.results import Receipt, Sample
from sedem_client.targets import Target
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.runtime.concurrency.batching_queue import QUEUE_JOBS
from sedem_stream.runtime.core import INLINE_OBJECTS, ReadCore, WriterCore
from sedem_stream.runtime.errors import ReadOnly
from sedem_stream.runtime.requests import (
    Action,
    Feedback,
    Listing,
    Query,
    Rebuild,
    Relabel,
    Rollback,
    SetHistory,
    Undo,
)
from sedem_stream.service import decoding, encoding
from sedem_stream.service.encoding import Reply, Serialized
from sedem_stream.service.read_ahead import pipeline
from sedem_stream.service.tokens import Tokens
from sedem_stream.store import changes

# A stream may have this many batches unanswered. The number is a judgement.
PREDICTIONS_AHEAD = 16


class ReadServicer:
    """The methods that a writer and a replica both serve."""

    def __init__(self, core: ReadCore, tokens: Tokens, stopping: asyncio.Event) -> None:
        self._core = core
        self._tokens = tokens
        self._stopping = stopping

    async def Predict(self, request: pb.PredictRequest, context: Any) -> Serialized:
        query = await self._query(request, context)
        return await self._core.predict(request.model, query, encoding.answers)

    async def PredictStream(
        self, requests: AsyncIterator[pb.PredictStreamRequest], context: Any
    ) -> AsyncIterator[Serialized]:
        async def start(request: pb.PredictStreamRequest) -> tuple[asyncio.Future[Serialized], int]:
            query = await self._query(request.batch, context)
            answering = self._core.predict(request.batch.model, query, encoding.streamed_answers)
            return asyncio.create_task(answering), query.size + query.reply_size

        replies = pipeline(requests, start, PREDICTIONS_AHEAD, self._stopping)
        async with aclosing(replies):
            async for reply in replies:
                yield reply
                del reply  # An idle stream must not keep it.

    async def Status(self, request: pb.StatusRequest, context: Any) -> pb.StatusResponse:
        if request.HasField("target_accuracy"):
            status = await self._core.status(request.model, request.target_accuracy)
        else:
            status = await self._core.status(request.model)
        encode = partial(encoding.status, status)
        return await self._core.convert(request.model, "status", len(status.labels), encode)

    async def ListModels(
        self, request: pb.ListModelsRequest, context: Any
    ) -> pb.ListModelsResponse:
        caller = self._tokens.require(context.invocation_metadata(), write=False)
        models = caller.redacted(await self._core.list_models(caller.may_see))
        return pb.ListModelsResponse(models=map(vars, models), daemon_id=self._core.daemon_id)

    async def _query(self, request: pb.PredictRequest, context: Any) -> Query:
        if request.ids:  # The inputs are then stored.
            self._require_full_rights(context)
        decode = partial(decoding.query, request, self._core.limits)
        objects = decoding.objects_in(request.samples)
        return await self._core.convert(request.model, "query", objects, decode)

    def _require_full_rights(self, context: Any) -> None:
        self._tokens.require(context.invocation_metadata(), write=True)


class ReplicaServicer(ReadServicer):
    """A replica's service, which refuses every method that is not a `ReadServicer`'s."""

    def __getattr__(self, method: str) -> Callable[..., NoReturn]:
        def refuse(request: Any, context: Any) -> NoReturn:
            raise ReadOnly(f"this is a read-only replica; send {method} to the model's writer")

        return refuse


class WriterServicer(ReadServicer):
    """A writer's service, which has every method."""

    _core: WriterCore

    async def Learn(self, request: pb.LearnRequest, context: Any) -> pb.LearnResponse:
        receipt = await self._write(request, await self._batch(request))
        return encoding.receipt(receipt, pb.LearnResponse)

    async def LearnStream(
        self, requests: AsyncIterator[pb.LearnStreamRequest], context: Any
    ) -> AsyncIterator[pb.LearnStreamResponse]:
        stream = self._core.open_stream()

        async def start(request: pb.LearnStreamRequest) -> tuple[asyncio.Future[Receipt], int]:
            sent = request.batch
            batch = await self._batch(sent)
            origin = decoding.origin(sent)
            queued = await stream.start(
                sent.model, batch, origin, sent.source, decoding.as_of(sent)
            )
            return queued, batch.samples.nbytes

        async with aclosing(pipeline(requests, start, QUEUE_JOBS, self._stopping)) as receipts:
            async for receipt in receipts:
                yield pb.LearnStreamResponse(receipt=encoding.receipt(receipt, pb.LearnResponse))

    async def DescribeLabels(
        self, request: pb.DescribeLabelsRequest, context: Any
    ) -> pb.DescribeLabelsResponse:
        decode = partial(decoding.descriptions, request, self._core.limits)
        batch = await self._core.convert(request.model, "write", len(request.descriptions), decode)
        return encoding.receipt(await self._write(request, batch), pb.DescribeLabelsResponse)

    async def Feedback(self, request: pb.FeedbackRequest, context: Any) -> pb.FeedbackResponse:
        teacher = request.teacher if request.HasField("teacher") else None
        disputed = decoding.bounded_list(request.disputed, self._core.limits)
        ids, labels, numbers = await self._labels_for_ids(request)
        feedback = Feedback(ids, labels, numbers, teacher, disputed)
        return encoding.receipt(await self._write(request, feedback), pb.FeedbackResponse)

    async def Relabel(self, request: pb.RelabelRequest, context: Any) -> pb.RelabelResponse:
        ids, labels, numbers = await self._labels_for_ids(request)
        relabel = Relabel(ids, labels, numbers)
        return encoding.receipt(await self._write(request, relabel), pb.RelabelResponse)

    async def Delete(self, request: pb.DeleteRequest, context: Any) -> pb.DeleteResponse:
        decode = partial(decoding.delete, request, self._core.limits)
        delete = await self._core.convert(request.model, "write", len(request.ids), decode)
        return encoding.receipt(await self._write(request, delete), pb.DeleteResponse)

    async def Undo(self, request: pb.UndoRequest, context: Any) -> pb.UndoResponse:
        undo = Undo(request.source, request.force, list(request.writes))
        origin = decoding.origin(request)
        receipt = await self._core.write(request.model, undo, origin, wait=request.wait)
        return encoding.receipt(receipt, pb.UndoResponse)

    async def Rebuild(self, request: pb.RebuildRequest, context: Any) -> pb.RebuildResponse:
        rebuild = Rebuild(request.preset, request.stem, request.force, request.text_stem)
        await self._write(request, rebuild)
        return pb.RebuildResponse()

    async def SetHistory(
        self, request: pb.SetHistoryRequest, context: Any
    ) -> pb.SetHistoryResponse:
        await self._write(request, SetHistory(request.capacity_bytes))
        return pb.SetHistoryResponse()

    async def ListSamples(
        self, request: pb.ListSamplesRequest, context: Any
    ) -> pb.ListSamplesResponse:
        if request.contains:
            # What a search finds tells what is stored.
            self._require_full_rights(context)
        only = decoding.sample_filter(request, self._core.limits)
        listed = await self._core.samples(request.model, self._listing(request, context), only)
        return await self._listed(request, listed, pb.ListSamplesResponse)

    async def ListSources(
        self, request: pb.ListSourcesRequest, context: Any
    ) -> pb.ListSourcesResponse:
        sources = await self._core.sources(request.model, Listing(request.limit or Listing.limit))
        return pb.ListSourcesResponse(sources=map(vars, sources))

    async def ListSuspects(
        self, request: pb.ListSuspectsRequest, context: Any
    ) -> pb.ListSuspectsResponse:
        listed = await self._core.suspects(request.model, self._listing(request, context))
        return await self._listed(request, listed, pb.ListSuspectsResponse)

    async def ListForReview(
        self, request: pb.ListForReviewRequest, context: Any
    ) -> pb.ListForReviewResponse:
        ids = decoding.bounded_list(request.ids, self._core.limits)
        listed = await self._core.review(request.model, self._listing(request, context), ids)
        return await self._listed(request, listed, pb.ListForReviewResponse)

    async def ListOffsets(
        self, request: pb.ListOffsetsRequest, context: Any
    ) -> pb.ListOffsetsResponse:
        return pb.ListOffsetsResponse(offsets=await self._core.offsets(request.model))

    async def ListMarks(self, request: pb.ListMarksRequest, context: Any) -> pb.ListMarksResponse:
        # A digest confirms a guess at a row.
        self._require_full_rights(context)
        return encoding.marks(await self._core.marks(request.model, request.start))

    async def Forget(self, request: pb.ForgetRequest, context: Any) -> pb.ForgetResponse:
        forget = changes.Forget(decoding.label(request.label), request.erase)
        return encoding.receipt(await self._write(request, forget), pb.ForgetResponse)

    async def Rename(self, request: pb.RenameRequest, context: Any) -> pb.RenameResponse:
        new_label = decoding.label(request.new_label, "the new label")
        await self._write(request, changes.Rename(decoding.label(request.label), new_label))
        return pb.RenameResponse()

    async def CreateModel(
        self, request: pb.CreateModelRequest, context: Any
    ) -> pb.CreateModelResponse:
        await self._core.create_model(
            request.model,
            request.preset,
            request.stem,
            request.prior,
            request.text_stem,
            request.multi_label,
        )
        return pb.CreateModelResponse()

    async def DeleteModel(
        self, request: pb.DeleteModelRequest, context: Any
    ) -> pb.DeleteModelResponse:
        await self._core.delete_model(request.model)
        return pb.DeleteModelResponse()

    async def CreateCheckpoint(
        self, request: pb.CreateCheckpointRequest, context: Any
    ) -> pb.CreateCheckpointResponse:
        info = await self._core.create_checkpoint(request.model, request.name)
        return pb.CreateCheckpointResponse(checkpoint=vars(info))

    async def ListCheckpoints(
        self, request: pb.ListCheckpointsRequest, context: Any
    ) -> pb.ListCheckpointsResponse:
        infos = await self._core.list_checkpoints(request.model)
        return pb.ListCheckpointsResponse(checkpoints=map(vars, infos))

    async def DeleteCheckpoint(
        self, request: pb.DeleteCheckpointRequest, context: Any
    ) -> pb.DeleteCheckpointResponse:
        await self._core.delete_checkpoint(request.model, request.name)
        return pb.DeleteCheckpointResponse()

    async def Rollback(self, request: pb.RollbackRequest, context: Any) -> pb.RollbackResponse:
        await self._write(request, Rollback(request.name, request.force))
        return pb.RollbackResponse()

    async def ExportCheckpoint(
        self, request: pb.ExportCheckpointRequest, context: Any
    ) -> AsyncIterator[pb.ExportCheckpointResponse]:
        export = self._core.export_checkpoint(request.model, request.name, request.with_encoders)
        async with aclosing(export) as chunks:
            async for chunk in chunks:
                yield pb.ExportCheckpointResponse(chunk=chunk)

    async def ImportCheckpoint(
        self, requests: AsyncIterator[pb.ImportCheckpointRequest], context: Any
    ) -> pb.ImportCheckpointResponse:
        first = await anext(requests)

        async def chunks() -> AsyncIterator[bytes]:
            yield first.chunk
            async for request in requests:
                yield request.chunk

        info = await self._core.import_checkpoint(first.model, first.name, chunks())
        return pb.ImportCheckpointResponse(checkpoint=vars(info))

    async def _batch(self, request: pb.LearnRequest) -> changes.Learn:
        decode = partial(decoding.learn, request, self._core.limits)
        objects = decoding.objects_in(request.samples)
        return await self._core.convert(request.model, "write", objects, decode)

    async def _labels_for_ids(self, request: Any) -> tuple[list[str], list[Target], list[int]]:
        decode = partial(decoding.labels_for_ids, request, self._core.limits)
        objects = max(len(request.ids), len(request.labels))
        return await self._core.convert(request.model, "write", objects, decode)

    async def _write(self, request: Any, action: Action) -> Receipt:
        """Apply an action, with whichever of the writes' common fields its request has."""
        return await self._core.write(
            request.model,
            action,
            decoding.origin(request),
            wait=getattr(request, "wait", False),
            source=getattr(request, "source", ""),
            as_of=decoding.as_of(request),
        )

    def _listing(self, request: Any, context: Any) -> Listing:
        if request.inputs:
            self._require_full_rights(context)
        return decoding.listing(request)

    async def _listed(self, request: Any, listed: list[Sample], kind: type[Reply]) -> Reply:
        objects = len(listed) * (INLINE_OBJECTS if request.inputs else 1)
        encode = partial(encoding.samples, listed, kind)
        return await self._core.convert(request.model, "list", objects, encode)
