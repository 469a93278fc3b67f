"""Regrouping stored samples into batches of an even size, however they were sent."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from sedem_stream.store.changes import Learn

BATCH_ROWS = 512
MAX_BATCH_BYTES = 16 << 20
# Rows that are too large to fill a batch are held back only up to this many batches' bytes.
MAX_PENDING_BATCHES = 4


def rebatched(batches: Iterable[Learn]) -> Iterator[Learn]:
    """Yield the same rows in the same order. Only rows of one form share a batch."""
    for _, run in groupby(batches, key=lambda batch: batch.samples.form):
        yield from _rebatched_run(run)


def _rebatched_run(batches: Iterable[Learn]) -> Iterator[Learn]:
    pending: list[Learn] = []
    pending_rows = 0
    pending_bytes = 0
    for piece in _pieces(batches):
        pending.append(piece)
        pending_rows += len(piece.labels)
        pending_bytes += piece.samples.nbytes
        while pending_rows >= BATCH_ROWS or pending_bytes > MAX_PENDING_BATCHES * MAX_BATCH_BYTES:
            batch, pending = _first_batch(pending)
            pending_rows -= len(batch.labels)
            pending_bytes = sum(each.samples.nbytes for each in pending)
            yield batch
    while pending:
        batch, pending = _first_batch(pending)
        yield batch


def _pieces(batches: Iterable[Learn]) -> Iterator[Learn]:
    """Cut batches into pieces of at most `BATCH_ROWS`."""
    for batch in batches:
        rows = range(len(batch.labels))
        for start in rows[::BATCH_ROWS]:
            yield batch.take(rows[start : start + BATCH_ROWS])


def _first_batch(pending: list[Learn]) -> tuple[Learn, list[Learn]]:
    """Join the first rows, halving their number until they fit, and also return the rest."""
    count = BATCH_ROWS
    while True:
        taken, rest = _split(pending, count)
        batch = Learn.joined(taken)
        if count == 1 or batch.samples.nbytes <= MAX_BATCH_BYTES:
            return batch, rest
        count //= 2


def _split(pieces: list[Learn], count: int) -> tuple[list[Learn], list[Learn]]:
    """Split pieces after `count` rows."""
    for index, piece in enumerate(pieces):
        rows = range(len(piece.labels))
        if count <= len(rows):
            first = [*pieces[:index], piece.take(rows[:count])]
            remainder = [piece.take(rows[count:])] if count < len(rows) else []
            return first, remainder + pieces[index + 1 :]
        count -= len(rows)
    return pieces, []
