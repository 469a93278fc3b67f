"""Batching the rows that river predicts and then learns, one at a time.

Most would only wait in the learner for their step, and until then change nothing but a common
label's count. Reading such a row alone costs half as much as an answer. So they are gathered here,
and read as one batch.
"""

from collections.abc import Iterable
from operator import is_

from sedem_stream.classifier.adapter import Row
from sedem_stream.interruption import ctrl_c_deferred
from sedem_stream.learner import Learner
from sedem_stream.learner.learner import Slack


class Postponed:
    """Samples that the learner has yet to be given, as pairs of a row and a label's number."""

    def __init__(self, learner: Learner, samples: Iterable[tuple[Row, int]] = ()) -> None:
        self.samples = list(samples)
        self._learner = learner
        self._slack: Slack | None = None
        self._last_predicted: Row = {}

    def note_predicted(self, row: Row) -> None:
        """Remember a row that a prediction has checked. Only such a row can be postponed.

        Any other might be refused, and the caller would then hear of it too late.
        """
        self._last_predicted = row

    def take(self, row: Row, label: int) -> bool:
        """Keep a sample for later, or return False if the learner must have it now."""
        if not (row and self._was_just_predicted(row)):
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

    def _was_just_predicted(self, row: Row) -> bool:
        predicted = self._last_predicted
        return list(row) == list(predicted) and all(map(is_, row.values(), predicted.values()))
