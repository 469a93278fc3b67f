"""river's classifiers, with their defaults, as baselines on tables and vectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from river.base import Classifier
from river.compose import Pipeline

from sedem_stream.bench.models import Answers, LabelledBatch, Model
from sedem_stream.datasets.dataset import Batch


class RowByRow(Model):
    def __init__(self, classifier: Classifier | Pipeline) -> None:
        self._classifier = classifier
        self._latest: int | str = ""
        self._categories: dict[str, float] = {}

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            for row, label in zip(self._rows(x), labels, strict=True):
                self._classifier.learn_one(row, label)
            self._latest = labels[-1]

    def predict(self, x: Batch) -> Answers:
        # A river model that knows too little gives no probabilities.
        found = [
            self._classifier.predict_proba_one(row) or {self._latest: 0} for row in self._rows(x)
        ]
        labels = [max(shares, key=shares.__getitem__) for shares in found]
        confidences = [max(shares.values()) for shares in found]
        return Answers.by_confidence(np.array(labels), np.array(confidences, float))

    def _rows(self, x: Batch) -> list[dict[Any, Any]]:
        """Rows of numbers: each category is a column of zeros and ones, and a gap is left out."""
        if not isinstance(x, list):
            return [dict(enumerate(row)) for row in x.tolist()]
        rows = []
        for row in x:
            ones = {f"{name}={cell}": 1.0 for name, cell in row.items() if isinstance(cell, str)}
            self._categories |= dict.fromkeys(ones, 0.0)
            numbers = {name: cell for name, cell in row.items() if isinstance(cell, int | float)}
            rows.append(numbers | self._categories | ones)
        return rows
