"""Every job that a daemon does for a caller, in plain values. A transport only converts."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable

from sedem_client.results import CheckpointInfo, ModelInfo, Prediction, Receipt, Status
from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.learner.inputs import Schema
from sedem_stream.runtime.models import Models, model_name
from sedem_stream.runtime.publisher import Publisher
from sedem_stream.runtime.replica import Replica
from sedem_stream.runtime.requests import Action, Chain, Origin, Query, Write, check_limits
from sedem_stream.store.changes import Learn


class Reads(ABC):
    """What a writer and a replica answer alike. The empty name means the model `default`."""

    def __init__(self, models: Models | Replica) -> None:
        self.limits = models.limits
        self._source = models

    async def predict(self, model: str, query: Query) -> Prediction:
        check_limits(query, self.limits)
        return await self._source.get(model).predict(query)

    async def status(self, model: str) -> Status:
        return await self._source.status(model)

    def schema(self, model: str) -> Schema:
        if (schema := self._source.get(model).snapshot().schema) is None:
            raise NotReady("the model has no label to answer with; teach it one first")
        return schema

    @abstractmethod
    def list_models(self) -> list[ModelInfo]: ...


class ReplicaCore(Reads):
    def __init__(self, replica: Replica) -> None:
        super().__init__(replica)
        self._replica = replica

    def list_models(self) -> list[ModelInfo]:
        return [model.info() for model in self._replica.all()]


class WriterCore(Reads):
    def __init__(self, models: Models, publisher: Publisher | None) -> None:
        super().__init__(models)
        self._models, self._publisher = models, publisher

    async def write(self, model: str, action: Action, origin: Origin | None = None) -> Receipt:
        """Learn, feed back, forget, rename or roll back. Returns once that is on disk."""
        return await (await self.start_write(model, action, origin, Chain()))

    async def start_write(
        self, model: str, action: Action, origin: Origin | None, chain: Chain
    ) -> asyncio.Future[Receipt]:
        """Queue one of a stream's writes. A first batch creates its model."""
        chain.model = chain.model or model_name(model)
        if chain.model != model_name(model):
            raise InvalidInput("the batches of one stream must all name one model")
        check_limits(action, self.limits)
        if isinstance(action, Learn):
            live = await self._models.for_batch(model, action)
        else:
            live = self._models.get(model)
        return await live.submit(Write(action, origin, chain))

    async def create_model(
        self, model: str, preset: str = "", stem: str = "", prior: str = ""
    ) -> None:
        await self._models.create(model, preset, stem, prior)

    def list_models(self) -> list[ModelInfo]:
        versions = self._publisher.versions if self._publisher else {}
        return [model.info(versions.get(model.name)) for model in self._models.all()]

    async def delete_model(self, model: str) -> None:
        await self._models.delete(model)

    async def create_checkpoint(self, model: str, name: str) -> CheckpointInfo:
        return await self._models.get(model).create_checkpoint(name)

    async def list_checkpoints(self, model: str) -> list[CheckpointInfo]:
        return await self._models.get(model).list_checkpoints()

    async def delete_checkpoint(self, model: str, name: str) -> None:
        await self._models.get(model).delete_checkpoint(name)

    def export_checkpoint(self, model: str, name: str) -> AsyncGenerator[bytes]:
        return self._models.get(model).read_checkpoint(name)

    async def import_checkpoint(
        self, model: str, name: str, chunks: AsyncIterable[bytes]
    ) -> CheckpointInfo:
        return await self._models.import_checkpoint(model, name, chunks)
