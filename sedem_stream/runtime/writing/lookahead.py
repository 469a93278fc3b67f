"""Decoding and encoding queued images and texts on other threads, before their turn comes.

That is half or more of the work of learning them, and the only part that can be done out of order.
"""

from collections.abc import Iterable
from concurrent.futures import Future
from itertools import islice

from sedem_stream.interruption import interruptible
from sedem_stream.learner import Encoded, Snapshot
from sedem_stream.runtime.concurrency.threads import ENCODING
from sedem_stream.runtime.requests import Action, Chain, Write
from sedem_stream.store.changes import Learn

# This is enough to keep those threads busy while the writer factorizes a covariance.
ROWS_AHEAD = 768
WRITES_AHEAD = 64


class Lookahead:
    def __init__(self) -> None:
        # The key is the `id` of a batch's samples. Holding the batch keeps that from being reused.
        self._begun: dict[int, tuple[Learn, Future[Encoded]]] = {}

    def begin(self, snapshot: Snapshot | None, upcoming: Iterable[Write]) -> None:
        rows = 0
        for write in islice(upcoming, WRITES_AHEAD):
            batch = write.action
            if snapshot is None or rows >= ROWS_AHEAD or not isinstance(batch, Learn):
                return
            if not snapshot.can_encode(len(batch.labels)):
                return
            rows += len(batch.labels)
            if id(batch.samples) not in self._begun:
                work = ENCODING.submit(_encode, snapshot, batch, write.chain)
                self._begun[id(batch.samples)] = batch, work

    def result(self, batch: Learn) -> Encoded | None:
        """Return a batch's encoding, or None if the writer must encode it, and refuse it if bad."""
        if id(batch.samples) not in self._begun:
            return None
        _, work = self._begun[id(batch.samples)]
        # Work that has not started is cancelled, since the threads are busy with other models.
        if work.cancel() or work.exception():
            return None
        return work.result()

    def drop(self, action: Action) -> None:
        if isinstance(action, Learn) and id(action.samples) in self._begun:
            _, work = self._begun.pop(id(action.samples))
            work.cancel()

    def close(self) -> None:
        for batch, _ in list(self._begun.values()):
            self.drop(batch)


def _encode(snapshot: Snapshot, batch: Learn, chain: Chain) -> Encoded:
    with interruptible(lambda: chain.is_broken):
        return snapshot.encode(batch.samples)
