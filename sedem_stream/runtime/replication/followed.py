"""One model of a replica."""

import threading
import time
from contextlib import suppress

import structlog
import torch

from sedem_client.results import ModelInfo, Prediction, Status
from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.concurrency.threads import LEARNING, in_thread
from sedem_stream.runtime.errors import ReadOnly, StepFailed, Unavailable, not_loaded
from sedem_stream.runtime.faults import diagnose
from sedem_stream.runtime.hosting.residency import Residency, Resident
from sedem_stream.runtime.querying.predictor import Predictor
from sedem_stream.runtime.requests import Query
from sedem_stream.store.errors import Damaged, StorageFailure
from sedem_stream.store.published.index import PublishedEntry, PublishedIndex
from sedem_stream.store.published.location import Location
from sedem_stream.store.published.pieces import SnapshotLoader
from sedem_stream.store.summary import ModelSummary

log = structlog.get_logger()

# A snapshot that was refused is fetched again, since it may have been mended, but not at each poll.
RETRY_SECONDS = 5.0


class FollowedModel(Resident):
    """A model that serves the latest snapshot of it that its writer has published.

    Each group of predictions reads the snapshot once, so a swap disturbs none.
    """

    def __init__(
        self,
        name: str,
        entry: PublishedEntry,
        location: Location,
        device: torch.device,
        residency: Residency,
    ) -> None:
        super().__init__(name, residency)
        self.entry = entry
        """The index's entry for the latest snapshot that the writer has published."""
        self.served: tuple[PublishedEntry, Snapshot] | None = None
        self.failure: Refusal | None = None
        """Why the latest published snapshot is not the one served."""
        self.predictor = Predictor(self.snapshot)
        self._location = location
        self._assembler = SnapshotLoader(location, device)
        self._swapping = threading.Lock()
        self._refused_manifest = ""
        self._retry_at = 0.0
        self._closed: Refusal | None = None

    @property
    def summary(self) -> ModelSummary | None:
        served = self.served  # Another thread may swap it.
        if not served:
            return self.entry.summary
        entry, snapshot = served
        return entry.summary or ModelSummary.of(snapshot, 0)

    @property
    def is_in_use(self) -> bool:
        return super().is_in_use or len(self.predictor) > 0

    def snapshot(self) -> Snapshot:
        """Return the served snapshot. Call this only while the model is `in_memory`."""
        if self.served:
            return self.served[1]
        cause = self.failure
        if cause is None or isinstance(cause, StorageFailure):
            cause = Unavailable(str(cause or "it is being closed"))
        raise not_loaded("the replica could not load the model", cause)

    def info(self) -> ModelInfo:
        error = str(self.failure) if self.failure else None
        if served := self.served:
            return self._info(error, served[0].version)
        return self._info(error, None if error else self.entry.version)

    async def predict(self, query: Query) -> Prediction:
        if query.ids:
            raise ReadOnly(
                "this is a read-only replica, which keeps no inputs for feedback; predict without "
                "ids, or send the call to the model's writer"
            )
        async with self.in_memory():
            return await self.predictor.predict(query)

    async def status(self, target_accuracy: float) -> Status:
        async with self.in_memory():
            return self.snapshot().status_for(target_accuracy)

    async def close(self, refusal: Refusal) -> None:
        """Answer what is queued, and then free the tensors without waiting for the collector."""
        self._closed = refusal
        await self.predictor.close(refusal)
        async with self._moving:
            self._mark_unloaded()
            await self._unload()

    def follow(self, entry: PublishedEntry) -> None:
        """Take note of a publication, and serve it if the model is in memory. It blocks."""
        self.entry = entry
        if self.is_loaded:
            with self._swapping:
                if self.is_loaded:
                    self._serve(entry)

    async def _load(self) -> None:
        def load() -> None:
            with self._swapping:
                self._serve(self.entry)
                # An erasure deletes earlier pieces at once, perhaps since the last look.
                latest = self._latest_entry() if isinstance(self.failure, Damaged) else None
                if latest:
                    self._serve(latest)

        if self._closed:
            raise type(self._closed)(*self._closed.args)
        await in_thread(load, LEARNING)

    async def _unload(self) -> None:
        def unload() -> None:
            with self._swapping:
                self.served = self.failure = None
                self._refused_manifest = ""
                self._assembler.clear()

        await in_thread(unload)

    def _contents(self) -> list[object]:
        return [self.served]

    def _latest_entry(self) -> PublishedEntry | None:
        with suppress(Refusal):
            index = PublishedIndex.read(self._location)
            return index.models.get(self.name) if index else None
        return None

    def _serve(self, entry: PublishedEntry) -> None:
        """Serve `entry`, or else go on with the last good one."""
        if self.served and self.served[0].manifest == entry.manifest:
            self.served = entry, self.served[1]
            self.failure = None
            return
        began = time.monotonic()
        if entry.manifest == self._refused_manifest and began < self._retry_at:
            return
        try:
            snapshot = self._assembler.load(entry.manifest)
        except Exception as error:
            cause = diagnose(error)
            if cause is None:
                log.error("snapshot failed to load", model=self.name, exc_info=error)
            self.failure = cause or StepFailed(f"loading raised {type(error).__name__}")
            if not isinstance(error, StorageFailure):
                self._refused_manifest = entry.manifest
                self._retry_at = time.monotonic() + RETRY_SECONDS
            return
        self.served = entry, snapshot
        self.failure = None
        self._refused_manifest = ""
        log.info(
            "snapshot loaded",
            model=self.name,
            version=entry.version,
            samples=snapshot.samples_seen,
            seconds=round(time.monotonic() - began, 2),
        )
