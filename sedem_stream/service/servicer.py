"""A writer's SedemService. `proto/sedem/v1/sedem.proto` says what each method does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from sedem_client.calls import CHUNK_BYTES
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.lane import QUEUE_JOBS
from sedem_stream.runtime.model import on_disk
from sedem_stream.runtime.models import DEFAULT, Models
from sedem_stream.runtime.publisher import Publisher
from sedem_stream.runtime.writes import Action, Chain, Outcome, Rollback, Write
from sedem_stream.service import decoding, encoding
from sedem_stream.service.pipeline import pipeline
from sedem_stream.service.reads import Reads, convert
from sedem_stream.service.tokens import Tokens
from sedem_stream.store.changes import Forget, Rename


class Servicer(Reads):
    _models: Models

    def __init__(
        self, models: Models, publisher: Publisher | None, tokens: Tokens, stopping: asyncio.Event
    ) -> None:
        super().__init__(models, tokens, stopping)
        self._publisher = publisher

    async def Learn(self, request: pb.LearnRequest, context: Any) -> pb.LearnResponse:
        return encoding.receipt(await (await self._start_learning(request, Chain())))

    async def LearnStream(
        self, requests: AsyncIterator[pb.LearnStreamRequest], context: Any
    ) -> AsyncIterator[pb.LearnStreamResponse]:
        chain, names = Chain(), set[str]()

        async def start(request: pb.LearnStreamRequest) -> asyncio.Future[Outcome]:
            names.add(request.batch.model or DEFAULT)
            if len(names) > 1:
                raise InvalidInput("the batches of one stream must all name one model")
            return await self._start_learning(request.batch, chain)

        async with aclosing(pipeline(requests, start, QUEUE_JOBS, self._stopping)) as outcomes:
            async for outcome in outcomes:
                yield pb.LearnStreamResponse(receipt=encoding.receipt(outcome))

    async def Feedback(self, request: pb.FeedbackRequest, context: Any) -> pb.FeedbackResponse:
        feedback = await convert(len(request.ids), decoding.feedback, request, self._max_rows)
        outcome = await self._write(request, feedback)
        return pb.FeedbackResponse(
            samples_seen=outcome.samples_seen,
            expired_ids=outcome.expired_ids,
            duplicate=outcome.duplicate,
        )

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
        await self._models.create(request.model, request.preset, request.stem)
        return pb.CreateModelResponse()

    async def ListModels(
        self, request: pb.ListModelsRequest, context: Any
    ) -> pb.ListModelsResponse:
        infos = (encoding.model_info(model, self._publisher) for model in self._models.all())
        return pb.ListModelsResponse(models=infos)

    async def DeleteModel(
        self, request: pb.DeleteModelRequest, context: Any
    ) -> pb.DeleteModelResponse:
        await self._models.delete(request.model)
        return pb.DeleteModelResponse()

    async def CreateCheckpoint(
        self, request: pb.CreateCheckpointRequest, context: Any
    ) -> pb.CreateCheckpointResponse:
        info = await self._models.get(request.model).create_checkpoint(request.name)
        return pb.CreateCheckpointResponse(checkpoint=encoding.checkpoint_info(info))

    async def ListCheckpoints(
        self, request: pb.ListCheckpointsRequest, context: Any
    ) -> pb.ListCheckpointsResponse:
        infos = await self._models.get(request.model).list_checkpoints()
        return pb.ListCheckpointsResponse(checkpoints=map(encoding.checkpoint_info, infos))

    async def DeleteCheckpoint(
        self, request: pb.DeleteCheckpointRequest, context: Any
    ) -> pb.DeleteCheckpointResponse:
        await self._models.get(request.model).delete_checkpoint(request.name)
        return pb.DeleteCheckpointResponse()

    async def Rollback(self, request: pb.RollbackRequest, context: Any) -> pb.RollbackResponse:
        await self._write(request, Rollback(request.name))
        return pb.RollbackResponse()

    async def ExportCheckpoint(
        self, request: pb.ExportCheckpointRequest, context: Any
    ) -> AsyncIterator[pb.ExportCheckpointResponse]:
        named = self._models.get(request.model).folder.named
        with await on_disk(lambda: named.find(request.name).open("rb")) as file:
            while chunk := await on_disk(lambda: file.read(CHUNK_BYTES)):
                yield pb.ExportCheckpointResponse(chunk=chunk)

    async def ImportCheckpoint(
        self, requests: AsyncIterator[pb.ImportCheckpointRequest], context: Any
    ) -> pb.ImportCheckpointResponse:
        first = await anext(requests, pb.ImportCheckpointRequest())

        async def chunks() -> AsyncIterator[bytes]:
            yield first.chunk
            async for request in requests:
                yield request.chunk

        info = await self._models.import_checkpoint(first.model, first.name, chunks())
        return pb.ImportCheckpointResponse(checkpoint=encoding.checkpoint_info(info))

    async def _start_learning(
        self, request: pb.LearnRequest, chain: Chain
    ) -> asyncio.Future[Outcome]:
        objects = decoding.objects_in(request.samples)
        batch = await convert(objects, decoding.batch, request, self._max_rows)
        write = Write(batch, decoding.origin(request), chain)
        return await (await self._models.for_batch(request.model, batch)).submit(write)

    async def _write(self, request: Any, action: Action) -> Outcome:
        write = Write(action, decoding.origin(request))
        return await (await self._models.get(request.model).submit(write))
