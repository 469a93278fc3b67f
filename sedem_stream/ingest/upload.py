"""Teaching a source to a model, and counting what became of its rows."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import grpc

from sedem_client import Receipt, SedemError, StreamBatch
from sedem_stream.errors import Refusal
from sedem_stream.ingest.destination import Destination
from sedem_stream.ingest.options import Note
from sedem_stream.ingest.remembered import with_reading
from sedem_stream.ingest.reruns.changes import Change
from sedem_stream.ingest.reruns.rerun import OutgoingBatch, Rerun
from sedem_stream.ingest.row_numbers import clashes_with_model
from sedem_stream.ingest.source import Source, SourceBatch, located
from sedem_stream.ingest.wording import listing

Advance = Callable[[int], None]
"""A callback that is told how many more of the source's rows are done."""


class UploadFailed(Refusal):
    def __init__(self, cause: str, done: int) -> None:
        progress = f"{done:,} samples are learned, but among the next, " if done else ""
        super().__init__(progress + cause)
        self.cause = cause


class Upload:
    """One run of `learn`. It sends all of a pipe, and of a file only what the model lacks."""

    def __init__(
        self, client: Destination, source: Source, name: str, *, again: bool, note: Note
    ) -> None:
        """Prepare to teach `source` under `name`. With `again`, every row is sent regardless."""
        self._client = client
        self._source = source
        self._name = name
        self._again = again
        self._note = note
        self._in_flight = deque[OutgoingBatch]()

        self.learned = 0
        self.replaced = 0
        """The earlier samples that rows with the same ids have replaced."""
        self.sealed = 0
        """The rows whose ids belong to samples that have left the history."""
        self.skipped = 0
        """The rows that an earlier run has taught."""
        self.erased = 0
        """The rows that an earlier run has taught, and whose samples were deleted since."""
        self.removed = 0
        """The rows that an earlier run has taught, and that the source no longer has."""
        self.repeated = 0
        """The rows that the model already had, with the same id, input and label."""

    def run(self, advance: Advance) -> None:
        try:
            if self._is_pipe:
                self._send(self._piped_batches(), advance)
            else:
                self._send_changes(advance)
        except (SedemError, Refusal) as error:
            done = self.learned + self.skipped + self.repeated
            raise UploadFailed(self._explain(error), done) from error

    @property
    def _is_pipe(self) -> bool:
        return self._source.total is None

    def _send_changes(self, advance: Advance) -> None:
        rerun = Rerun(self._client, self._source, self._name, again=self._again, note=self._note)
        if rerun.has_repeated_ids():
            rerun.resolve_repeated_ids(keeps_history=self._keeps_history)
        while True:
            try:
                rerun.plan()
                advance(self._count_unsent(rerun))
                self._send(rerun.batches(), advance)
                return
            except SedemError as error:
                # ABORTED means that another run has taught part of the file, so plan again.
                would_send_twice = self._again and self.learned + self.repeated > 0
                if error.code != grpc.StatusCode.ABORTED or would_send_twice:
                    raise
                self._in_flight.clear()

    def _count_unsent(self, rerun: Rerun) -> int:
        """Count the rows that a plan leaves out, and return how many more that is than before."""
        before = self.skipped + self.erased
        self.skipped = max(rerun.counts[Change.NONE] - self.learned - self.repeated, 0)
        self.erased = rerun.counts[Change.ERASED]
        self.removed = rerun.removed
        return self.skipped + self.erased - before

    def _send(self, batches: Iterable[OutgoingBatch], advance: Advance) -> None:
        def requests() -> Iterator[StreamBatch]:
            for outgoing in batches:
                self._in_flight.append(outgoing)
                batch = outgoing.batch
                ids = batch.names if any(batch.names) else None
                x = with_reading(batch.x, self._source.reading)
                yield StreamBatch(x, batch.labels, ids, marks=outgoing.marks)

        def on_receipt(receipt: Receipt) -> None:
            outgoing = self._in_flight.popleft()
            self._count_sent(outgoing, receipt)
            advance(outgoing.source_rows)

        self._client.learn_stream(requests(), on_receipt=on_receipt, source=self._name)

    def _piped_batches(self) -> Iterator[OutgoingBatch]:
        """Yield a pipe's batches. The first shows whether its ids are only row numbers."""
        ignores_ids = False
        for number, batch in enumerate(self._source.batches()):
            if number == 0 and self._source.ids_look_like_row_numbers:
                ignores_ids = clashes_with_model(batch, self._client, self._note)
            sent = batch.unnamed() if ignores_ids else self._without_repeated_ids(batch)
            yield OutgoingBatch(sent, len(batch), marks=None)

    def _without_repeated_ids(self, batch: SourceBatch) -> SourceBatch:
        """Keep the last row with each id or, for a model with no history, drop the ids."""
        last_rows = {name or row: row for row, name in enumerate(batch.names)}
        if len(last_rows) == len(batch):
            return batch
        return batch.take(sorted(last_rows.values())) if self._keeps_history else batch.unnamed()

    @cached_property
    def _keeps_history(self) -> bool:
        # Only a model that exists can tell.
        try:
            self._client.create_model()
        except SedemError as error:
            if error.code != grpc.StatusCode.ALREADY_EXISTS:
                raise
        return self._client.status().history is not None

    def _count_sent(self, outgoing: OutgoingBatch, receipt: Receipt) -> None:
        replaced_in_source = outgoing.source_rows - len(outgoing.batch)
        replaced = receipt.edited + replaced_in_source
        if replaced and not self.replaced and self._is_pipe:
            self._note(
                "a row has replaced the sample with its id; to keep both, --ignore the id column"
            )
        self.learned += outgoing.source_rows - receipt.repeated
        self.replaced += replaced
        self.repeated += receipt.repeated
        self.sealed += len(receipt.sealed_ids)
        if receipt.new_columns:
            self._note(f"the model has gained the columns {listing(receipt.new_columns)}")

    def _explain(self, error: Exception) -> str:
        """Word an error by the user's file, and not by the batches that it was sent in."""
        cause = re.sub(r"^batch \d+: ", "", str(error))
        if isinstance(error, SedemError) and self._in_flight:
            cause = located(cause, self._in_flight[0].batch)
        return cause
