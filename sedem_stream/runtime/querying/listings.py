"""Lists of a model's samples and waiting inputs, alike in a daemon and in process."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from sedem_client.results import Label, Sample, SourceInfo
from sedem_client.targets import Target, as_known, key_of
from sedem_stream.errors import InvalidInput, LimitExceeded, NotReady
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.learner import Snapshot
from sedem_stream.learner.evaluation.review import Assessment, select_diverse
from sedem_stream.runtime.errors import NO_HISTORY
from sedem_stream.runtime.limits import MAX_LISTED, MAX_SUSPECTS, MIB
from sedem_stream.runtime.querying.rebatching import rebatched
from sedem_stream.runtime.requests import Filter, Listing, check_ids
from sedem_stream.store.changes import Learn
from sedem_stream.store.columns import without_blank_columns
from sedem_stream.store.history.history import History
from sedem_stream.store.history.index import IndexedSample
from sedem_stream.store.history.paging import SampleQuery, positions_before
from sedem_stream.store.history.search import folded, numbers_with
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.waiting import WaitingInputs

# `suspects` assesses at most this much of the latest samples.
SUSPECTS_SCAN_ROWS = 1 << 17
SUSPECTS_SCAN_BYTES = 512 * MIB
# `review` assesses at most this much of the waiting inputs.
REVIEW_SCAN_ROWS = 1 << 12
REVIEW_SCAN_BYTES = 64 * MIB
# A scan reads this much of the log at a time, and nothing else can use the database meanwhile.
READ_BYTES = 16 * MIB
# The inputs in one reply may take this much.
MAX_INPUT_BYTES = 64 * MIB


@dataclass(frozen=True)
class Listings:
    """The lists of one model. Writes go on meanwhile, so a list may be a moment out of date."""

    store: ModelStore
    waiting: WaitingInputs
    snapshot: Snapshot

    def samples(self, listing: Listing, only: Filter) -> list[Sample]:
        """List the history's samples, newest first."""
        listing.require_limit()
        history = self._history()
        found: list[IndexedSample] = []
        for query in self._queries(only):
            found += query.page(history, listing.limit)
            if len(found) >= listing.limit:
                break
        labels = self._labels_by_text()
        samples = [self._described(sample, labels) for sample in found[: listing.limit]]
        return self._with_inputs(samples) if listing.inputs else samples

    def count(self, only: Filter) -> int:
        """Count the samples that `samples` would list, given no limit."""
        history = self._history()
        return sum(query.count(history) for query in self._queries(only))

    def sources(self, listing: Listing) -> list[SourceInfo]:
        listing.require_limit()
        return self._history().writes.sources(listing.limit)

    def suspects(self, listing: Listing) -> list[Sample]:
        """List the samples whose labels are likeliest to be wrong, worst first."""
        listing.require_limit(MAX_SUSPECTS)
        reviewed = self._history().versions.reviewed_numbers()
        min_labels = 1 if self.snapshot.settings.multi_label else 2
        if len(self.snapshot.labels) < min_labels:
            return []
        worst = heapq.nlargest(listing.limit, self._doubted_samples(reviewed))
        samples = [sample for _, _, sample in worst]
        return self._with_inputs(samples) if listing.inputs else samples

    def review(self, listing: Listing, ids: list[str]) -> list[Sample]:
        """List the waiting inputs that are most worth a label, among `ids` if any are given."""
        listing.require_limit()
        check_ids(ids)
        if not self.snapshot.labels:
            return []
        if ids:
            arrivals = list(self.waiting.arrivals_of(ids).values())
        else:
            arrivals = self.waiting.draw(REVIEW_SCAN_ROWS, self.snapshot.samples_seen)
        # An input travels as a batch of one, with a dummy label, and its arrival as its number.
        inputs = (
            Learn(waiting.sample, labels=[0], ids=[id_], numbers=[waiting.arrival])
            for id_, waiting in self.waiting.read(arrivals)
        )
        batches = rebatched(_limited(inputs, REVIEW_SCAN_ROWS, REVIEW_SCAN_BYTES))

        parts = []
        rows = []
        for batch, part in self._assessed(batches, are_learned=False):
            parts.append(part)
            rows += [(batch, row) for row in range(len(batch.ids))]
        if not parts:
            return []
        columns = zip(*parts, strict=True)
        assessment = Assessment(*(np.concatenate(column) for column in columns))

        samples = []
        for index in select_diverse(assessment, listing.limit).tolist():
            batch, row = rows[index]
            given = batch.samples.row(row) if listing.inputs else None
            sample = Sample(batch.ids[row], batch.numbers[row], input=given)
            samples.append(self._with_answer(sample, assessment, index))
        return samples

    def _queries(self, only: Filter) -> Iterator[SampleQuery]:
        """Turn a filter into queries, newest samples first, so that a search can stop early."""
        named = self._named_numbers(only)
        query = SampleQuery(only.before, only.label, only.source, named)
        words = folded(only.contains).split()
        if not words:
            yield query
            return
        positions = positions_before(self._history(), only.before)
        for numbers in numbers_with(words, self.store.log, positions):
            yield replace(query, numbers=numbers if named is None else numbers & named)

    def _named_numbers(self, only: Filter) -> set[int] | None:
        """Return the samples that a filter's ids and numbers allow, or None if it has neither."""
        check_ids(only.ids)
        index = self._history().index
        ids = set(only.ids)
        if only.numbers:
            samples = index.numbered(set(only.numbers))
            return {sample.number for sample in samples if not ids or sample.id in ids}
        if ids:
            return {sample.number for sample in index.latest(ids).values()}
        return None

    def _described(self, sample: IndexedSample, labels: dict[str, Label]) -> Sample:
        """Describe a sample. Its earlier labels include those of the inputs that it replaced."""
        history = self.store.history
        replaced = [
            other.number
            for other in history.index.with_id(sample.id)
            if not other.counts and other.number < sample.number
        ]
        trail = history.versions.trail([sample.number, *replaced])
        # A label that was given several times in a row is listed once.
        earlier = [next(run) for _, run in groupby(trail.labels, key=key_of)]
        if earlier and key_of(earlier[-1]) == sample.label:
            earlier.pop()
        return Sample(
            sample.id,
            sample.number,
            _with_label_types(sample.label, labels),
            source=trail.sources[-1] if trail.sources else "",
            written_at=trail.time,
            earlier_labels=tuple(_with_label_types(label, labels) for label in earlier),
        )

    def _doubted_samples(self, reviewed: set[int]) -> Iterator[tuple[float, int, Sample]]:
        """Yield the priority, the number and the description of each sample that may be wrong."""
        latest = _limited(self._newest_first(), SUSPECTS_SCAN_ROWS, SUSPECTS_SCAN_BYTES)
        for batch, assessment in self._assessed(rebatched(latest), are_learned=True):
            for row in np.flatnonzero(assessment.priority > 0).tolist():
                number = batch.numbers[row]
                if number not in reviewed:
                    sample = Sample(batch.ids[row], number, batch.labels[row])
                    sample = self._with_answer(sample, assessment, row)
                    yield assessment.priority[row], number, sample

    def _assessed(
        self, batches: Iterable[Learn], *, are_learned: bool
    ) -> Iterator[tuple[Learn, Assessment]]:
        """Assess batches, leaving out inputs that the model cannot read, as for a lost column."""
        for batch in batches:
            labels = batch.labels if are_learned else None
            try:
                assessment = self.snapshot.assess(batch.samples, labels)
            except (InvalidInput, LimitExceeded):
                if len(batch.labels) > 1:
                    halves = [
                        replace(half, samples=without_blank_columns(half.samples))
                        for half in batch.halves()
                    ]
                    yield from self._assessed(halves, are_learned=are_learned)
            else:
                yield batch, assessment

    def _with_answer(self, sample: Sample, assessment: Assessment, row: int) -> Sample:
        return replace(
            sample,
            suggested=self.snapshot.named(assessment.answers[row]),
            confidence=float(assessment.confidences[row]),
            unknown=bool(assessment.is_unknown[row]),
        )

    def _newest_first(self) -> Iterator[Learn]:
        """Yield the samples that count, with their inputs and their present labels."""
        history = self._history()
        labels = self._labels_by_text()
        query = SampleQuery()
        while True:
            batches = []
            bytes_read = 0
            # A rebuild changes the log's entries, so none may end between these reads.
            with self.store.database.transaction():
                for logged in history.index.inputs(query.page(history, MAX_LISTED)):
                    present = [_with_label_types(each.label, labels) for each in logged.samples]
                    batches.append(replace(logged.batch, labels=present))
                    bytes_read += logged.bytes_read
                    if bytes_read > READ_BYTES:
                        break
            if not batches:
                return
            query = SampleQuery(before=batches[-1].numbers[-1])
            yield from batches

    def _with_inputs(self, samples: list[Sample]) -> list[Sample]:
        """Add the samples' inputs, leaving out any sample that has gone meanwhile."""
        index = self._history().index
        inputs: dict[int, object] = {}
        total_bytes = 0
        unread = deque(sorted((sample.number for sample in samples), reverse=True))
        while unread:
            stop_if_abandoned()
            # Each transaction reads one batch, so that the writer is never held up for long.
            with self.store.database.transaction():
                counted = (sample for sample in index.numbered(unread) if sample.counts)
                logged = next(index.inputs(counted), None)
            if logged is None:
                break
            rows = logged.batch.samples
            total_bytes += rows.nbytes
            if total_bytes > MAX_INPUT_BYTES and inputs:
                raise LimitExceeded(f"the inputs come to over {MAX_INPUT_BYTES} bytes; list fewer")
            inputs |= {sample.number: rows.row(row) for row, sample in enumerate(logged.samples)}
            while unread and unread[0] >= logged.samples[-1].number:
                unread.popleft()
        found = [sample for sample in samples if sample.number in inputs]
        return [replace(sample, input=inputs[sample.number]) for sample in found]

    def _history(self) -> History:
        if not self.store.history.state.capacity:
            raise NotReady(NO_HISTORY)
        return self.store.history

    def _labels_by_text(self) -> dict[str, Label]:
        return {str(label): label for label in self.snapshot.labels.values()}


def _with_label_types(key: Target | None, labels: dict[str, Label]) -> Target:
    """Turn the history's texts back into labels, some of which the model has as numbers."""
    assert key is not None
    return as_known(key, labels)


def _limited(batches: Iterator[Learn], max_rows: int, max_bytes: int) -> Iterator[Learn]:
    """Yield batches until either limit is reached."""
    rows = 0
    size = 0
    for batch in batches:
        stop_if_abandoned()
        yield batch
        rows += len(batch.labels)
        size += batch.samples.nbytes
        if rows >= max_rows or size >= max_bytes:
            return
