"""A model of this daemon, as the blocking `Destination` that the readers are written for."""

import asyncio
import uuid
from collections.abc import Callable, Coroutine, Iterable
from itertools import count
from typing import Any, TypeVar

from sedem_client import Prediction, Receipt, Sample, SedemError, Status, StreamBatch
from sedem_client.encoding import encode_ids, encode_labels, encode_samples
from sedem_client.marks import MarkedWrite, MarkedWrites, Marks
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.errors import Refusal
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime import requests
from sedem_stream.runtime.core import WriteStream
from sedem_stream.runtime.hosting.model import LiveModel
from sedem_stream.service import decoding
from sedem_stream.service.codes import status_of
from sedem_stream.service.http.call import Call

T = TypeVar("T")


class CoreModel:
    """The core's jobs for one model, as blocking calls with the signatures of a `Client`.

    Create it on the event loop, and call it from another thread.
    Samples pass through the protocol's messages, so that they are checked as a client's are.
    """

    def __init__(self, call: Call) -> None:
        self.writes: list[int] = []
        """The numbers of the writes that it has made, by which they can be undone."""
        self._call = call
        self._name = call.model
        self._limits = call.core.limits
        self._loop = asyncio.get_running_loop()
        self._producer = f"upload:{uuid.uuid4().hex}"
        self._sequence = count(1)
        self._written_model: LiveModel | None = None

    def learn_stream(
        self,
        batches: Iterable[StreamBatch],
        *,
        on_receipt: Callable[[Receipt], object],
        source: str,
    ) -> None:
        stream = self._open_stream()
        for batch in batches:
            stop_if_abandoned()
            request = pb.LearnRequest(labels=encode_labels(batch.labels))
            request.ids.extend(encode_ids(batch.ids or []))
            encode_samples(batch.x, request.samples)
            action = decoding.learn(request, self._limits)
            receipt = self._run(self._write(stream, action, batch.marks, source))
            if receipt.write:
                self.writes.append(receipt.write)
            on_receipt(receipt)

    def take_back(self) -> None:
        """Undo all of `writes`, and wait until the model is as it was before them."""
        undo = requests.Undo("", writes=self.writes)
        self._run(self._write(self._open_stream(), undo, None, ""))
        assert self._written_model
        self._run(self._written_model.until_exact())
        self.writes = []

    def predict(self, x: Any, ids: list[str]) -> Prediction:
        stop_if_abandoned()
        samples = decoding.samples(encode_samples(x), self._limits)
        query = requests.Query(samples, ids=encode_ids(ids))
        return self._run(self._call.core.predict(self._name, query, lambda answers: answers))

    def samples(self, limit: int, *, ids: Any, inputs: bool = False) -> list[Sample]:
        if not ids:
            return []
        listing = requests.Listing(limit, inputs)
        by_id = requests.Filter(ids=encode_ids(ids))
        return self._run(self._call.writer.samples(self._name, listing, by_id))

    def marks(self) -> MarkedWrites:
        writes: list[MarkedWrite] = []
        while True:
            page = self._run(self._call.writer.marks(self._name, len(writes)))
            if not page.writes:
                return MarkedWrites(writes, page.file_producers)
            writes += page.writes

    def add_marks(self, marks: Marks, *, source: str) -> None:
        empty_write = requests.Feedback([], [])
        self._run(self._write(self._open_stream(), empty_write, marks, source))

    def status(self) -> Status:
        return self._run(self._call.core.status(self._name))

    def create_model(self) -> None:
        self._run(self._call.writer.create_model(self._name))

    def _open_stream(self) -> WriteStream:
        """Open a stream to the model of the first write, even if another now has its name."""
        stream = self._call.writer.open_stream()
        stream.model = self._written_model
        return stream

    async def _write(
        self, stream: WriteStream, action: requests.Action, marks: Marks | None, source: str
    ) -> Receipt:
        origin = requests.Origin(self._producer, next(self._sequence), marks=marks)
        receipt = await stream.start(self._name, action, origin, source)
        self._written_model = stream.model
        return await receipt

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the event loop. Raise a refusal as a client would raise it."""
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()
        except Refusal as refusal:
            if status := status_of(refusal):
                raise SedemError(*status) from refusal
            raise
