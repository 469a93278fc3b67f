"""A source's batches on their way to a model, and what became of them."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import grpc

from sedem_client import Receipt, SedemError, StreamBatch
from sedem_client.marks import Marks
from sedem_stream.errors import Refusal
from sedem_stream.ingest.destination import Destination
from sedem_stream.ingest.remembered import with_reading
from sedem_stream.ingest.reruns.changes import Change
from sedem_stream.ingest.reruns.rerun import Rerun
from sedem_stream.ingest.row_numbers import RowNumberCheck
from sedem_stream.ingest.source import Note, Source, SourceBatch, listing, located

Outgoing = tuple[SourceBatch, int, Marks | None]
"""A batch, its rows with those that they have replaced in the source, and any marks."""


class UploadFailed(Refusal):
    def __init__(self, cause: str, done: int) -> None:
        super().__init__(
            f"{done:,} samples are learned, but among the next, {cause}" if done else cause
        )
        self.cause = cause


class Upload:
    def __init__(
        self, client: Destination, source: Source, name: str, *, again: bool, note: Note
    ) -> None:
        self._name, self._note = name, note
        self._client, self._source, self._again = client, source, again
        self.learned = self.replaced = self.sealed = 0
        self.skipped = 0
        """Taught by an earlier run."""
        self.erased = 0
        """Taught by an earlier run, and deleted since."""
        self.removed = 0
        """Taught by an earlier run, and no longer in the source."""
        self.repeated = 0
        """In the model already, with the same id, input and label."""
        self._in_flight = deque[tuple[SourceBatch, int]]()

    def run(self, advance: Callable[[int], None]) -> None:
        try:
            if self._source.total is None:
                self._send(self._piped(), advance)
            else:
                self._send_changes(advance)
        except (SedemError, Refusal) as error:
            done = self.learned + self.skipped + self.repeated
            raise UploadFailed(self._explain(error), done) from error

    def _send_changes(self, advance: Callable[[int], None]) -> None:
        rerun = Rerun(self._client, self._source, self._name, again=self._again, note=self._note)
        if rerun.has_repeated_ids():
            rerun.settle_repeated_ids(keeps_history=self._keeps_history)
        while True:
            try:
                rerun.plan()
                passed = self.skipped + self.erased
                self.skipped = max(rerun.counts[Change.NONE] - self.learned - self.repeated, 0)
                self.erased, self.removed = rerun.counts[Change.ERASED], rerun.removed
                advance(self.skipped + self.erased - passed)
                return self._send(rerun.batches(), advance)
            except SedemError as error:
                # Another run has taught part of the file, and what is left is found again.
                is_overtaken = error.code == grpc.StatusCode.ABORTED
                if not is_overtaken or (self._again and self.learned + self.repeated):
                    raise
                self._in_flight.clear()

    def _send(self, batches: Iterable[Outgoing], advance: Callable[[int], None]) -> None:
        def requests() -> Iterator[StreamBatch]:
            for batch, rows, marks in batches:
                self._in_flight.append((batch, rows))
                ids = batch.names if any(batch.names) else None
                x = with_reading(batch.x, self._source.reading)
                yield StreamBatch(x, batch.labels, ids, marks=marks)

        self._client.learn_stream(
            requests(), on_receipt=lambda receipt: advance(self._count(receipt)), source=self._name
        )

    def _piped(self) -> Iterator[Outgoing]:
        row_numbers = RowNumberCheck(self._client, self._source, self._note)
        for batch in self._source.batches():
            yield self._without_repeats(row_numbers.checked(batch)), len(batch), None

    def _without_repeats(self, batch: SourceBatch) -> SourceBatch:
        """A request may not hold an id twice."""
        last = {name or row: row for row, name in enumerate(batch.names)}
        if len(last) == len(batch):
            return batch
        return batch.take(sorted(last.values())) if self._keeps_history else batch.unnamed()

    @cached_property
    def _keeps_history(self) -> bool:
        try:
            self._client.create_model()
        except SedemError as error:
            if error.code != grpc.StatusCode.ALREADY_EXISTS:
                raise
        return self._client.status().history is not None

    def _count(self, receipt: Receipt) -> int:
        batch, rows = self._in_flight.popleft()
        replaced = receipt.edited + rows - len(batch)
        if replaced and not self.replaced and self._source.total is None:
            self._note(
                "a row has replaced the sample with its id; to keep both, --ignore the id column"
            )
        self.learned += rows - receipt.repeated
        self.replaced += replaced
        self.repeated += receipt.repeated
        self.sealed += len(receipt.sealed_ids)
        if receipt.new_columns:
            self._note(f"the model has gained the columns {listing(receipt.new_columns)}")
        return rows

    def _explain(self, error: Exception) -> str:
        cause = re.sub(r"^batch \d+: ", "", str(error))
        if isinstance(error, SedemError) and self._in_flight:
            cause = located(cause, self._in_flight[0][0])
        return cause
