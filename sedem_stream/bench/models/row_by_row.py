"""river's classifiers, with their defaults, as baselines on tables and vectors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from river.base import Classifier
from river.compose import Pipeline

from sedem_stream.bench.models.model import Answers, LabelledBatch, Model
from sedem_stream.datasets import Inputs


class RowByRow(Model):
    def __init__(self, classifier: Classifier | Pipeline) -> None:
        self._classifier = classifier
        self._latest_label: int | str = ""
        self._zeros_by_category: dict[str, float] = {}

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            for row, label in zip(self._rows(x), labels, strict=True):
                self._classifier.learn_one(row, label)
            self._latest_label = labels[-1]

    def predict(self, x: Inputs) -> Answers:
        labels = []
        confidences = []
        for row in self._rows(x):
            # A river model that has seen too little gives no probabilities.
            probabilities = self._classifier.predict_proba_one(row) or {self._latest_label: 0}
            best = max(probabilities, key=probabilities.__getitem__)
            labels.append(best)
            confidences.append(probabilities[best])
        return Answers.by_confidence(np.array(labels), np.array(confidences, float))

    def _rows(self, x: Inputs) -> list[dict[Any, Any]]:
        """Return rows of numbers, with categories one-hot encoded and missing cells left out."""
        if not isinstance(x, list):
            return [dict(enumerate(row)) for row in x.tolist()]
        rows = []
        for row in x:
            ones = {f"{name}={cell}": 1.0 for name, cell in row.items() if isinstance(cell, str)}
            self._zeros_by_category |= dict.fromkeys(ones, 0.0)
            numbers = {name: cell for name, cell in row.items() if isinstance(cell, int | float)}
            rows.append(numbers | self._zeros_by_category | ones)
        return rows
