"""Every job that a daemon does for a caller, in plain values. A transport only converts."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from functools import partial
from typing import TypeVar

from sedem_client.marks import MarkedWrites
from sedem_client.results import (
    CheckpointInfo,
    ModelInfo,
    Prediction,
    Receipt,
    Sample,
    SourceInfo,
    Status,
)
from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.features.inputs import Schema
from sedem_stream.runtime.budget import Budget
from sedem_stream.runtime.limits import MIB
from sedem_stream.runtime.model import LiveModel
from sedem_stream.runtime.models import Models, model_name
from sedem_stream.runtime.publisher import Publisher
from sedem_stream.runtime.replica import Replica
from sedem_stream.runtime.requests import (
    Action,
    Chain,
    Filter,
    Listing,
    Origin,
    Query,
    Rebuild,
    Rollback,
    Write,
    check_limits,
    check_origin,
    check_source,
    erases,
)
from sedem_stream.runtime.threads import Turns
from sedem_stream.runtime.upkeep import survey
from sedem_stream.store.changes import Forget, Learn

T = TypeVar("T")

# Converting more objects than this would hold up the other calls, so it moves to a thread.
INLINE_OBJECTS = 512
# And more than this takes a tenth of a second, which a model's lighter calls do not wait for.
MANY_OBJECTS = 1 << 16


class Reads(ABC):
    """What a writer and a replica answer alike. The empty name means the model `default`."""

    daemon_id = ""

    def __init__(self, models: Models | Replica) -> None:
        self.limits = models.limits
        self._source = models
        self._replies = Budget(total=640 * MIB, share=64 * MIB)
        self._converting = Turns()

    async def convert(self, model: str, purpose: str, objects: int, work: Callable[[], T]) -> T:
        """Do a transport's converting. It waits only for its model's, of like kind and size."""
        if objects <= INLINE_OBJECTS:
            return work()
        return await self._converting.run(
            (model_name(model), purpose, objects > MANY_OBJECTS), work
        )

    async def predict(self, model: str, query: Query, encode: Callable[[Prediction], T]) -> T:
        """A reply takes the most memory while it is encoded, so that is done within its budget."""
        check_limits(query, self.limits)
        source = self._source.get(model)
        if query.candidates <= INLINE_OBJECTS:
            return encode(await source.predict(query))
        with await self._replies.take(source.name, query.reply_size):
            prediction = await source.predict(query)
            objects = prediction.top_probabilities.size
            return await self.convert(model, "reply", objects, partial(encode, prediction))

    async def status(self, model: str, target_accuracy: float = 0.95) -> Status:
        return await self._source.status(model, target_accuracy)

    async def schema(self, model: str) -> Schema:
        source = self._source.get(model)
        async with source.in_memory():
            schema = source.snapshot().schema
        if schema is None:
            raise NotReady("the model has no label to answer with; teach it one first")
        return schema

    @abstractmethod
    async def list_models(self, is_shown: Callable[[str], bool]) -> list[ModelInfo]:
        """Describe the models whose names pass, by name."""


class ReplicaCore(Reads):
    def __init__(self, replica: Replica) -> None:
        super().__init__(replica)
        self._replica = replica

    async def list_models(self, is_shown: Callable[[str], bool]) -> list[ModelInfo]:
        shown = [model for model in self._replica.all() if is_shown(model.name)]
        for model in shown:
            if not model.summary:  # Formats 1 and 2 published none.
                await model.warm()
        return [model.info() for model in shown]


class WriterCore(Reads):
    def __init__(self, models: Models, publisher: Publisher | None) -> None:
        super().__init__(models)
        self._models, self._publisher = models, publisher
        self.daemon_id = models.daemon_id
        if publisher:
            models.on_erased = publisher.scrub

    async def write(
        self,
        model: str,
        action: Action,
        origin: Origin | None = None,
        *,
        wait: bool = False,
        source: str = "",
        as_of: int | None = None,
    ) -> Receipt:
        """Returns once the action is on disk or, with `wait`, once every edit so far is exact."""
        stream = self.open_stream()
        receipt = await (await stream.start(model, action, origin, source, as_of))
        if isinstance(action, Rollback):
            # It names its checkpoint if that holds erased samples, and then needs a rebuild.
            wait = bool(receipt.checkpoints)
        if wait and stream.model and not (isinstance(action, Forget) and not action.erase):
            await stream.model.until_exact()
            if self._publisher and erases(action):
                await asyncio.wrap_future(self._publisher.scrub())
        return receipt

    async def samples(self, model: str, listing: Listing, only: Filter) -> list[Sample]:
        return await self._models.get(model).listed("samples", lambda of: of.samples(listing, only))

    async def count_samples(self, model: str, only: Filter) -> int:
        return await self._models.get(model).listed("count", lambda of: of.count(only))

    async def sources(self, model: str, listing: Listing) -> list[SourceInfo]:
        return await self._models.get(model).listed("sources", lambda of: of.sources(listing))

    async def suspects(self, model: str, listing: Listing) -> list[Sample]:
        return await self._models.get(model).listed("suspects", lambda of: of.suspects(listing))

    async def review(self, model: str, listing: Listing, ids: list[str]) -> list[Sample]:
        return await self._models.get(model).listed("review", lambda of: of.review(listing, ids))

    async def offsets(self, model: str) -> dict[str, int]:
        source = self._models.get(model)
        return await source.read("offsets", source.folder.offsets.all)

    async def marks(self, model: str, start: int) -> MarkedWrites:
        source = self._models.get(model)

        def page() -> MarkedWrites:
            writes = source.folder.marks.page(start)
            return MarkedWrites(writes, {} if writes else source.folder.producers.of_files())

        return await source.read("marks", page)

    def open_stream(self) -> "WriteStream":
        return WriteStream(self._models)

    async def create_model(
        self,
        model: str,
        preset: str = "",
        stem: str = "",
        prior: str = "",
        text_stem: str = "",
        multi_label: bool = False,
    ) -> None:
        await self._models.create(model, preset, stem, prior, text_stem, multi_label)

    async def list_models(self, is_shown: Callable[[str], bool]) -> list[ModelInfo]:
        shown = [model for model in self._models.all() if is_shown(model.name)]
        await survey(shown)
        versions = self._publisher.versions if self._publisher else {}
        return [model.info(versions.get(model.name)) for model in shown]

    async def delete_model(self, model: str) -> None:
        await self._models.delete(model)

    async def create_checkpoint(self, model: str, name: str) -> CheckpointInfo:
        return await self._models.get(model).create_checkpoint(name)

    async def list_checkpoints(self, model: str) -> list[CheckpointInfo]:
        return await self._models.get(model).list_checkpoints()

    async def delete_checkpoint(self, model: str, name: str) -> None:
        await self._models.get(model).delete_checkpoint(name)

    def export_checkpoint(
        self, model: str, name: str, with_encoders: bool
    ) -> AsyncGenerator[bytes]:
        return self._models.get(model).read_checkpoint(name, with_encoders)

    async def import_checkpoint(
        self, model: str, name: str, chunks: AsyncIterable[bytes]
    ) -> CheckpointInfo:
        return await self._models.import_checkpoint(model, name, chunks)


class WriteStream:
    """Writes in order, to the very model that the first went to: a deleted one is not made anew."""

    def __init__(self, models: Models) -> None:
        self._models, self._chain = models, Chain()
        self.model: LiveModel | None = None

    async def start(
        self,
        model: str,
        action: Action,
        origin: Origin | None,
        source: str = "",
        as_of: int | None = None,
    ) -> asyncio.Future[Receipt]:
        """Queue a write. A first batch creates its model."""
        name = model_name(model)
        if self.model and self.model.name != name:
            raise InvalidInput("the batches of one stream must all name one model")
        may_be_empty = bool(origin and (origin.spans or origin.marks))
        check_limits(action, self._models.limits, may_be_empty=may_be_empty)
        check_origin(origin, action)
        check_source(source)
        if self.model is None and isinstance(action, Learn):
            self.model = await self._models.for_batch(name, action)
        self.model = self.model or self._models.get(name)
        if isinstance(action, Rebuild):
            action = await self._models.resolve(self.model, action)
        return await self.model.submit(Write(action, origin, self._chain, source, as_of))
