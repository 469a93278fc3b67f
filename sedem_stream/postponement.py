"""Rows that river predicts and then learns, one at a time, on their way to the learner.

Most would only wait there for their step, and until then change nothing but a common label's count.
Reading such a row costs half as much as an answer, so they are gathered here, and read as a batch.
"""

from collections.abc import Iterable
from operator import is_
from typing import Any

from sedem_stream.interruption import ctrl_c_deferred
from sedem_stream.learner import Learner
from sedem_stream.learner.learner import Slack

Row = dict[str, Any]


class Postponed:
    def __init__(self, learner: Learner, samples: Iterable[tuple[Row, int]] = ()) -> None:
        self.samples = list(samples)
        self._learner = learner
        self._slack: Slack | None = None
        self._answered: Row = {}

    def note_answered(self, row: Row) -> None:
        """Remember a row that a prediction has checked, since none may be refused later."""
        self._answered = row

    def take(self, row: Row, label: int) -> bool:
        """Keep a sample for later, or return False if the learner must have it now."""
        answered = self._answered
        is_checked = list(row) == list(answered) and all(map(is_, row.values(), answered.values()))
        if not (row and is_checked):
            return False
        if self._slack is None:
            self._slack = self._learner.slack()
        if label not in self._slack.labels or len(self.samples) >= self._slack.samples:
            return False
        self.samples.append((row, label))
        return True

    def hand_over(self) -> None:
        """Teach the learner all that is kept. Call it before anything else changes the learner."""
        self._slack = None
        if not self.samples:
            return
        rows, labels = zip(*self.samples, strict=True)
        with ctrl_c_deferred():
            self._learner.learn(self._learner.accept(rows, labels))
            self.samples = []
