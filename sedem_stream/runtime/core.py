"""Every job that a daemon does for a caller, in plain values. A transport only converts."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from dataclasses import replace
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
from sedem_stream.runtime.concurrency.budget import Budget
from sedem_stream.runtime.concurrency.threads import KeyedLocks
from sedem_stream.runtime.hosting.model import LiveModel
from sedem_stream.runtime.hosting.models import Models, model_name
from sedem_stream.runtime.hosting.upkeep import survey
from sedem_stream.runtime.limits import MIB
from sedem_stream.runtime.replication.publisher import Publisher
from sedem_stream.runtime.replication.replica import Replica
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
    erases,
)
from sedem_stream.store.changes import Forget, Learn

T = TypeVar("T")

# Converting more Python objects than this would hold up the other calls, so it moves to a thread.
INLINE_OBJECTS = 512
# More than this take a tenth of a second, so a model's lighter calls do not queue behind them.
MANY_OBJECTS = 1 << 16
# The memory that large replies may take: those of all models, and those of any one.
REPLY_BYTES = 640 * MIB
REPLY_BYTES_PER_MODEL = 64 * MIB


class ReadCore(ABC):
    """The calls that a writer and a replica both answer. The empty name means `default`."""

    daemon_id = ""

    def __init__(self, models: Models | Replica) -> None:
        self.limits = models.limits
        self._models = models
        self._replies = Budget(total=REPLY_BYTES, share=REPLY_BYTES_PER_MODEL)
        self._converting = KeyedLocks()

    async def convert(self, model: str, purpose: str, objects: int, work: Callable[[], T]) -> T:
        """Run a transport's decoding or encoding, which makes about so many Python `objects`.

        Small work runs at once. Other work goes to a thread, where it waits only for work of the
        same model, the same `purpose` and a like size.
        """
        if objects <= INLINE_OBJECTS:
            return work()
        queue = model_name(model), purpose, objects > MANY_OBJECTS
        return await self._converting.run(queue, work)

    async def predict(self, model: str, query: Query, encode: Callable[[Prediction], T]) -> T:
        """Answer a query, and return what `encode` makes of the answers.

        A reply takes the most memory while it is encoded, so that is done within its budget.
        """
        query.check(self.limits)
        found = self._models.get(model)
        if query.candidates <= INLINE_OBJECTS:
            return encode(await found.predict(query))
        with await self._replies.take(found.name, query.reply_size):
            prediction = await found.predict(query)
            objects = prediction.top_probabilities.size
            return await self.convert(model, "reply", objects, partial(encode, prediction))

    async def status(self, model: str, target_accuracy: float = 0.95) -> Status:
        return await self._models.status(model, target_accuracy)

    async def schema(self, model: str) -> Schema:
        """Return the layout of the model's input, which its first batch has set."""
        found = self._models.get(model)
        async with found.in_memory():
            schema = found.snapshot().schema
        if schema is None:
            raise NotReady("the model has no label to answer with; teach it one first")
        return schema

    @abstractmethod
    async def list_models(self, is_shown: Callable[[str], bool]) -> list[ModelInfo]:
        """Describe the models whose names `is_shown` accepts, in the order of their names."""


class ReplicaCore(ReadCore):
    """The core of a read-only replica."""

    _models: Replica

    async def list_models(self, is_shown: Callable[[str], bool]) -> list[ModelInfo]:
        shown = [model for model in self._models.all() if is_shown(model.name)]
        for model in shown:
            if not model.summary:  # Formats 1 and 2 published none.
                await model.warm()
        return [model.info() for model in shown]


class WriterCore(ReadCore):
    """The core of a daemon that owns a data folder, and so also takes writes."""

    _models: Models

    def __init__(self, models: Models, publisher: Publisher | None) -> None:
        super().__init__(models)
        self._publisher = publisher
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
        """Return once the action is on disk or, with `wait`, once every edit so far is exact.

        Two actions ignore `wait`. A rollback waits only if it must erase samples again, and a
        label that is forgotten without erasing never waits.
        """
        stream = self.open_stream()
        receipt = await (await stream.start(model, action, origin, source, as_of))
        if isinstance(action, Rollback):
            # Its receipt names the checkpoint if that holds erased samples, and needs a rebuild.
            wait = bool(receipt.checkpoints)
        elif isinstance(action, Forget) and not action.erase:
            wait = False
        if wait and stream.model:
            await stream.model.until_exact()
            if self._publisher and erases(action):
                await asyncio.wrap_future(self._publisher.scrub())
        return receipt

    async def samples(self, model: str, listing: Listing, only: Filter) -> list[Sample]:
        found = self._models.get(model)
        return await found.listed("samples", lambda lists: lists.samples(listing, only))

    async def count_samples(self, model: str, only: Filter) -> int:
        found = self._models.get(model)
        return await found.listed("count", lambda lists: lists.count(only))

    async def sources(self, model: str, listing: Listing) -> list[SourceInfo]:
        found = self._models.get(model)
        return await found.listed("sources", lambda lists: lists.sources(listing))

    async def suspects(self, model: str, listing: Listing) -> list[Sample]:
        found = self._models.get(model)
        return await found.listed("suspects", lambda lists: lists.suspects(listing))

    async def review(self, model: str, listing: Listing, ids: list[str]) -> list[Sample]:
        found = self._models.get(model)
        return await found.listed("review", lambda lists: lists.review(listing, ids))

    async def offsets(self, model: str) -> dict[str, int]:
        found = self._models.get(model)
        return await found.read("offsets", found.folder.offsets.all)

    async def marks(self, model: str, start: int) -> MarkedWrites:
        """Return a page of marked writes. The empty page at the end has the files' producers."""
        found = self._models.get(model)

        def page() -> MarkedWrites:
            writes = found.folder.marks.page(start)
            return MarkedWrites(writes, {} if writes else found.folder.producers.of_files())

        return await found.read("marks", page)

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
    """Writes that are applied in order, all to the very model that the first went to.

    If that model is deleted meanwhile, the later writes are refused, and do not create it anew.
    """

    def __init__(self, models: Models) -> None:
        self._models = models
        self._chain = Chain()
        self.model: LiveModel | None = None

    async def start(
        self,
        model: str,
        action: Action,
        origin: Origin | None,
        source: str = "",
        as_of: int | None = None,
    ) -> asyncio.Future[Receipt]:
        """Queue a write, and return its future receipt. A first batch creates its model."""
        name = model_name(model)
        if self.model and self.model.name != name:
            raise InvalidInput("the batches of one stream must all name one model")
        write = Write(action, origin, self._chain, source, as_of)
        write.check(self._models.limits)
        if self.model is None:
            if isinstance(action, Learn):
                self.model = await self._models.for_batch(name, action)
            else:
                self.model = self._models.get(name)
        if isinstance(action, Rebuild):
            write = replace(write, action=await self._models.resolve(self.model, action))
        return await self.model.submit(write)
