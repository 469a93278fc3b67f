"""The asyncio client."""

from collections.abc import AsyncIterable, Callable, Iterable
from typing import Any, Self

from sedem_client import calls
from sedem_client.client import Client
from sedem_client.connection import TLS, FilePath
from sedem_client.descriptions import Descriptions
from sedem_client.docstrings import documented_like
from sedem_client.encoding import valid_text
from sedem_client.marks import MarkedWrites, Marks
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
from sedem_client.transport import AsyncTransport


@documented_like(Client)
class AsyncClient:
    """`Client`, with the same arguments, and with every method a coroutine.

    Create it inside the event loop that will use it. Its `learn_stream` also takes an asynchronous
    iterable.

    Example:
        >>> import asyncio
        >>> async def main():
        ...     async with AsyncClient("127.0.0.1:50051", model="basket") as client:
        ...         await client.learn([{"grams": 150}, {"grams": 8}], ["apple", "grape"])
        ...         calls = [client.predict([{"grams": grams}]) for grams in (140, 10)]
        ...         return [prediction.labels for prediction in await asyncio.gather(*calls)]
        >>> asyncio.run(main())
        [['apple'], ['grape']]
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        model: str = "default",
        token: str | None = None,
        *,
        tls: TLS | None = None,
        retry_for: float = 60.0,
        timeout: float | None = None,
    ) -> None:
        self.address = address
        self.model = valid_text(model, "the model's name")
        self._transport = AsyncTransport(address, token, tls, retry_for, timeout)
        self._run = self._transport.run

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.channel.close()

    async def wait_until_ready(self, seconds: float = 60.0) -> None:
        await self._transport.wait_until_ready(seconds)

    # Learning and predicting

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
        return await self._run(calls.learn(self.model, x, labels, ids, source, keys, spans))

    async def describe_labels(
        self, descriptions: Descriptions, *, source: str | None = None
    ) -> Receipt:
        return await self._run(calls.describe_labels(self.model, descriptions, source))

    async def learn_stream(
        self,
        batches: Iterable[tuple[Any, ...]] | AsyncIterable[tuple[Any, ...]],
        *,
        on_receipt: Callable[[Receipt], object] | None = None,
        producer: str | None = None,
        source: str | None = None,
    ) -> Receipt | None:
        return await self._transport.learn_stream(self.model, batches, on_receipt, producer, source)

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
        return await self._run(
            calls.predict(
                self.model,
                x,
                top_k,
                false_alarm_rate,
                ids,
                prior,
                similar,
                reasons,
                target_accuracy,
            )
        )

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
        return await self._run(
            calls.feedback(
                self.model, ids, labels, source, numbers, keys, spans, teacher, disputed, as_of
            )
        )

    async def status(self, *, target_accuracy: float = 0.95) -> Status:
        return await self._run(calls.status(self.model, target_accuracy))

    # Edits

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
        return await self._run(calls.relabel(self.model, ids, labels, wait, source, numbers, as_of))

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
        return await self._run(
            calls.delete(self.model, ids, wait, numbers, waiting, by_key, as_of, spans)
        )

    async def undo(
        self,
        source: str | None = None,
        wait: bool = True,
        *,
        writes: Any = None,
        force: bool = False,
    ) -> Receipt:
        return await self._run(calls.undo(self.model, source, wait, writes, force))

    async def forget(
        self, label: Label, *, erase: bool = False, wait: bool = True, source: str | None = None
    ) -> Receipt:
        return await self._run(calls.forget(self.model, label, erase, wait, source))

    async def rename(self, label: Label, new_label: Label, *, source: str | None = None) -> None:
        await self._run(calls.rename(self.model, label, new_label, source))

    async def rebuild(
        self,
        preset: str | None = None,
        stem: str | None = None,
        wait: bool = True,
        *,
        text_stem: str | None = None,
        force: bool = False,
    ) -> None:
        await self._run(calls.rebuild(self.model, preset, stem, wait, text_stem, force))

    async def set_history(self, size: int | str) -> None:
        await self._run(calls.set_history(self.model, size))

    # Listings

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
        return await self._run(
            calls.samples(self.model, limit, label, ids, source, contains, before, inputs)
        )

    async def sources(self, limit: int = 20) -> list[SourceInfo]:
        return await self._run(calls.sources(self.model, limit))

    async def suspects(self, limit: int = 20, *, inputs: bool = False) -> list[Sample]:
        return await self._run(calls.suspects(self.model, limit, inputs))

    async def review(
        self, limit: int = 20, *, ids: Any = None, inputs: bool = False
    ) -> list[Sample]:
        return await self._run(calls.review(self.model, limit, ids, inputs))

    async def offsets(self) -> dict[str, int]:
        return await self._run(calls.offsets(self.model))

    async def marks(self) -> MarkedWrites:
        return await self._run(calls.marks(self.model))

    async def add_marks(self, marks: Marks, *, source: str | None = None) -> None:
        await self._run(calls.add_marks(self.model, marks, source))

    # Models and checkpoints

    async def create_model(
        self,
        *,
        preset: str | None = None,
        stem: str | None = None,
        text_stem: str | None = None,
        prior: str | None = None,
        multi_label: bool = False,
    ) -> None:
        await self._run(calls.create_model(self.model, preset, stem, text_stem, prior, multi_label))

    async def list_models(self) -> list[ModelInfo]:
        return await self._run(calls.list_models())

    async def daemon_id(self) -> str:
        return await self._run(calls.daemon_id())

    async def delete_model(self) -> None:
        await self._run(calls.delete_model(self.model))

    async def create_checkpoint(self, name: str) -> CheckpointInfo:
        return await self._run(calls.create_checkpoint(self.model, name))

    async def list_checkpoints(self) -> list[CheckpointInfo]:
        return await self._run(calls.list_checkpoints(self.model))

    async def delete_checkpoint(self, name: str) -> None:
        await self._run(calls.delete_checkpoint(self.model, name))

    async def rollback(self, name: str, *, force: bool = False) -> None:
        await self._run(calls.rollback(self.model, name, force))

    async def export_checkpoint(
        self, name: str, path: FilePath, *, with_encoders: bool = False
    ) -> None:
        await self._transport.export_checkpoint(self.model, name, path, with_encoders)

    async def import_checkpoint(self, name: str, path: FilePath) -> CheckpointInfo:
        return await self._transport.import_checkpoint(self.model, name, path)
