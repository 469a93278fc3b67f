"""Images and texts that wait for the writer are decoded and encoded meanwhile, on other threads.

That is half or more of the work of learning them, and the only part that can be done out of turn.
"""

from collections.abc import Iterable
from concurrent.futures import Future
from itertools import islice

from sedem_stream.interruption import interruptible
from sedem_stream.learner import Encoded, Snapshot
from sedem_stream.runtime.requests import Action, Chain, Write
from sedem_stream.runtime.threads import ENCODING
from sedem_stream.store.changes import Learn

# Enough to keep those threads busy while the writer refactors a covariance.
ROWS_AHEAD, WRITES_AHEAD = 768, 64


class Lookahead:
    def __init__(self) -> None:
        # Each entry holds its batch, so that no other samples can take their id.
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
        """None if the writer must do it: a bad batch is then refused in its turn."""
        _, work = self._begun.get(id(batch.samples), (batch, None))
        # If it has not begun, the threads are busy with other models.
        if work is None or work.cancel() or work.exception():
            return None
        return work.result()

    def drop(self, action: Action) -> None:
        if isinstance(action, Learn) and (begun := self._begun.pop(id(action.samples), None)):
            begun[1].cancel()

    def close(self) -> None:
        for batch, _ in list(self._begun.values()):
            self.drop(batch)


def _encode(snapshot: Snapshot, batch: Learn, chain: Chain) -> Encoded:
    with interruptible(lambda: chain.is_broken):
        return snapshot.encode(batch.samples)
