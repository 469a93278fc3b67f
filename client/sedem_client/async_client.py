"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Self, TypeVar

import grpc

from sedem_client import decoding
from sedem_client.async_stream import AsyncLearnStream
from sedem_client.calls import Calls, rows_from, writing_whole
from sedem_client.connection import (
    TLS,
    FilePath,
    RetryPolicy,
    channel_options,
    credentials,
    require_serving,
)
from sedem_client.descriptions import Descriptions
from sedem_client.marks import MarkedWrite, MarkedWrites, Marks
from sedem_client.results import (
    CheckpointInfo,
    Label,
    ModelInfo,
    Prediction,
    Receipt,
    Sample,
    SourceInfo,
    Span,
    Status,
)
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.window import Window

T = TypeVar("T")


class AsyncClient(Calls):
    """`Client`, with every method a coroutine. Create it inside the loop that will use it."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def wait_until_ready(self, seconds: float = 60.0) -> None:
        async def check() -> None:
            require_serving(await self._health(b"", timeout=self._timeout))

        await self._retry(check, RetryPolicy(self.address, seconds))

    async def learn(
        self,
        x: Any,
        labels: Any,
        *,
        ids: Any = None,
        source: str | None = None,
        keys: Any = None,
        spans: Iterable[Span] = (),
    ) -> Receipt:
        request = self._learn_request(x, labels, ids, spans, source=source, keys=keys)
        return decoding.receipt(await self._write(self._stub.Learn, request))

    async def describe_labels(
        self, descriptions: Descriptions, *, source: str | None = None
    ) -> Receipt:
        request = self._describe_request(descriptions, source)
        return decoding.receipt(await self._write(self._stub.DescribeLabels, request))

    async def learn_stream(
        self,
        batches: Iterable[tuple[Any, ...]] | AsyncIterable[tuple[Any, ...]],
        *,
        on_receipt: Callable[[Receipt], object] | None = None,
        producer: str | None = None,
        source: str | None = None,
    ) -> Receipt | None:
        window = Window(on_receipt)
        stream = AsyncLearnStream(
            lambda: self._stub.LearnStream(metadata=self._metadata),
            lambda: self._stream_retry_policy(window.acknowledged),
            window,
        )
        with self._producers.borrow(producer) as sender:
            await stream.run(
                self._stream_request(batch, sender, window.added, source)
                async for batch in _each(batches)
            )
        return window.last_receipt

    async def predict(
        self,
        x: Any,
        *,
        top_k: int = 1,
        false_alarm_rate: float = 0.05,
        ids: Any = None,
        prior: str | None = None,
        similar: int = 0,
        reasons: int = 0,
        target_accuracy: float | None = None,
    ) -> Prediction:
        replies = []
        for first, request in self._predict_requests(
            x,
            ids,
            top_k,
            similar,
            reasons,
            false_alarm_rate=false_alarm_rate,
            prior=prior,
            target_accuracy=target_accuracy,
        ):
            with rows_from(first):
                replies.append(await self._call(self._stub.Predict, request))
        return decoding.prediction(replies, similar, reasons)

    async def feedback(
        self,
        ids: Any,
        labels: Any,
        *,
        source: str | None = None,
        numbers: Any = None,
        keys: Any = None,
        spans: Iterable[Span] = (),
        teacher: bool | None = None,
        disputed: Any = (),
        as_of: int | None = None,
    ) -> Receipt:
        request = self._feedback_request(
            ids, labels, spans, source, numbers, keys, teacher, disputed, as_of
        )
        return decoding.receipt(await self._write(self._stub.Feedback, request))

    async def relabel(
        self,
        ids: Any,
        labels: Any,
        *,
        wait: bool = False,
        source: str | None = None,
        numbers: Any = None,
        as_of: int | None = None,
    ) -> Receipt:
        request = self._relabel_request(ids, labels, wait, source, numbers, as_of)
        return decoding.receipt(await self._write(self._stub.Relabel, request))

    async def delete(
        self,
        ids: Any,
        wait: bool = True,
        *,
        numbers: Any = None,
        waiting: bool = False,
        by_key: bool = False,
        as_of: int | None = None,
        spans: Iterable[Span] = (),
    ) -> Receipt:
        request = self._delete_request(ids, wait, spans, numbers, waiting, by_key, as_of)
        return decoding.receipt(await self._write(self._stub.Delete, request))

    async def undo(
        self,
        source: str | None = None,
        wait: bool = True,
        *,
        writes: Any = None,
        force: bool = False,
    ) -> Receipt:
        request = self._undo_request(source, wait, force, writes)
        return decoding.receipt(await self._write(self._stub.Undo, request))

    async def rebuild(
        self,
        preset: str | None = None,
        stem: str | None = None,
        wait: bool = True,
        *,
        text_stem: str | None = None,
        force: bool = False,
    ) -> None:
        request = pb.RebuildRequest(
            model=self.model, preset=preset, stem=stem, text_stem=text_stem, wait=wait, force=force
        )
        await self._write(self._stub.Rebuild, request)

    async def set_history(self, size: int | str) -> None:
        await self._write(self._stub.SetHistory, self._history_request(size))

    async def samples(
        self,
        limit: int = 20,
        *,
        label: Label | None = None,
        ids: Any = None,
        source: str | None = None,
        contains: str = "",
        before: int | None = None,
        inputs: bool = False,
    ) -> list[Sample]:
        request = self._samples_request(label, ids, before, limit, inputs, source, contains)
        return await self._list(self._stub.ListSamples, request)

    async def sources(self, limit: int = 20) -> list[SourceInfo]:
        request = self._sources_request(limit)
        return decoding.sources(await self._call(self._stub.ListSources, request))

    async def suspects(self, limit: int = 20, *, inputs: bool = False) -> list[Sample]:
        request = pb.ListSuspectsRequest(**self._listing(limit, inputs))
        return await self._list(self._stub.ListSuspects, request)

    async def review(
        self, limit: int = 20, *, ids: Any = None, inputs: bool = False
    ) -> list[Sample]:
        request = self._review_request(limit, inputs, ids)
        return await self._list(self._stub.ListForReview, request)

    async def offsets(self) -> dict[str, int]:
        request = pb.ListOffsetsRequest(model=self.model)
        return dict((await self._call(self._stub.ListOffsets, request)).offsets)

    async def marks(self) -> MarkedWrites:
        writes: list[MarkedWrite] = []
        while True:
            request = pb.ListMarksRequest(model=self.model, start=len(writes))
            reply = await self._call(self._stub.ListMarks, request)
            if not reply.writes:
                return MarkedWrites(writes, dict(reply.file_producers))
            writes += map(decoding.marked_write, reply.writes)

    async def add_marks(self, marks: Marks, *, source: str | None = None) -> None:
        await self._write(self._stub.Feedback, self._marks_request(marks, source))

    async def forget(
        self, label: Label, *, erase: bool = False, wait: bool = True, source: str | None = None
    ) -> Receipt:
        request = self._forget_request(label, erase, wait, source)
        return decoding.receipt(await self._write(self._stub.Forget, request))

    async def rename(self, label: Label, new_label: Label, *, source: str | None = None) -> None:
        await self._write(self._stub.Rename, self._rename_request(label, new_label, source))

    async def status(self, *, target_accuracy: float = 0.95) -> Status:
        request = pb.StatusRequest(model=self.model, target_accuracy=target_accuracy)
        return decoding.status(await self._call(self._stub.Status, request))

    async def create_model(
        self,
        *,
        preset: str | None = None,
        stem: str | None = None,
        text_stem: str | None = None,
        prior: str | None = None,
        multi_label: bool = False,
    ) -> None:
        request = pb.CreateModelRequest(
            model=self.model,
            preset=preset,
            stem=stem,
            text_stem=text_stem,
            prior=prior,
            multi_label=multi_label,
        )
        await self._call(self._stub.CreateModel, request)

    async def list_models(self) -> list[ModelInfo]:
        return decoding.models(await self._call(self._stub.ListModels, pb.ListModelsRequest()))

    async def daemon_id(self) -> str:
        reply = await self._call(self._stub.ListModels, pb.ListModelsRequest())
        return str(reply.daemon_id)

    async def delete_model(self) -> None:
        await self._call(self._stub.DeleteModel, pb.DeleteModelRequest(model=self.model))

    async def create_checkpoint(self, name: str) -> CheckpointInfo:
        request = pb.CreateCheckpointRequest(model=self.model, name=name)
        reply = await self._call(self._stub.CreateCheckpoint, request)
        return decoding.checkpoint(reply.checkpoint)

    async def list_checkpoints(self) -> list[CheckpointInfo]:
        request = pb.ListCheckpointsRequest(model=self.model)
        reply = await self._call(self._stub.ListCheckpoints, request)
        return [decoding.checkpoint(each) for each in reply.checkpoints]

    async def delete_checkpoint(self, name: str) -> None:
        request = pb.DeleteCheckpointRequest(model=self.model, name=name)
        await self._call(self._stub.DeleteCheckpoint, request)

    async def rollback(self, name: str, *, force: bool = False) -> None:
        request = pb.RollbackRequest(model=self.model, name=name, force=force)
        await self._write(self._stub.Rollback, request)

    async def export_checkpoint(
        self, name: str, path: FilePath, *, with_encoders: bool = False
    ) -> None:
        request = pb.ExportCheckpointRequest(
            model=self.model, name=name, with_encoders=with_encoders
        )

        async def download() -> None:
            with writing_whole(path) as file:
                async for reply in self._stub.ExportCheckpoint(request, metadata=self._metadata):
                    await asyncio.to_thread(file.write, reply.chunk)

        await self._retry(download)

    async def import_checkpoint(self, name: str, path: FilePath) -> CheckpointInfo:
        upload = self._stub.ImportCheckpoint
        reply = await self._retry(
            lambda: upload(self._import_requests(name, path), metadata=self._metadata)
        )
        return decoding.checkpoint(reply.checkpoint)

    def _open_channel(self, tls: TLS | None) -> grpc.aio.Channel:
        options = channel_options(self.address)
        if tls is None:
            return grpc.aio.insecure_channel(self.address, options)
        return grpc.aio.secure_channel(self.address, credentials(tls), options)

    async def _list(self, method: Any, request: Any) -> list[Sample]:
        return [decoding.sample(each) for each in (await self._call(method, request)).samples]

    async def _write(self, method: Any, request: Any) -> Any:
        with self._producers.borrow() as producer:
            request.origin.MergeFrom(producer.next_origin())
            return await self._call(method, request)

    async def _call(self, method: Any, request: Any) -> Any:
        return await self._retry(
            lambda: method(request, metadata=self._metadata, timeout=self._timeout)
        )

    async def _retry(
        self, attempt: Callable[[], Awaitable[T]], policy: RetryPolicy | None = None
    ) -> T:
        policy = policy or self._retry_policy()
        while True:
            try:
                reply = await attempt()
            except grpc.RpcError as failure:
                await asyncio.sleep(policy.pause_after(failure))
            else:
                self._has_answered = True
                return reply


async def _each(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
