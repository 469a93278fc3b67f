"""Publishes a daemon's models for its replicas. It only reads snapshots, so no learner waits."""

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

import structlog

from sedem_stream.learner import Snapshot
from sedem_stream.runtime.errors import Contested
from sedem_stream.runtime.routine import Routine
from sedem_stream.store.errors import Damaged
from sedem_stream.store.published.index import Entry, Index
from sedem_stream.store.published.location import INDEX, Location
from sedem_stream.store.published.pieces import Parcel, pieces_of
from sedem_stream.store.published.stock import Stock

log = structlog.get_logger()

# After a failure, however long the interval.
RETRY_SECONDS = 10.0


@dataclass
class Ledger:
    """One model's publications since the daemon started."""

    snapshot: Snapshot
    parcel: Parcel
    version: int | None = None
    publications: int = 0
    total_bytes: int = 0
    latest_bytes: int | None = None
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
    ) -> None:
        self.routine = Routine("publishing", self.publish, self._period, milestone)
        self.ledgers: dict[str, Ledger] = {}
        self._location, self._snapshots, self._stock = location, snapshots, Stock(location)
        self._index = Index(data_folder, uuid.uuid4().hex, interval, 0, {})
        self._has_published = False

    def version_of(self, name: str) -> int | None:
        return ledger.version if (ledger := self.ledgers.get(name)) else None

    def publish(self) -> None:
        """Pieces first and the index last. An unchanged model only has its time renewed."""
        self._claim()
        self._stock.count()
        began, snapshots = time.time(), self._snapshots()
        self.ledgers = {
            name: self._ledger(name, snapshot) for name, snapshot in snapshots.items() if snapshot
        }
        for ledger in self.ledgers.values():
            for digest, data in ledger.parcel.pieces.items():
                uploaded = self._stock.supply(digest, data)
                ledger.total_bytes += uploaded
                ledger.unreported_bytes += uploaded

        # Again, since the uploads may have taken long enough for another writer to start.
        self._claim()
        # Replicas go on serving a model that its writer cannot load.
        kept = {
            name: entry
            for name, entry in self._index.models.items()
            if name in snapshots and name not in self.ledgers
        }
        entries = {name: self._entry(name, began) for name in self.ledgers}
        self._index = replace(self._index, models=kept | entries)
        needed = {digest for ledger in self.ledgers.values() for digest in ledger.parcel.pieces}
        self._stock.note_use(needed)
        self._index.write(self._location)
        self._has_published = True
        self._report(entries, time.time() - began)

        for entry in kept.values():
            needed |= pieces_of(self._location, entry.manifest)
        self._stock.prune(needed)

    def _period(self) -> float:
        interval = self._index.interval
        return min(interval, RETRY_SECONDS) if self.routine.failure else interval

    def _claim(self) -> None:
        """Take up where the index leaves off, unless it is another writer's."""
        try:
            found = Index.read(self._location)
        except Damaged as error:
            log.warning("replacing the index", cause=str(error))
            return
        if found is None or found.run == self._index.run:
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

    def _ledger(self, name: str, snapshot: Snapshot) -> Ledger:
        ledger = self.ledgers.get(name) or Ledger(snapshot, Parcel.of(snapshot))
        if ledger.snapshot is not snapshot:
            ledger.parcel, ledger.snapshot = Parcel.of(snapshot), snapshot
        return ledger

    def _entry(self, name: str, as_of: float) -> Entry:
        manifest, last = self.ledgers[name].parcel.manifest, self._index.models.get(name)
        if last and last.manifest == manifest:
            return replace(last, as_of=as_of)
        self._index = replace(self._index, last_version=self._index.last_version + 1)
        return Entry(self._index.last_version, manifest, as_of)

    def _report(self, entries: dict[str, Entry], seconds: float) -> None:
        for name, entry in entries.items():
            ledger = self.ledgers[name]
            if ledger.version == entry.version and not ledger.unreported_bytes:
                continue
            ledger.latest_bytes, ledger.unreported_bytes = ledger.unreported_bytes, 0
            ledger.publications += 1
            log.info(
                "published",
                model=name,
                version=entry.version,
                samples=ledger.snapshot.samples_seen,
                uploaded_bytes=ledger.latest_bytes,
                snapshot_bytes=ledger.parcel.size,
                seconds=round(seconds, 2),
            )
            ledger.version = entry.version
