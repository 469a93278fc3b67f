"""A source's batches on their way to a model, and what became of them."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import grpc

from sedem_client import Client, Receipt, SedemError
from sedem_stream.cli.display import some
from sedem_stream.cli.files import located, note, status_if_any
from sedem_stream.cli.row_numbers import RowNumberCheck
from sedem_stream.errors import Refusal
from sedem_stream.ingest import Source, SourceBatch
from sedem_stream.ingest.remembered import with_reading
from sedem_stream.ingest.source import BATCH_PHOTOS
from sedem_stream.runtime.limits import MAX_LISTED

# A folder's batches whose labels in the model can be asked for in one call.
LOOKUP_BATCHES = MAX_LISTED // BATCH_PHOTOS


class Upload:
    def __init__(self, client: Client, source: Source, name: str, *, again: bool) -> None:
        self._name = name
        self._client, self._source, self._again = client, source, again
        self.learned = self.replaced = self.sealed = 0
        self.skipped = 0
        """Taught by an earlier run."""
        self.repeated = 0
        """In the model already, with the same id, input and label."""
        self._row_numbers = RowNumberCheck(client, source)
        self._in_flight = deque[tuple[SourceBatch, int]]()
        """Each with the number of its rows that later ones have replaced."""

    def run(self, advance: Callable[[int], None]) -> None:
        try:
            for name, batches in self._source.producer_streams():
                self._client.learn_stream(
                    self._requests(batches),
                    on_receipt=lambda receipt: advance(self._count(receipt)),
                    producer=None if self._again else name,
                    source=self._name,
                )
        except (SedemError, Refusal) as error:
            raise Refusal(self._explain(error)) from error

    def _requests(self, batches: Iterable[SourceBatch]) -> Iterator[tuple[Any, ...]]:
        is_folder = self._source.is_folder and not self._again
        for whole in self._freeing_moved(batches) if is_folder else batches:
            batch = self._without_repeats(self._row_numbers.checked(whole))
            self._in_flight.append((batch, len(whole) - len(batch)))
            ids = batch.names if any(batch.names) else None
            x = with_reading(batch.x, self._source.reading)
            yield x, batch.labels, ids, (), None if self._again else batch.producer

    def _without_repeats(self, batch: SourceBatch) -> SourceBatch:
        """A request may not hold an id twice, and cutting it would upset a producer's count."""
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

    def _freeing_moved(self, batches: Iterable[SourceBatch]) -> Iterator[SourceBatch]:
        """A file that is moved back to where it was once taught must not pass for a resend.

        Unless that label is gone from the model, since `rename` and `forget` are to last.
        """
        status, batches = status_if_any(self._client), iter(batches)
        if not (status and status.history):
            yield from batches
            return
        known = set(map(str, status.labels))
        while group := list(islice(batches, LOOKUP_BATCHES)):
            names = [name for batch in group for name in batch.names]
            held = {s.id: str(s.label) for s in self._client.samples(len(names), ids=names)}
            for batch in group:
                is_moved = any(
                    held.get(name, label) != label and label in known
                    for name, label in zip(batch.names, map(str, batch.labels), strict=True)
                )
                yield replace(batch, producer=None) if is_moved else batch

    def _count(self, receipt: Receipt) -> int:
        batch, superseded = self._in_flight.popleft()
        rows = len(batch) + superseded
        if receipt.duplicate:
            self.skipped += rows
            return rows
        replaced = receipt.edited + superseded
        if replaced and not self.replaced and self._source.total is None:
            note("a row has replaced the sample with its id; to keep both, --ignore the id column")
        self.learned += rows - receipt.repeated
        self.replaced += replaced
        self.repeated += receipt.repeated
        self.sealed += len(receipt.sealed_ids)
        if receipt.new_columns:
            note(f"the model has gained the columns {some(receipt.new_columns)}")
        return rows

    def _explain(self, error: Exception) -> str:
        cause = re.sub(r"^batch \d+: ", "", str(error))
        if isinstance(error, SedemError) and self._in_flight:
            cause = located(cause, self._in_flight[0][0])
        done = self.learned + self.skipped + self.repeated
        return f"{done:,} samples are learned, but among the next, {cause}" if done else cause
