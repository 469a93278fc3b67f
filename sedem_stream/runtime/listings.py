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
from sedem_stream.learner.evaluation.triage import Assessment, varied
from sedem_stream.runtime.errors import NO_HISTORY
from sedem_stream.runtime.limits import MAX_LISTED, MAX_SUSPECTS, MIB
from sedem_stream.runtime.rebatching import rebatched
from sedem_stream.runtime.requests import Filter, Listing, check_ids
from sedem_stream.store.changes import Learn
from sedem_stream.store.columns import without_blank_columns
from sedem_stream.store.history.index import Entry, Run, SampleIndex
from sedem_stream.store.history.search import folded, numbers_with
from sedem_stream.store.history.writes import Writes
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.waiting import WaitingInputs

# How far back `suspects` looks, and how many waiting inputs `review` weighs, in samples and bytes.
SUSPECTED = 1 << 17, 512 * MIB
REVIEWED = 1 << 12, 64 * MIB
MAX_INPUT_BYTES = 64 * MIB


@dataclass(frozen=True)
class Listings:
    """Writes may go on meanwhile, so a list may be a moment older than its reply."""

    store: ModelStore
    waiting: WaitingInputs
    snapshot: Snapshot

    def samples(self, listing: Listing, only: Filter) -> list[Sample]:
        listing.require_limit()
        index, labels, entries = self._index(), self._labels(), list[Entry]()
        for numbers in self._candidates(only):
            entries += index.page(listing.limit, only.before, only.label, only.source, numbers)
            if len(entries) >= listing.limit:
                break
        found = [self._described(entry, labels) for entry in entries[: listing.limit]]
        return self._with_inputs(found) if listing.inputs else found

    def count(self, only: Filter) -> int:
        """Count the samples that `samples` would list, given no limit."""
        index = self._index()
        return sum(
            index.count(only.before, only.label, only.source, numbers)
            for numbers in self._candidates(only)
        )

    def sources(self, listing: Listing) -> list[SourceInfo]:
        listing.require_limit()
        return self._writes().sources(listing.limit)

    def suspects(self, listing: Listing) -> list[Sample]:
        listing.require_limit(MAX_SUSPECTS)
        checked, names = self._writes().checked(), self.snapshot.labels
        if len(names) < (1 if self.snapshot.settings.multi_label else 2):
            return []

        def doubted() -> Iterator[tuple[float, int, Sample]]:
            batches = rebatched(_within(SUSPECTED, self._newest_first()))
            for batch, found in self._assessed(batches, are_learned=True):
                for row in np.flatnonzero(found.priority > 0).tolist():
                    if (number := batch.numbers[row]) not in checked:
                        sample = Sample(batch.ids[row], number, batch.labels[row])
                        yield found.priority[row], number, self._answered(sample, found, row)

        worst = [sample for *_, sample in heapq.nlargest(listing.limit, doubted())]
        return self._with_inputs(worst) if listing.inputs else worst

    def review(self, listing: Listing, ids: list[str]) -> list[Sample]:
        listing.require_limit()
        check_ids(ids)
        if not self.snapshot.labels:
            return []
        if ids:
            drawn = self.waiting.read(self.waiting.arrivals_of(ids).values())
        else:
            drawn = self.waiting.read(self.waiting.draw(REVIEWED[0], self.snapshot.samples_seen))
        inputs = (Learn(kept.sample, [0], [id_], [kept.arrival]) for id_, kept in drawn)
        if not (
            pairs := [*self._assessed(rebatched(_within(REVIEWED, inputs)), are_learned=False)]
        ):
            return []
        batches, parts = zip(*pairs, strict=True)
        found = Assessment(*map(np.concatenate, zip(*parts, strict=True)))
        places = [(batch, row) for batch in batches for row in range(len(batch.ids))]

        def sample(place: int) -> Sample:
            batch, row = places[place]
            given = batch.samples.row(row) if listing.inputs else None
            return self._answered(
                Sample(batch.ids[row], batch.numbers[row], input=given), found, place
            )

        return list(map(sample, varied(found, listing.limit).tolist()))

    def _candidates(self, only: Filter) -> Iterator[set[int] | None]:
        """Yield the numbers that the filter's ids, numbers and words allow, or None for all.

        They come in groups, newest first, so that a search can stop once its page is full.
        """
        named = self._named(only)
        words = folded(only.contains).split()
        if not words:
            yield named
            return
        last = self._index().last_position(only.before)
        positions = range(self.store.history.state.base + 1, last + 1)
        for numbers in numbers_with(words, self.store.log, positions):
            yield numbers if named is None else numbers & named

    def _named(self, only: Filter) -> set[int] | None:
        check_ids(only.ids)
        index, ids = self._index(), set(only.ids)
        if only.numbers:
            entries = index.numbered(set(only.numbers))
            return {entry.number for entry in entries if not ids or entry.id in ids}
        return {entry.number for entry in index.latest(ids).values()} if ids else None

    def _described(self, entry: Entry, labels: dict[str, Label]) -> Sample:
        """Its earlier labels include those of the inputs that it replaced."""
        history = self.store.history
        named = history.index.named(entry.id)
        replaced = [e.number for e in named if e.label is None and e.number < entry.number]
        past = history.writes.past_of([entry.number, *replaced])
        earlier = [next(run) for _, run in groupby(past.labels, key=key_of)]
        if earlier and key_of(earlier[-1]) == entry.label:
            earlier.pop()
        return Sample(
            entry.id,
            entry.number,
            _as_given(entry.label, labels),
            source=past.sources[-1] if past.sources else "",
            written_at=past.time,
            earlier_labels=tuple(_as_given(label, labels) for label in earlier),
        )

    def _assessed(
        self, batches: Iterable[Learn], *, are_learned: bool
    ) -> Iterator[tuple[Learn, Assessment]]:
        """Less the inputs that the model cannot read, as after it has lost one of their columns."""
        for batch in batches:
            try:
                found = self.snapshot.assess(batch.samples, batch.labels if are_learned else None)
            except (InvalidInput, LimitExceeded):
                parts = batch.halves() if len(batch.labels) > 1 else []
                parts = [replace(p, samples=without_blank_columns(p.samples)) for p in parts]
                yield from self._assessed(parts, are_learned=are_learned)
            else:
                yield batch, found

    def _answered(self, sample: Sample, found: Assessment, row: int) -> Sample:
        return replace(
            sample,
            suggested=self.snapshot.named(found.answers[row]),
            confidence=float(found.confidences[row]),
            unknown=bool(found.is_unknown[row]),
        )

    def _newest_first(self) -> Iterator[Learn]:
        index, labels, before = self._index(), self._labels(), None
        while True:
            # As one read, since a rebuild moves samples about in the log.
            with self.store.database.transaction():
                entries, parts, size = index.page(MAX_LISTED, before), [], 0
                for run in index.inputs(entries):
                    parts.append(_labelled(run, labels))
                    size += run.bytes_read
                    if size > 16 * MIB:
                        break
            if not parts:
                return
            before = parts[-1].numbers[-1]
            yield from parts

    def _with_inputs(self, samples: list[Sample]) -> list[Sample]:
        """Less those that have gone meanwhile."""
        index, inputs, size = self._index(), dict[int, object](), 0
        wanted = deque(sorted((sample.number for sample in samples), reverse=True))
        while wanted:
            stop_if_abandoned()
            with self.store.database.transaction():
                learned = (entry for entry in index.numbered(wanted) if entry.label is not None)
                found = next(index.inputs(learned), None)
            if found is None:
                break
            run, rows = found.entries, found.taken.samples
            if (size := size + rows.nbytes) > MAX_INPUT_BYTES and inputs:
                raise LimitExceeded(f"the inputs come to over {MAX_INPUT_BYTES} bytes; list fewer")
            inputs |= {entry.number: rows.row(row) for row, entry in enumerate(run)}
            while wanted and wanted[0] >= run[-1].number:
                wanted.popleft()
        return [replace(s, input=inputs[s.number]) for s in samples if s.number in inputs]

    def _index(self) -> SampleIndex:
        if not self.store.history.state.capacity:
            raise NotReady(NO_HISTORY)
        return self.store.history.index

    def _writes(self) -> Writes:
        self._index()
        return self.store.history.writes

    def _labels(self) -> dict[str, Label]:
        return {str(label): label for label in self.snapshot.labels.values()}


def _as_given(key: Target | None, labels: dict[str, Label]) -> Target:
    """The history has labels as text, and the model knows which are numbers."""
    assert key is not None
    return as_known(key, labels)


def _labelled(run: Run, labels: dict[str, Label]) -> Learn:
    present = [_as_given(each.label, labels) for each in run.entries]
    return replace(run.taken, labels=present)


def _within(limits: tuple[int, int], parts: Iterator[Learn]) -> Iterator[Learn]:
    rows, size = limits
    for part in parts:
        stop_if_abandoned()
        yield part
        rows, size = rows - len(part.labels), size - part.samples.nbytes
        if min(rows, size) <= 0:
            return
