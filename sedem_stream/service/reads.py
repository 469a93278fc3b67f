"""The methods of SedemService that a writer and a replica answer alike."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.runtime.models import Models
from sedem_stream.runtime.replica import Replica
from sedem_stream.service import decoding, encoding
from sedem_stream.service.pipeline import pipeline
from sedem_stream.service.tokens import Tokens

T = TypeVar("T")

# Converting more objects than this would hold up the other calls, so it moves to a thread.
INLINE_OBJECTS = 512
PREDICTIONS_AHEAD = 16


class Reads:
    def __init__(self, models: Models | Replica, tokens: Tokens, stopping: asyncio.Event) -> None:
        self._models, self._tokens, self._stopping = models, tokens, stopping
        self._max_rows = models.limits.max_batch_rows

    async def Predict(self, request: pb.PredictRequest, context: Any) -> pb.PredictResponse:
        if request.ids:
            self._tokens.require(context.invocation_metadata(), write=True)
        objects = decoding.objects_in(request.samples)
        query, ids = await convert(objects, decoding.query, request, self._max_rows)
        prediction = await self._models.get(request.model).predict(query, ids)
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
        status = await self._models.status(request.model)
        return await convert(len(status.labels), encoding.status, status)


async def convert(objects: int, function: Callable[..., T], *arguments: Any) -> T:
    if objects <= INLINE_OBJECTS:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)
