"""river's classifiers, with their defaults, as baselines on tables and vectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from river.base import Classifier

from sedem_stream.bench.models import Answers, LabelledBatch, Model
from sedem_stream.datasets.dataset import Batch


class RowByRow(Model):
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._latest: int | str | None = None

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            for row, label in zip(_rows(x), labels, strict=True):
                self._classifier.learn_one(row, label)
            self._latest = labels[-1]

    def predict(self, x: Batch) -> Answers:
        # A river model that knows too little gives no probabilities.
        found = [self._classifier.predict_proba_one(row) or {self._latest: 0} for row in _rows(x)]
        labels = [max(shares, key=shares.__getitem__) for shares in found]
        confidences = [max(shares.values()) for shares in found]
        return Answers.by_confidence(np.array(labels), np.array(confidences, float))


def _rows(x: Batch) -> list[dict[Any, Any]]:
    """Rows of numbers only: a category becomes a column of its own, and a gap is left out."""
    if isinstance(x, list):
        return [
            dict(
                (f"{name}={cell}", 1.0) if isinstance(cell, str) else (name, cell)
                for name, cell in row.items()
                if cell is not None
            )
            for row in x
        ]
    return [dict(enumerate(row)) for row in x.tolist()]
