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
from sedem_stream.runtime.errors import Contested
from sedem_stream.runtime.lineage import Lineage
from sedem_stream.runtime.offers import Offer
from sedem_stream.runtime.periodic_task import PeriodicTask
from sedem_stream.store.errors import Damaged, StorageFailure
from sedem_stream.store.published.index import Entry, Index
from sedem_stream.store.published.location import INDEX, Location
from sedem_stream.store.published.piece_store import PieceStore
from sedem_stream.store.published.pieces import SnapshotPieces

log = structlog.get_logger()

# After a failure, however long the interval.
RETRY_SECONDS = 10.0
# A round spends this long on reading back an earlier run's pieces, and as long on models that left
# memory unpublished. The rest waits for the next, so that the models in use are not held up.
CATCHING_UP_SECONDS = 2.0
# For a caller, whose token may not cover the models that the log names.
_CONTESTED = "the writer may not publish at its URL, as after a restored backup (see its log)"


@dataclass
class PublishedModel:
    """One model's publications since the daemon started."""

    version: int | None = None
    snapshot_bytes: int = 0
    total_bytes: int = 0
    unreported_bytes: int = 0


class Publisher:
    """`offers` gives each model's, or None for one that could not be loaded.

    It keeps no snapshot between rounds, and loads no model whose publication is current.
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
        self._location, self._offers, self._pieces = location, offers, PieceStore(location)
        self._index = Index(data_folder, uuid.uuid4().hex, interval, 0, {})
        self._lineage = lineage
        self._inherited: dict[str, Entry] = {}
        """What an earlier run published, until the models are known to descend from it."""
        self._has_published = False
        self._in_place: set[str] = set()
        """The manifests that the index at the URL was last seen to name."""
        self._uploaded: set[str] = set()
        """The manifests that the latest round has begun to upload."""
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
        has_index = self._claim()
        self._pieces.count()
        began, offers = time.time(), self._offers()
        unloadable = {name for name, offer in offers.items() if not offer}
        self._require_descent(unloadable)
        self.published = {name: self.published.get(name, PublishedModel()) for name in offers}
        self._uploaded = set()
        # Replicas would drop the models that a new index lacks, and a scrub must miss none.
        may_postpone = has_index and not self._must_scrub
        try:
            drafts = self._drafts(offers, began, may_postpone=may_postpone)
            self._write_index(drafts, offers.keys() - drafts.keys(), unloadable)
        except StorageFailure:
            # Otherwise a store that has filled up would stay full.
            with suppress(StorageFailure):
                self._prune()
            raise
        self._report(time.time() - began)
        self._prune(at_once=self._must_scrub)
        # A scrub postpones no model, so these have changed and then failed to load.
        outdated = self._index.models.keys() - drafts.keys() - unloadable
        if self._must_scrub and outdated:
            raise StorageFailure("a model that has changed could not be loaded to be published")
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

    def _drafts(
        self, offers: dict[str, Offer | None], as_of: float, *, may_postpone: bool
    ) -> dict[str, Entry]:
        """Upload what has changed, and return the entries of the models that are now current."""
        drafts: dict[str, Entry] = {}
        stale: dict[str, Offer] = {}
        deadline = time.monotonic() + CATCHING_UP_SECONDS
        for name, offer in offers.items():
            if not offer:
                continue
            last = self._index.models.get(name)
            if last and self._is_current(last, offer, may_read=time.monotonic() < deadline):
                drafts[name] = replace(last, as_of=as_of)
            else:
                stale[name] = offer

        loading_seconds = 0.0
        # Loading makes others leave memory, so those that are there go first.
        for name, offer in sorted(stale.items(), key=lambda each: not each[1].is_loaded):
            if may_postpone and loading_seconds > CATCHING_UP_SECONDS:
                self.task.wake()
                break
            began = time.monotonic()
            if draft := self._upload(name, offer, as_of):
                drafts[name] = draft
            if not offer.is_loaded:
                loading_seconds += time.monotonic() - began
        return drafts

    def _is_current(self, entry: Entry, offer: Offer, *, may_read: bool) -> bool:
        if not entry.summary or entry.summary.revision != offer.summary.revision:
            return False
        return self._pieces.has_whole(entry.manifest, may_read=may_read)

    def _upload(self, name: str, offer: Offer, as_of: float) -> Entry | None:
        if not (fetched := offer.fetch()):
            return None
        snapshot, point = fetched
        contents, model = SnapshotPieces.of(snapshot), self.published[name]
        self._uploaded.add(contents.manifest)
        model.snapshot_bytes = contents.size
        for size in self._pieces.supply(contents):
            model.total_bytes += size
            model.unreported_bytes += size
        return Entry(0, contents.manifest, as_of, point, offer.summary)

    def _write_index(self, drafts: dict[str, Entry], kept: set[str], unloadable: set[str]) -> None:
        # Again, since the uploads may have taken long enough for another writer to start.
        self._claim()
        self._require_descent(unloadable)
        # Replicas go on serving a model that is postponed, or that its writer cannot load.
        entries = {name: entry for name, entry in self._index.models.items() if name in kept}
        entries |= {name: self._numbered(name, drafts[name]) for name in sorted(drafts)}
        self._index = replace(self._index, models=entries)
        self._index.write(self._location)
        self._has_published, self._in_place = True, self._index.manifests

    def _prune(self, *, at_once: bool = False) -> None:
        """A write of the index that failed may still have taken effect, so both count."""
        self._pieces.prune(self._in_place | self._index.manifests | self._uploaded, at_once=at_once)

    def _period(self) -> float:
        interval = self._index.interval
        return min(interval, RETRY_SECONDS) if self.task.failure else interval

    def _claim(self) -> bool:
        """Take up where the index leaves off, unless it is another's. Say whether there is one."""
        try:
            found = Index.read(self._location)
        except Damaged as error:
            log.warning("replacing the index", cause=str(error))
            found = None
        if found is None:
            self._inherited = {}
            return False
        self._in_place = found.manifests
        if found.run == self._index.run:
            return True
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
        return True

    def _numbered(self, name: str, draft: Entry) -> Entry:
        last = self._index.models.get(name)
        if last and last.manifest == draft.manifest:
            return replace(draft, version=last.version)
        self._index = replace(self._index, last_version=self._index.last_version + 1)
        return replace(draft, version=self._index.last_version)

    def _report(self, seconds: float) -> None:
        for name, entry in self._index.models.items():
            model = self.published[name]
            is_news = model.version != entry.version or model.unreported_bytes
            if is_news and entry.summary and entry.manifest in self._uploaded:
                log.info(
                    "published",
                    model=name,
                    version=entry.version,
                    samples=entry.summary.samples_seen,
                    uploaded_bytes=model.unreported_bytes,
                    snapshot_bytes=model.snapshot_bytes,
                    seconds=round(seconds, 2),
                )
            model.version, model.unreported_bytes = entry.version, 0
