"""Publishes a daemon's models for its replicas. It only reads snapshots, so no learner waits."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.errors import Contested
from sedem_stream.runtime.lineage import Lineage
from sedem_stream.runtime.periodic_task import PeriodicTask
from sedem_stream.store.errors import Damaged, StorageFailure
from sedem_stream.store.log import Point
from sedem_stream.store.published.index import Entry, Index
from sedem_stream.store.published.location import INDEX, Location
from sedem_stream.store.published.piece_store import PieceStore
from sedem_stream.store.published.pieces import SnapshotPieces

log = structlog.get_logger()

# After a failure, however long the interval.
RETRY_SECONDS = 10.0
# For a caller, whose token may not cover the models that the log names.
_CONTESTED = "the writer may not publish at its URL, as after a restored backup (see its log)"


@dataclass
class PublishedModel:
    """One model's publications since the daemon started."""

    snapshot: Snapshot
    contents: SnapshotPieces
    version: int | None = None
    total_bytes: int = 0
    unreported_bytes: int = 0


class Publisher:
    """`snapshots` gives each model's latest, or None for one that could not be loaded."""

    def __init__(
        self,
        location: Location,
        interval: float,
        data_folder: str,
        snapshots: Callable[[], dict[str, Snapshot | None]],
        milestone: threading.Event | None = None,
        lineage: Lineage | None = None,
    ) -> None:
        self.task = PeriodicTask("publishing", self.publish, self._period, milestone)
        self.published: dict[str, PublishedModel] = {}
        self._location, self._snapshots, self._pieces = location, snapshots, PieceStore(location)
        self._index = Index(data_folder, uuid.uuid4().hex, interval, 0, {})
        self._lineage = lineage
        self._inherited: dict[str, Entry] = {}
        """What an earlier run published, until the models are known to descend from it."""
        self._has_published = False
        self._in_place: set[str] = set()
        """The manifests that the index at the URL was last seen to name."""
        self._scrubs: deque[Future[None]] = deque()
        self._must_scrub = False

    @property
    def versions(self) -> dict[str, int | None]:
        return {name: model.version for name, model in self.published.items()}

    def scrub(self) -> Future[None]:
        """Publish soon, and then delete every earlier piece at once. Any thread may ask."""
        self._scrubs.append(done := Future[None]())
        done.set_running_or_notify_cancel()
        self.task.wake()
        return done

    def publish(self) -> None:
        scrubs = [self._scrubs.popleft() for _ in range(len(self._scrubs))]
        self._must_scrub |= bool(scrubs)
        try:
            self._publish()
        except Exception as error:
            kind = type(error) if isinstance(error, Refusal) else StorageFailure
            cause = _CONTESTED if isinstance(error, Contested) else error
            for each in scrubs:
                each.set_exception(kind(f"{cause}; so what was erased is still published, for now"))
            raise
        self._must_scrub = False
        for each in scrubs:
            each.set_result(None)

    def _publish(self) -> None:
        """Pieces first and the index last. An unchanged model only has its time renewed."""
        self._claim()
        self._pieces.count()
        began, snapshots = time.time(), self._snapshots()
        heads = self._lineage.heads() if self._lineage else {}
        unloadable = {name for name, snapshot in snapshots.items() if not snapshot}
        self._require_descent(unloadable)
        self.published = {
            name: self._packed(name, snapshot) for name, snapshot in snapshots.items() if snapshot
        }
        try:
            self._upload()
            self._write_index(unloadable, heads, began)
        except StorageFailure:
            # Otherwise a store that has filled up would stay full.
            with suppress(StorageFailure):
                self._prune()
            raise
        self._report(time.time() - began)
        self._prune(at_once=self._must_scrub)
        if self._lineage:
            # A model that is kept may have been deleted since its entry was made.
            moments = (entry.as_of for entry in self._index.models.values())
            self._lineage.deletions.drop_before(min(moments, default=began))

    def _require_descent(self, unloadable: set[str]) -> None:
        """An unloadable model's entry is kept, so its turn comes once it has been mended."""
        behind = [
            repr(name)
            for name, entry in self._inherited.items()
            if self._lineage and name not in unloadable and not self._lineage.includes(name, entry)
        ]
        if behind:
            raise Contested(
                f"the URL has writes to {', '.join(behind)} that this data folder lacks, as after "
                f"a restored backup; to replace what the replicas serve, delete {INDEX} there"
            )
        self._inherited = {name: self._inherited[name] for name in unloadable & {*self._inherited}}

    def _upload(self) -> None:
        for model in self.published.values():
            for digest, data in model.contents.pieces.items():
                uploaded = self._pieces.supply(digest, data)
                model.total_bytes += uploaded
                model.unreported_bytes += uploaded

    def _write_index(
        self, unloadable: set[str], heads: dict[str, Point | None], as_of: float
    ) -> None:
        # Again, since the uploads may have taken long enough for another writer to start.
        self._claim()
        self._require_descent(unloadable)
        # Replicas go on serving a model that its writer cannot load.
        kept = {name: entry for name, entry in self._index.models.items() if name in unloadable}
        entries = {name: self._entry(name, as_of, heads.get(name)) for name in self.published}
        self._index = replace(self._index, models=kept | entries)
        self._index.write(self._location)
        self._has_published, self._in_place = True, self._index.manifests

    def _prune(self, *, at_once: bool = False) -> None:
        """A write of the index that failed may still have taken effect, so both count."""
        contents = (model.contents for model in self.published.values())
        self._pieces.prune(self._in_place | self._index.manifests, contents, at_once=at_once)

    def _period(self) -> float:
        interval = self._index.interval
        return min(interval, RETRY_SECONDS) if self.task.failure else interval

    def _claim(self) -> None:
        """Take up where the index leaves off, unless it is another writer's."""
        try:
            found = Index.read(self._location)
        except Damaged as error:
            log.warning("replacing the index", cause=str(error))
            found = None
        if found is None:
            self._inherited = {}
            return
        self._in_place = found.manifests
        if found.run == self._index.run:
            return
        # An empty daemon that took over would make every replica drop its models.
        if found.data_folder != self._index.data_folder:
            raise Contested(
                f"the URL belongs to a writer with another data folder; choose another URL, or "
                f"stop that writer and delete {INDEX} there"
            )
        if self._has_published:
            raise Contested(
                "a writer with a copy of this data folder has taken over the URL; stop one of the "
                "two, and restart the other"
            )
        last_version = max(found.last_version, self._index.last_version)
        self._index = replace(self._index, last_version=last_version, models=found.models)
        self._inherited = found.models

    def _packed(self, name: str, snapshot: Snapshot) -> PublishedModel:
        model = self.published.get(name) or PublishedModel(snapshot, SnapshotPieces.of(snapshot))
        if model.snapshot is not snapshot:
            model.contents, model.snapshot = SnapshotPieces.of(snapshot), snapshot
        return model

    def _entry(self, name: str, as_of: float, point: Point | None) -> Entry:
        manifest, last = self.published[name].contents.manifest, self._index.models.get(name)
        if last and last.manifest == manifest:
            return replace(last, as_of=as_of, point=point)
        self._index = replace(self._index, last_version=self._index.last_version + 1)
        return Entry(self._index.last_version, manifest, as_of, point)

    def _report(self, seconds: float) -> None:
        for name, model in self.published.items():
            entry = self._index.models[name]
            if model.version == entry.version and not model.unreported_bytes:
                continue
            log.info(
                "published",
                model=name,
                version=entry.version,
                samples=model.snapshot.samples_seen,
                uploaded_bytes=model.unreported_bytes,
                snapshot_bytes=model.contents.size,
                seconds=round(seconds, 2),
            )
            model.version, model.unreported_bytes = entry.version, 0
