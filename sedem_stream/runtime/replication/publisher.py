"""Publishing a daemon's models for its replicas. It only reads snapshots, so no learner waits.

A round uploads the pieces of the models that have changed, replaces the index, and then prunes the
pieces that no snapshot needs.
"""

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
from sedem_stream.runtime.concurrency.periodic_task import PeriodicTask
from sedem_stream.runtime.errors import Contested
from sedem_stream.runtime.replication.lineage import Lineage
from sedem_stream.runtime.replication.offers import Offer
from sedem_stream.store.errors import Damaged, StorageFailure
from sedem_stream.store.published.index import PublishedEntry, PublishedIndex
from sedem_stream.store.published.location import INDEX_FILE, Location
from sedem_stream.store.published.piece_store import PieceStore
from sedem_stream.store.published.pieces import SnapshotPieces

log = structlog.get_logger()

# A failed round is tried again after at most this long, whatever the interval.
RETRY_SECONDS = 10.0
# A round spends this long on reading back an earlier run's pieces, and as long on models that left
# memory unpublished. The rest waits for the next, so that the models in use are not held up.
CATCHING_UP_SECONDS = 2.0
# A caller gets this message, since its token may not cover the models that the full one names.
_CONTESTED = "the writer may not publish at its URL, as after a restored backup (see its log)"


@dataclass
class PublishedModel:
    """One model's publications since the daemon started."""

    version: int | None = None
    snapshot_bytes: int = 0
    total_bytes: int = 0
    unreported_bytes: int = 0


class Publisher:
    """The publisher of all a daemon's models.

    It keeps no snapshot between rounds, and loads no model whose publication is current.

    Args:
        location: Where to publish.
        interval: The seconds between two rounds.
        data_folder: The identity of the daemon's data folder.
        offers: The function that returns each model's offer, or None for one that failed to load.
        milestone: An event that starts a round early.
        lineage: The check that the data folder is not an older backup.
    """

    def __init__(
        self,
        location: Location,
        interval: float,
        data_folder: str,
        offers: Callable[[], dict[str, Offer | None]],
        milestone: threading.Event | None = None,
        lineage: Lineage | None = None,
    ) -> None:
        self.task = PeriodicTask("publishing", self.publish, self._period, milestone)
        self.published: dict[str, PublishedModel] = {}
        self._location = location
        self._offers = offers
        self._pieces = PieceStore(location)
        self._index = PublishedIndex(
            data_folder, uuid.uuid4().hex, interval, last_version=0, models={}
        )
        self._lineage = lineage
        self._inherited: dict[str, PublishedEntry] = {}
        """What an earlier run published, until the models are known to descend from it."""
        self._has_published = False
        self._manifests_at_url: set[str] = set()
        """The manifests that the index at the URL was last seen to name."""
        self._manifests_uploaded: set[str] = set()
        """The manifests that the latest round has begun to upload."""
        self._scrubs: deque[Future[None]] = deque()
        self._must_scrub = False

    @property
    def versions(self) -> dict[str, int | None]:
        return {name: model.version for name, model in self.published.items()}

    def scrub(self) -> Future[None]:
        """Publish soon, and then delete the unused pieces with no grace, as an erasure needs.

        Any thread may call this.
        """
        done = Future[None]()
        self._scrubs.append(done)
        done.set_running_or_notify_cancel()
        self.task.wake()
        return done

    def publish(self) -> None:
        """Run one round, and tell the callers of `scrub` how it went."""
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
        """Upload the pieces, and then the index. An unchanged model only has its time renewed."""
        has_index = self._claim_url()
        self._pieces.refresh()
        began = time.time()
        offers = self._offers()
        unloadable = {name for name, offer in offers.items() if not offer}
        self._require_lineage(unloadable)
        self.published = {name: self.published.get(name, PublishedModel()) for name in offers}
        self._manifests_uploaded = set()
        # Replicas would drop the models that a new index lacks, and a scrub must miss none.
        may_postpone = has_index and not self._must_scrub
        try:
            current = self._current_entries(offers, began, may_postpone=may_postpone)
            self._write_index(current, offers.keys() - current.keys(), unloadable)
        except StorageFailure:
            # Otherwise a store that has filled up would stay full.
            with suppress(StorageFailure):
                self._prune()
            raise
        self._report(time.time() - began)
        self._prune(at_once=self._must_scrub)
        # A scrub postpones no model, so these have changed and then failed to load.
        outdated = self._index.models.keys() - current.keys() - unloadable
        if self._must_scrub and outdated:
            raise StorageFailure("a model that has changed could not be loaded to be published")
        if self._lineage:
            # A model that is kept may have been deleted since its entry was made.
            moments = (entry.as_of for entry in self._index.models.values())
            self._lineage.deletions.drop_before(min(moments, default=began))

    def _require_lineage(self, unloadable: set[str]) -> None:
        """Refuse to replace an earlier run's entries with older states of their models.

        An unloadable model's entry is kept as it is, and is checked once the model is mended.
        """
        behind = []
        unchecked = {}
        for name, entry in self._inherited.items():
            if name in unloadable:
                unchecked[name] = entry
            elif self._lineage and not self._lineage.includes(name, entry):
                behind.append(repr(name))
        if behind:
            raise Contested(
                f"the URL has writes to {', '.join(behind)} that this data folder lacks, as after "
                f"a restored backup; to replace what the replicas serve, delete {INDEX_FILE} there"
            )
        self._inherited = unchecked

    def _current_entries(
        self, offers: dict[str, Offer | None], as_of: float, *, may_postpone: bool
    ) -> dict[str, PublishedEntry]:
        """Upload what has changed, and return the entries of the models that are now current."""
        current: dict[str, PublishedEntry] = {}
        stale: dict[str, Offer] = {}
        deadline = time.monotonic() + CATCHING_UP_SECONDS
        for name, offer in offers.items():
            if not offer:
                continue
            last = self._index.models.get(name)
            if last and self._is_current(last, offer, may_read=time.monotonic() < deadline):
                current[name] = replace(last, as_of=as_of)
            else:
                stale[name] = offer

        loading_seconds = 0.0
        # Loading a model evicts others, so those that are in memory go first.
        for name, offer in sorted(stale.items(), key=lambda each: not each[1].is_loaded):
            if may_postpone and loading_seconds > CATCHING_UP_SECONDS:
                self.task.wake()
                break
            began = time.monotonic()
            if entry := self._upload(name, offer, as_of):
                current[name] = entry
            if not offer.is_loaded:
                loading_seconds += time.monotonic() - began
        return current

    def _is_current(self, entry: PublishedEntry, offer: Offer, *, may_read: bool) -> bool:
        if not entry.summary or entry.summary.revision != offer.summary.revision:
            return False
        return self._pieces.has_whole(entry.manifest, may_read=may_read)

    def _upload(self, name: str, offer: Offer, as_of: float) -> PublishedEntry | None:
        """Upload a model's snapshot, and return its entry, which has no version yet.

        It returns None if the model could not be loaded.
        """
        fetched = offer.fetch()
        if fetched is None:
            return None
        snapshot, point = fetched
        contents = SnapshotPieces.of(snapshot)
        model = self.published[name]
        self._manifests_uploaded.add(contents.manifest)
        model.snapshot_bytes = contents.size
        for size in self._pieces.upload(contents):
            model.total_bytes += size
            model.unreported_bytes += size
        return PublishedEntry(0, contents.manifest, as_of, point, offer.summary)

    def _write_index(
        self, current: dict[str, PublishedEntry], kept: set[str], unloadable: set[str]
    ) -> None:
        # This is checked again, since another writer may have started during the uploads.
        self._claim_url()
        self._require_lineage(unloadable)
        # Replicas go on serving a model that is postponed, or that its writer cannot load.
        entries = {name: entry for name, entry in self._index.models.items() if name in kept}
        entries |= {name: self._numbered(name, current[name]) for name in sorted(current)}
        self._index = replace(self._index, models=entries)
        self._index.write(self._location)
        self._has_published = True
        self._manifests_at_url = self._index.manifests

    def _prune(self, *, at_once: bool = False) -> None:
        # A write of the index that failed may still have taken effect, so both indexes count.
        needed = self._manifests_at_url | self._index.manifests | self._manifests_uploaded
        self._pieces.prune(needed, at_once=at_once)

    def _period(self) -> float:
        interval = self._index.interval
        return min(interval, RETRY_SECONDS) if self.task.failure else interval

    def _claim_url(self) -> bool:
        """Continue from the index at the URL, and say whether there is one.

        Raises:
            Contested: Another writer owns the URL.
        """
        try:
            found = PublishedIndex.read(self._location)
        except Damaged as error:
            log.warning("replacing the index", cause=str(error))
            found = None
        if found is None:
            self._inherited = {}
            return False
        self._manifests_at_url = found.manifests
        if found.run == self._index.run:
            return True
        # An empty daemon that took over would make every replica drop its models.
        if found.data_folder != self._index.data_folder:
            raise Contested(
                f"the URL belongs to a writer with another data folder; choose another URL, or "
                f"stop that writer and delete {INDEX_FILE} there"
            )
        if self._has_published:
            raise Contested(
                "a writer with a copy of this data folder has taken over the URL; stop one of the "
                "two, and restart the other"
            )
        last_version = max(found.last_version, self._index.last_version)
        self._index = replace(self._index, last_version=last_version, models=found.models)
        self._inherited = found.models
        return True

    def _numbered(self, name: str, entry: PublishedEntry) -> PublishedEntry:
        """Give an entry its version, which is a new one if its snapshot has changed."""
        last = self._index.models.get(name)
        if last and last.manifest == entry.manifest:
            return replace(entry, version=last.version)
        self._index = replace(self._index, last_version=self._index.last_version + 1)
        return replace(entry, version=self._index.last_version)

    def _report(self, seconds: float) -> None:
        for name, entry in self._index.models.items():
            model = self.published[name]
            is_news = model.version != entry.version or model.unreported_bytes
            if is_news and entry.summary and entry.manifest in self._manifests_uploaded:
                log.info(
                    "published",
                    model=name,
                    version=entry.version,
                    samples=entry.summary.samples_seen,
                    uploaded_bytes=model.unreported_bytes,
                    snapshot_bytes=model.snapshot_bytes,
                    seconds=round(seconds, 2),
                )
            model.version = entry.version
            model.unreported_bytes = 0
