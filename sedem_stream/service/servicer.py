"""SedemService over the core. `proto/sedem/v1/sedem.proto` says what each method does."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, NoReturn, TypeVar

from sedem_client.results import Receipt
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.runtime.batching_queue import QUEUE_JOBS
from sedem_stream.runtime.core import Reads, WriterCore
from sedem_stream.runtime.errors import ReadOnly
from sedem_stream.runtime.requests import Action, Chain, Rollback
from sedem_stream.service import decoding, encoding
from sedem_stream.service.pipeline import pipeline
from sedem_stream.service.tokens import Tokens
from sedem_stream.store.changes import Forget, Rename

T = TypeVar("T")

# Converting more objects than this would hold up the other calls, so it moves to a thread.
INLINE_OBJECTS = 512
PREDICTIONS_AHEAD = 16


class ReadServicer:
    def __init__(self, core: Reads, tokens: Tokens, stopping: asyncio.Event) -> None:
        self._core, self._tokens, self._stopping = core, tokens, stopping

    async def Predict(self, request: pb.PredictRequest, context: Any) -> pb.PredictResponse:
        if request.ids:
            self._tokens.require(context.invocation_metadata(), write=True)
        objects = decoding.objects_in(request.samples)
        query = await convert(objects, decoding.query, request, self._core.limits)
        prediction = await self._core.predict(request.model, query)
        return await convert(prediction.top_probabilities.size, encoding.answers, prediction)

    async def PredictStream(
        self, requests: AsyncIterator[pb.PredictStreamRequest], context: Any
    ) -> AsyncIterator[pb.PredictStreamResponse]:
        async def start(request: pb.PredictStreamRequest) -> asyncio.Future[pb.PredictResponse]:
            return asyncio.create_task(self.Predict(request.batch, context))

        async with aclosing(
            pipeline(requests, start, PREDICTIONS_AHEAD, self._stopping)
        ) as replies:
            async for answers in replies:
                yield pb.PredictStreamResponse(answers=answers)

    async def Status(self, request: pb.StatusRequest, context: Any) -> pb.StatusResponse:
        status = await self._core.status(request.model)
        return await convert(len(status.labels), encoding.status, status)

    async def ListModels(
        self, request: pb.ListModelsRequest, context: Any
    ) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=map(vars, self._core.list_models()))


class ReplicaServicer(ReadServicer):
    def __getattr__(self, method: str) -> Callable[..., NoReturn]:
        """Whatever else the service has, or gains, is the writer's."""

        def refuse(request: Any, context: Any) -> NoReturn:
            raise ReadOnly(f"this is a read-only replica; send {method} to the model's writer")

        return refuse


class WriterServicer(ReadServicer):
    _core: WriterCore

    async def Learn(self, request: pb.LearnRequest, context: Any) -> pb.LearnResponse:
        return encoding.receipt(await self._write(request, await self._batch(request)))

    async def LearnStream(
        self, requests: AsyncIterator[pb.LearnStreamRequest], context: Any
    ) -> AsyncIterator[pb.LearnStreamResponse]:
        chain = Chain()

        async def start(request: pb.LearnStreamRequest) -> asyncio.Future[Receipt]:
            batch, origin = await self._batch(request.batch), decoding.origin(request.batch)
            return await self._core.start_write(request.batch.model, batch, origin, chain)

        async with aclosing(pipeline(requests, start, QUEUE_JOBS, self._stopping)) as receipts:
            async for receipt in receipts:
                yield pb.LearnStreamResponse(receipt=encoding.receipt(receipt))

    async def Feedback(self, request: pb.FeedbackRequest, context: Any) -> pb.FeedbackResponse:
        feedback = await convert(len(request.ids), decoding.feedback, request, self._core.limits)
        return encoding.feedback_receipt(await self._write(request, feedback))

    async def Forget(self, request: pb.ForgetRequest, context: Any) -> pb.ForgetResponse:
        await self._write(request, Forget(decoding.label(request.label)))
        return pb.ForgetResponse()

    async def Rename(self, request: pb.RenameRequest, context: Any) -> pb.RenameResponse:
        new_label = decoding.label(request.new_label, "the new label")
        await self._write(request, Rename(decoding.label(request.label), new_label))
        return pb.RenameResponse()

    async def CreateModel(
        self, request: pb.CreateModelRequest, context: Any
    ) -> pb.CreateModelResponse:
        await self._core.create_model(request.model, request.preset, request.stem, request.prior)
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
        await self._write(request, Rollback(request.name))
        return pb.RollbackResponse()

    async def ExportCheckpoint(
        self, request: pb.ExportCheckpointRequest, context: Any
    ) -> AsyncIterator[pb.ExportCheckpointResponse]:
        async with aclosing(self._core.export_checkpoint(request.model, request.name)) as chunks:
            async for chunk in chunks:
                yield pb.ExportCheckpointResponse(chunk=chunk)

    async def ImportCheckpoint(
        self, requests: AsyncIterator[pb.ImportCheckpointRequest], context: Any
    ) -> pb.ImportCheckpointResponse:
        first = await anext(requests, pb.ImportCheckpointRequest())

        async def chunks() -> AsyncIterator[bytes]:
            yield first.chunk
            async for request in requests:
                yield request.chunk

        info = await self._core.import_checkpoint(first.model, first.name, chunks())
        return pb.ImportCheckpointResponse(checkpoint=vars(info))

    async def _batch(self, request: pb.LearnRequest) -> Action:
        objects = decoding.objects_in(request.samples)
        return await convert(objects, decoding.learn, request, self._core.limits)

    async def _write(self, request: Any, action: Action) -> Receipt:
        return await self._core.write(request.model, action, decoding.origin(request))


async def convert(objects: int, function: Callable[..., T], *arguments: Any) -> T:
    if objects <= INLINE_OBJECTS:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)
