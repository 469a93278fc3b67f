"""Scoring a model on a labelled file, by the samples that it was not taught."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_client import Prediction, Status
from sedem_client.targets import Target, labels_in
from sedem_stream.cli.answers import Answerer
from sedem_stream.cli.evaluation.confusion import ConfusionMatrix
from sedem_stream.cli.evaluation.probabilities import (
    ProbabilityScores,
    RecallCurve,
    probabilities_of,
)
from sedem_stream.cli.options.input_file import InputFile
from sedem_stream.cli.options.model_choice import Model
from sedem_stream.cli.output.notes import progress

Report = dict[str, Any]
"""The figures, as `sedem evaluate --json` prints them."""

# The share of the scored samples that may have been taught unnoticed. At an accuracy of 80%, so
# many add at most a point.
MAX_UNNOTICED_SHARE = 0.05
# A file in which the model recognises no sample counts as unseen only if a taught file would go
# unrecognised with less than this probability, which is the customary significance level.
MAX_PROBABILITY_OF_NO_MATCH = 0.05
FIGURES = ("accuracy", "precision", "recall", "f1", "auc", "log_loss")


class Evaluation:
    """The running figures of one model on one file.

    A model recognises a taught sample only if it has a copy in its memory. Such samples are left
    out, and their number tells how many more may have been taught unnoticed.
    """

    def __init__(
        self, status: Status, wanted_recall: tuple[str, float] | None, *, with_taught: bool
    ) -> None:
        self.status = status
        self.with_taught = with_taught
        self.model_labels = [str(label) for label in status.labels]
        self.top_k = max(len(self.model_labels), 1)
        """What to ask of the model, so that its answers list every label."""
        self.confusion = ConfusionMatrix()
        self.missing_columns: list[str] = []
        """The columns that the model has learned from, and in which the file has no value."""
        self._total = 0
        self._taught = 0
        """The samples that were left out, since this model or the one beside it recognised them."""
        self._recognised = 0
        """The samples that were left out and that this model recognised."""
        self._memory_share = min(status.memory_samples / max(status.samples_held, 1), 1)
        self._wanted_recall = wanted_recall
        self._scores = ProbabilityScores(self.model_labels, multi_label=status.multi_label)
        self._recall_curve = RecallCurve()

    def run(self, model: Model, file: InputFile, prior: str | None) -> None:
        """Score the model on the whole file."""
        with file.open(self.status) as source, progress("Evaluating", source) as advance:
            answerer = Answerer(model, self.status, source, prior=prior, top_k=self.top_k)
            for batch in answerer.batches():
                self.add(batch.labels, answerer.answer(batch))
                advance(len(batch))
        self.finish(answerer)

    def finish(self, answerer: Answerer) -> None:
        """Record what is known only once the whole file has been answered."""
        answerer.finish()
        self.missing_columns = answerer.missing_columns.names

    def add(
        self,
        labels: Sequence[Any],
        answers: Prediction,
        taught_to_other: NDArray[np.bool_] | bool = False,
    ) -> NDArray[np.bool_]:
        """Score a batch, and return whether each of the scored samples was answered rightly.

        In a comparison, the samples that the other model was taught are left out too.
        """
        is_taught = answers.taught | taught_to_other
        rows = np.flatnonzero(~is_taught | self.with_taught).tolist()
        self._total += len(labels)
        self._taught += len(labels) - len(rows)
        if not self.with_taught:
            self._recognised += int(answers.taught.sum())
        if not rows:
            return np.zeros(0, bool)

        truths = [_as_set(labels[row]) for row in rows]
        predictions = [_as_set(answers.labels[row]) for row in rows]
        probabilities = probabilities_of(self.model_labels, answers)[rows]
        self.confusion.add(truths, predictions)
        self._scores.add(truths, probabilities)
        if self._wanted_recall:
            label, _ = self._wanted_recall
            is_positive = np.array([label in truth for truth in truths])
            self._recall_curve.add(is_positive, probabilities[:, self.model_labels.index(label)])
        pairs = zip(truths, predictions, strict=True)
        return np.array([truth == prediction for truth, prediction in pairs])

    @property
    def why_unscored(self) -> str | None:
        """The reason why the file is no test of the model, or None if it is a fair one."""
        if self._taught == self._total:
            return f"The model was taught all {self._total:,} samples."
        if not (self._recognised and self._memory_share):
            return None
        # The model recognises only what is in its memory, so each match stands for several samples.
        scored = self._total - self._taught
        unnoticed = min(self._recognised * (1 / self._memory_share - 1), scored)
        if unnoticed <= MAX_UNNOTICED_SHARE * scored:
            return None
        return (
            f"The model was taught {self._recognised:,} of the {self._total:,} samples, and "
            f"probably about {unnoticed:,.0f} more: its memory holds only "
            f"{self._memory_share:.1%} of what it has learned, and it cannot recognise the rest."
        )

    @property
    def is_unchecked(self) -> bool:
        """Whether the memory holds so little that even a taught file might go unrecognised."""
        if self._recognised or self.with_taught:
            return False
        probability_of_no_match = (1 - self._memory_share) ** self._total
        return bool(probability_of_no_match > MAX_PROBABILITY_OF_NO_MATCH)

    def report(self) -> Report:
        """Return the figures, each of which is None if the file is no test of the model."""
        if self.why_unscored:
            return {
                "samples": 0,
                "taught": self._taught,
                "missing_columns": self.missing_columns,
                **dict.fromkeys((*FIGURES, "micro_f1", "macro_f1", "threshold")),
                "labels": {},
            }
        by_label = {label: self._label_figures(label) for label in self.confusion.labels}
        label_figures = by_label.values()
        macro_f1 = _mean_of_measured(figures["f1"] for figures in label_figures)
        return {
            "samples": self.confusion.samples,
            "taught": self._taught,
            "missing_columns": self.missing_columns,
            "accuracy": self.confusion.accuracy,
            "precision": _mean_of_measured(figures["precision"] or 0 for figures in label_figures),
            "recall": _mean_of_measured(figures["accuracy"] for figures in label_figures),
            "f1": macro_f1,
            "micro_f1": self.confusion.micro_f1,
            "macro_f1": macro_f1,
            "auc": _mean_of_measured(figures["auc"] for figures in label_figures),
            "log_loss": self._scores.log_loss,
            "threshold": self._threshold(),
            "labels": by_label,
        }

    def _label_figures(self, label: str) -> dict[str, Any]:
        return {
            "samples": self.confusion.support[label],
            # The published name of a label's recall is `accuracy`.
            "accuracy": self.confusion.recall(label),
            "precision": self.confusion.precision(label),
            "f1": self.confusion.f1(label),
            "auc": self._scores.auc(label),
            "predictions": dict(self.confusion.counts[label].most_common()),
        }

    def _threshold(self) -> dict[str, Any] | None:
        if not self._wanted_recall:
            return None
        label, recall = self._wanted_recall
        point = self._recall_curve.operating_point(recall)
        return {"label": label, **asdict(point)} if point else None


def _as_set(target: Target) -> set[str]:
    return set(map(str, labels_in(target)))


def _mean_of_measured(values: Iterable[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return fmean(measured) if measured else None
