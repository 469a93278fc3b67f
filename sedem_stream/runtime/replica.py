"""A read-only set of models, which follows what a writer publishes."""

import asyncio
import time

import structlog
import torch

from sedem_client.results import ModelInfo, Prediction, Status
from sedem_stream.errors import NotFound, Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.errors import ReadOnly, StepFailed, Unavailable, Unloadable, not_loaded
from sedem_stream.runtime.faults import diagnose
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.models import model_name
from sedem_stream.runtime.periodic_task import PeriodicTask
from sedem_stream.runtime.predictor import Predictor
from sedem_stream.runtime.requests import Query
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.published.index import Entry, Index
from sedem_stream.store.published.location import INDEX, Location
from sedem_stream.store.published.pieces import Assembler

log = structlog.get_logger()

# The index is read this many times in each of the writer's intervals, within these bounds.
POLLS_PER_INTERVAL, POLL_SECONDS = 4, (0.05, 1.0)
# A snapshot that was refused is fetched again, since it may have been mended, but not at each poll.
RETRY_SECONDS = 5.0


class FollowedModel:
    """Each group of predictions reads the snapshot once, so a swap disturbs none."""

    def __init__(self, name: str, assembler: Assembler) -> None:
        self.name = name
        self.served: tuple[Entry, Snapshot] | None = None
        self.failure: Refusal | None = None
        """Why the latest published snapshot is not the one served."""
        self.predictor = Predictor(self.snapshot)
        self._assembler = assembler
        self._refused, self._retry_at = "", 0.0

    def snapshot(self) -> Snapshot:
        if self.served:
            return self.served[1]
        cause = self.failure
        if cause is None or isinstance(cause, StorageFailure):
            cause = Unavailable(str(cause or "it is being closed"))
        raise not_loaded("the replica could not load the model", cause)

    def info(self) -> ModelInfo:
        error = str(self.failure) if self.failure else None
        if not (served := self.served):
            return ModelInfo(self.name, "", 0, error)
        entry, snapshot = served
        stem = snapshot.settings.stem
        return ModelInfo(
            self.name, stem, snapshot.samples_seen, error, entry.version, snapshot.samples_held
        )

    async def predict(self, query: Query) -> Prediction:
        if query.ids:
            raise ReadOnly(
                "this is a read-only replica, which keeps no inputs for feedback; predict without "
                "ids, or send the call to the model's writer"
            )
        return await self.predictor.predict(query)

    async def status(self, target_accuracy: float) -> Status:
        return self.snapshot().status_for(target_accuracy)

    async def close(self, refusal: Refusal) -> None:
        """Answer what is queued, and then free the tensors without waiting for the collector."""
        await self.predictor.close(refusal)
        self.served = None
        self._assembler.clear()

    def follow(self, entry: Entry) -> None:
        """Serve `entry`, or else go on with the last good one."""
        if self.served and self.served[0].manifest == entry.manifest:
            self.served, self.failure = (entry, self.served[1]), None
            return
        began = time.monotonic()
        if entry.manifest == self._refused and began < self._retry_at:
            return
        try:
            snapshot = self._assembler.load(entry.manifest)
        except Exception as error:
            if (cause := diagnose(error)) is None:
                log.error("snapshot failed to load", model=self.name, exc_info=error)
            self.failure = cause or StepFailed(f"loading raised {type(error).__name__}")
            if not isinstance(error, StorageFailure):
                self._refused, self._retry_at = entry.manifest, time.monotonic() + RETRY_SECONDS
            return
        self.served, self.failure, self._refused = (entry, snapshot), None, ""
        log.info(
            "snapshot loaded",
            model=self.name,
            version=entry.version,
            samples=snapshot.samples_seen,
            seconds=round(time.monotonic() - began, 2),
        )


class Replica:
    """Wherever a model is named, the empty name means `default`."""

    def __init__(self, location: Location, device: torch.device, limits: Limits) -> None:
        self.device, self.limits = device, limits
        self.ready = asyncio.Event()
        """Set for good once the replica serves a model, or has seen that its writer has none."""
        self.task = PeriodicTask("following", self.catch_up, lambda: self._poll_seconds)
        self._location, self._loop = location, asyncio.get_running_loop()
        self._models: dict[str, FollowedModel] | None = None
        self._poll_seconds = POLL_SECONDS[1] / POLLS_PER_INTERVAL

    async def close(self) -> None:
        await asyncio.to_thread(self.task.stop, last_turn=False)
        for model in self.all():
            await model.close(Unavailable("the replica is stopping"))

    def all(self) -> list[FollowedModel]:
        """By name. Any thread may ask."""
        return [model for _, model in sorted((self._models or {}).items())]

    def get(self, name: str) -> FollowedModel:
        name, models = model_name(name), self._models
        if models is None:
            cause = self.task.failure or "it is loading"
            raise Unavailable(f"the replica has no snapshot yet: {cause}")
        if name not in models:
            raise NotFound(f"the replica's writer has published no model named {name!r}")
        return models[name]

    async def status(self, name: str, target_accuracy: float) -> Status:
        return await self.get(name).status(target_accuracy)

    def catch_up(self) -> None:
        """Whatever this raises, the models that were being served still are."""
        if (index := Index.read(self._location)) is None:
            raise NotFound(f"nothing is published at the URL, which has no {INDEX}")
        soonest, latest = POLL_SECONDS
        self._poll_seconds = min(latest, max(soonest, index.interval / POLLS_PER_INTERVAL))

        before, models = self._models or {}, {}
        for name, entry in index.models.items():
            models[name] = before.get(name) or self._begin(name)
            models[name].follow(entry)
        self._models = models
        for name in before.keys() - models.keys():
            log.info("model deleted", model=name)
            closing = before[name].close(NotFound(f"model {name!r} was deleted"))
            asyncio.run_coroutine_threadsafe(closing, self._loop)

        if not models or any(model.served for model in models.values()):
            self._loop.call_soon_threadsafe(self.ready.set)
        if causes := [f"model {m.name!r}: {m.failure}" for m in models.values() if m.failure]:
            raise Unloadable("; ".join(causes))

    def _begin(self, name: str) -> FollowedModel:
        return FollowedModel(name, Assembler(self._location, self.device))
