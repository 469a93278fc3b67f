"""A read-only set of models, which follows what a writer publishes."""

import asyncio

import structlog
import torch

from sedem_client.results import Status
from sedem_stream.errors import NotFound
from sedem_stream.runtime.concurrency.periodic_task import PeriodicTask
from sedem_stream.runtime.errors import Unavailable, Unloadable
from sedem_stream.runtime.hosting.models import model_name
from sedem_stream.runtime.hosting.residency import Residency, worth_warming
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.replication.followed import FollowedModel
from sedem_stream.store.published.index import PublishedEntry, PublishedIndex
from sedem_stream.store.published.location import INDEX_FILE, Location

log = structlog.get_logger()

# The index is read this many times in each of the writer's intervals, within these bounds.
POLLS_PER_INTERVAL = 4
MIN_POLL_SECONDS = 0.05
MAX_POLL_SECONDS = 1.0
# A replica that can load none of this many models is not ready.
MAX_TRIAL_LOADS = 16
# Its log gives the causes of this many models' failures.
MAX_LOGGED_CAUSES = 8


class Replica:
    """A replica's models, by name. Wherever a model is named, the empty name means `default`."""

    def __init__(self, location: Location, device: torch.device, limits: Limits) -> None:
        self.device = device
        self.limits = limits
        self.residency = Residency(limits)
        self.ready = asyncio.Event()
        """This is set for good once the replica serves a model, or its writer has none."""
        self.task = PeriodicTask("following", self.catch_up, lambda: self._poll_seconds)
        self._location = location
        self._loop = asyncio.get_running_loop()
        self._models: dict[str, FollowedModel] | None = None
        """This is None until the index has been read. It is replaced whole, and never changed."""
        self._poll_seconds = MAX_POLL_SECONDS / POLLS_PER_INTERVAL
        self._reviewing: asyncio.Task[None] | None = None
        self._warming: asyncio.Task[None] | None = None

    def start(self) -> None:
        self.task.start()
        self._reviewing = asyncio.create_task(self.residency.review())

    async def close(self) -> None:
        await asyncio.to_thread(self.task.stop, last_turn=False)
        for task in (self._reviewing, self._warming):
            if task:
                task.cancel()
        for model in self.all():
            await model.close(Unavailable("the replica is stopping"))

    def all(self) -> list[FollowedModel]:
        """List the models by name. Any thread may ask."""
        return [model for _, model in sorted((self._models or {}).items())]

    def get(self, name: str) -> FollowedModel:
        name = model_name(name)
        models = self._models
        if models is None:
            cause = self.task.failure or "it is loading"
            raise Unavailable(f"the replica has no snapshot yet: {cause}")
        if name not in models:
            raise NotFound(f"the replica's writer has published no model named {name!r}")
        return models[name]

    async def status(self, name: str, target_accuracy: float) -> Status:
        return await self.get(name).status(target_accuracy)

    def catch_up(self) -> None:
        """Read the index and follow it. Whatever this raises, the served models stay served."""
        index = PublishedIndex.read(self._location)
        if index is None:
            raise NotFound(f"nothing is published at the URL, which has no {INDEX_FILE}")
        poll_seconds = index.interval / POLLS_PER_INTERVAL
        self._poll_seconds = min(MAX_POLL_SECONDS, max(MIN_POLL_SECONDS, poll_seconds))

        before = self._models or {}
        models = {}
        for name, entry in index.models.items():
            models[name] = before.get(name) or self._new_model(name, entry)
            models[name].follow(entry)
        self._models = models
        for name in before.keys() - models.keys():
            log.info("model deleted", model=name)
            closing = before[name].close(NotFound(f"model {name!r} was deleted"))
            asyncio.run_coroutine_threadsafe(closing, self._loop)

        if not self.ready.is_set():
            self._loop.call_soon_threadsafe(self._begin_warming)
        causes = [f"model {m.name!r}: {m.failure}" for m in models.values() if m.failure]
        if causes:
            raise Unloadable("; ".join(causes[:MAX_LOGGED_CAUSES]))

    def _new_model(self, name: str, entry: PublishedEntry) -> FollowedModel:
        return FollowedModel(name, entry, self._location, self.device, self.residency)

    def _begin_warming(self) -> None:
        if self._warming is None or self._warming.done():
            self._warming = asyncio.create_task(self._warm())

    async def _warm(self) -> None:
        """Load the encoders, and prove on one model that this replica can serve."""
        models = self.all()
        for model in worth_warming(models):
            await model.warm()
        for model in models[:MAX_TRIAL_LOADS]:
            if not any(each.served for each in models):
                await model.warm()
        if not models or any(model.served for model in models):
            self.ready.set()
