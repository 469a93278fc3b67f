"""Stored samples, in batches of an even size, however they were sent."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from sedem_stream.store.changes import Learn

ROWS, BYTES = 512, 16 << 20


def rebatched(changes: Iterable[Learn]) -> Iterator[Learn]:
    for _, run in groupby(changes, key=lambda change: change.samples.form):
        pending, rows, size = list[Learn](), 0, 0
        for change in run:
            for start in range(0, len(change.labels), ROWS):
                pending.append(piece := change.take(range(len(change.labels))[start:][:ROWS]))
                rows, size = rows + len(piece.labels), size + piece.samples.nbytes
                while rows >= ROWS or size > 4 * BYTES:
                    batch, pending = _first_batch(pending)
                    rows, size = rows - len(batch.labels), sum(p.samples.nbytes for p in pending)
                    yield batch
        while pending:
            batch, pending = _first_batch(pending)
            yield batch


def _first_batch(pending: list[Learn]) -> tuple[Learn, list[Learn]]:
    count = ROWS
    while True:
        taken, rest = _split(pending, count)
        batch = Learn.joined(taken)
        if count == 1 or batch.samples.nbytes <= BYTES:
            return batch, rest
        count //= 2


def _split(pieces: list[Learn], count: int) -> tuple[list[Learn], list[Learn]]:
    for place, piece in enumerate(pieces):
        if count <= len(rows := range(len(piece.labels))):
            rest = [piece.take(rows[count:])] if count < len(rows) else []
            return [*pieces[:place], piece.take(rows[:count])], [*rest, *pieces[place + 1 :]]
        count -= len(rows)
    return pieces, []
