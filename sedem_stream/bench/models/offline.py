"""scikit-learn's classifiers as baselines: they keep the whole stream, and fit it all at once."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import (  # type: ignore[import-untyped]
    ensemble,
    kernel_ridge,
    linear_model,
    metrics,
    model_selection,
)

from sedem_stream.bench.models.model import Answers, LabelledBatch, Model
from sedem_stream.datasets import Inputs, Labels, Samples
from sedem_stream.errors import InvalidInput

FOLDS = 3
# A judgement: from this many samples on, one fold is enough to choose a candidate by.
SINGLE_FOLD_SAMPLES = 3000
# The most categories that scikit-learn's trees take in a column.
MAX_CATEGORIES = 255

Family = Callable[[Any, int], list[Any]]
"""Takes the samples and a seed, and returns the candidate classifiers to choose among."""


class Offline(Model):
    """The candidate of a family that cross-validates best, refitted on all the samples.

    If a label has too few samples for cross-validation, it is the family's first candidate.
    """

    is_offline = True

    def __init__(self, family: Family, seed: int) -> None:
        self._family = family
        self._seed = seed
        self._batches: list[Samples] = []
        self._labels: list[int | str] = []
        self._categories: dict[Hashable, pd.Index] = {}
        self._columns: pd.Index | None = None
        self._fitted: Any = None

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            self._batches.append(np.asarray(x))
            self._labels += labels
        self._fitted = None

    def predict(self, x: Inputs) -> Answers:
        if self._fitted is None:
            self._fitted = self._fit()
        probabilities = self._fitted.predict_proba(self._as_features(x))
        labels = self._fitted.classes_[probabilities.argmax(1)]
        return Answers.by_confidence(labels, probabilities.max(1))

    def _fit(self) -> Any:
        whole = np.concatenate(self._batches)
        if whole.dtype == object:
            frame = pd.DataFrame(list(whole))
            self._columns = frame.columns
            self._categories = {
                name: frame[name].value_counts().index[:MAX_CATEGORIES]
                for name in frame.select_dtypes(exclude="number")
            }
        x = self._as_features(whole)
        y = np.array(self._labels)
        candidates = self._family(x, self._seed)
        if np.unique_counts(y).counts.min() < FOLDS:
            return candidates[0].fit(x, y)
        splitter = model_selection.StratifiedKFold(FOLDS, shuffle=True, random_state=self._seed)
        folds = list(splitter.split(x, y))
        if len(y) >= SINGLE_FOLD_SAMPLES:
            folds = folds[:1]

        def cross_validated_loss(candidate: Any) -> float:
            total = 0.0
            for train, test in folds:
                candidate.fit(x.take(train, axis=0), y[train])
                total += _loss(candidate, x.take(test, axis=0), y[test])
            return total

        return min(candidates, key=cross_validated_loss).fit(x, y)

    def _as_features(self, x: Inputs) -> Any:
        """Return vectors as an array, and rows as a frame with the training part's column types."""
        if self._columns is None:
            return np.asarray(x)
        frame = pd.DataFrame(list(x), columns=self._columns)
        for name in frame:
            if name in self._categories:
                codes = self._categories[name].get_indexer(pd.Index(frame[name]))
                frame[name] = pd.Categorical.from_codes(codes, self._categories[name])
            else:
                frame[name] = pd.to_numeric(frame[name], errors="coerce")
        return frame


class KernelRidge:
    """Regression on one-hot labels with a Gaussian kernel. Its scores are not probabilities."""

    def __init__(self, gamma: float, ridge: float) -> None:
        self._regression = kernel_ridge.KernelRidge(ridge, kernel="rbf", gamma=gamma)

    def fit(self, x: NDArray[Any], y: Labels) -> Self:
        self.classes_ = np.unique(y)
        self._regression.fit(x, (y[:, None] == self.classes_).astype(np.float32))
        return self

    def predict_proba(self, x: NDArray[Any]) -> Any:
        return self._regression.predict(x).clip(max=1)


def _boosted_trees(x: Any, seed: int) -> list[Any]:
    return [
        ensemble.HistGradientBoostingClassifier(early_stopping=stops, random_state=seed)
        for stops in (False, True)
    ]


def _logistic_regressions(x: Any, seed: int) -> list[Any]:
    return [
        linear_model.LogisticRegression(C=c / _variance(x), max_iter=1000)
        for c in (100, 3, 10, 30, 300, 1000)
    ]


def _kernel_ridges(x: Any, seed: int) -> list[Any]:
    return [
        KernelRidge(gamma / _variance(x), ridge)
        for gamma in (1, 0.5, 2)
        for ridge in (0.1, 0.01, 1)
    ]


FAMILIES: dict[str, Family] = {
    "boosted-trees": _boosted_trees,
    "logistic": _logistic_regressions,
    "kernel-ridge": _kernel_ridges,
}


def _variance(x: Any) -> float:
    """Sum the columns' variances. Dividing by that lets one grid serve vectors of any scale."""
    if isinstance(x, pd.DataFrame) or not np.isfinite(x).all():
        raise InvalidInput("logistic and kernel-ridge take only numbers, with no gaps")
    return float(x.var(0).sum()) or 1.0


def _loss(fitted: Any, x: Any, y: Labels) -> float:
    """Return the log loss, or the error rate of a model whose scores are not probabilities."""
    scores = fitted.predict_proba(x)
    if isinstance(fitted, KernelRidge):
        return float(np.mean(fitted.classes_[scores.argmax(1)] != y))
    return float(metrics.log_loss(y, scores, labels=fitted.classes_))
