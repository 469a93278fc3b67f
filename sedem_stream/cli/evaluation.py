"""The figures of a model on a labelled file, from the samples that it was not taught."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_client import Prediction, Status
from sedem_client.targets import Target, labels_in
from sedem_stream.cli.confusion import Confusion
from sedem_stream.cli.probabilities import ProbabilityScores, RecallCurve, probabilities_of

# The share of the scored samples that may have been taught unnoticed. At an accuracy of 80%, so
# many add at most a point.
MOST_UNNOTICED_SHARE = 0.05
# Finding no copy clears a file only if a taught one would show none more rarely than this.
MOST_CHANCE_OF_NO_COPY = 0.05
FIGURES = ("accuracy", "precision", "recall", "f1", "auc", "log_loss")


class Evaluation:
    def __init__(
        self, status: Status, wanted_recall: tuple[str, float] | None, *, with_taught: bool
    ) -> None:
        self.status, self.with_taught = status, with_taught
        self.known = [str(label) for label in status.labels]
        self.top_k = max(len(self.known), 1)
        """What to ask of the model, so that its answers list every label."""
        self.confusion = Confusion()
        self.total = 0
        self.taught = 0
        """The samples that were left out, since the model or its rival keeps a copy of them."""
        self._recognised = 0
        """Those of them that this model keeps."""
        self._memory_share = min(status.memory_samples / max(status.samples_held, 1), 1)
        self._wanted_recall = wanted_recall
        self._scores = ProbabilityScores(self.known, multi_label=status.multi_label)
        self._curve = RecallCurve()

    def add(
        self,
        labels: Sequence[Any],
        answers: Prediction,
        taught_to_rival: NDArray[np.bool_] | bool = False,
    ) -> NDArray[np.bool_]:
        """Score a batch, and return whether each of the scored samples was answered rightly.

        In a comparison, the samples that the other model was taught are left out too.
        """
        is_taught = answers.taught | taught_to_rival
        rows = np.flatnonzero(~is_taught | self.with_taught).tolist()
        self.total += len(labels)
        self.taught += len(labels) - len(rows)
        self._recognised += 0 if self.with_taught else int(answers.taught.sum())
        if not rows:
            return np.zeros(0, bool)
        truths = [_texts(labels[row]) for row in rows]
        probabilities = probabilities_of(self.known, answers)[rows]
        predictions = [_texts(answers.labels[row]) for row in rows]
        self.confusion.add(truths, predictions)
        self._scores.add(truths, probabilities)
        if self._wanted_recall:
            label, _ = self._wanted_recall
            is_own = np.array([label in truth for truth in truths])
            self._curve.add(is_own, probabilities[:, self.known.index(label)])
        return np.array([one == other for one, other in zip(truths, predictions, strict=True)])

    @property
    def why_unscored(self) -> str | None:
        """Say why the file is no test of the model, or return None if it is one."""
        if self.taught == self.total:
            return f"The model was taught all {self.total:,} samples."
        if not (self._recognised and self._memory_share):
            return None
        # The model recognises only what is in its memory, so each copy found stands for more.
        rest = self.total - self.taught
        unnoticed = min(self._recognised * (1 / self._memory_share - 1), rest)
        if unnoticed <= MOST_UNNOTICED_SHARE * rest:
            return None
        return (
            f"The model was taught {self._recognised:,} of the {self.total:,} samples, and "
            f"probably about {unnoticed:,.0f} more: its memory holds only "
            f"{self._memory_share:.1%} of what it has learned, and it cannot recognise the rest."
        )

    @property
    def is_unchecked(self) -> bool:
        """Say whether the memory holds so little that even a taught file might show no copy."""
        if self._recognised or self.with_taught:
            return False
        chance_of_no_copy = (1 - self._memory_share) ** self.total
        return bool(chance_of_no_copy > MOST_CHANCE_OF_NO_COPY)

    def report(self) -> dict[str, Any]:
        """Return the figures, which are None if the file is no test of the model."""
        if self.why_unscored:
            nothing = dict.fromkeys((*FIGURES, "micro_f1", "macro_f1", "threshold"))
            return {"samples": 0, "taught": self.taught, **nothing, "labels": {}}
        labels = {label: self._of_label(label) for label in self.confusion.labels}
        each = labels.values()
        macro_f1 = _mean_of_measured(label["f1"] for label in each)
        return {
            "samples": self.confusion.samples,
            "taught": self.taught,
            "accuracy": self.confusion.accuracy,
            "precision": _mean_of_measured(label["precision"] or 0 for label in each),
            "recall": _mean_of_measured(label["accuracy"] for label in each),
            "f1": macro_f1,
            "micro_f1": self.confusion.micro_f1,
            "macro_f1": macro_f1,
            "auc": _mean_of_measured(label["auc"] for label in each),
            "log_loss": self._scores.log_loss,
            "threshold": self._threshold(),
            "labels": labels,
        }

    def _of_label(self, label: str) -> dict[str, Any]:
        answers = self.confusion.answers[label]
        return {
            "samples": self.confusion.times_true[label],
            "accuracy": self.confusion.recall(label),
            "precision": self.confusion.precision(label),
            "f1": self.confusion.f1(label),
            "auc": self._scores.auc(label),
            "predictions": dict(answers.most_common()),
        }

    def _threshold(self) -> dict[str, Any] | None:
        if not self._wanted_recall:
            return None
        label, recall = self._wanted_recall
        point = self._curve.reaching(recall)
        return {"label": label, **asdict(point)} if point else None


def _texts(target: Target) -> set[str]:
    return set(map(str, labels_in(target)))


def _mean_of_measured(values: Iterable[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return fmean(measured) if measured else None
