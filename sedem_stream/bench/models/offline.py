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

from sedem_stream.bench.models import Answers, LabelledBatch, Model
from sedem_stream.datasets.dataset import Batch, Labels, Samples
from sedem_stream.errors import InvalidInput

FOLDS = 3
# From this many samples on, one fold is enough to choose by.
MANY_SAMPLES = 3000
# The most that scikit-learn's trees take in a column.
MOST_CATEGORIES = 255

Candidates = Callable[[Any, int], list[Any]]
"""From the samples and a seed, classifiers to choose among. The first is the fallback."""


class Offline(Model):
    """The candidate that cross-validates best on the samples taught, refitted on them all."""

    is_offline = True

    def __init__(self, candidates: Candidates, seed: int) -> None:
        self._candidates, self._seed = candidates, seed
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

    def predict(self, x: Batch) -> Answers:
        if self._fitted is None:
            self._fitted = self._fit()
        shares = self._fitted.predict_proba(self._read(x))
        return Answers.by_confidence(self._fitted.classes_[shares.argmax(1)], shares.max(1))

    def _fit(self) -> Any:
        whole = np.concatenate(self._batches)
        if whole.dtype == object:
            frame = pd.DataFrame(list(whole))
            self._columns = frame.columns
            self._categories = {
                name: frame[name].value_counts().index[:MOST_CATEGORIES]
                for name in frame.select_dtypes(exclude="number")
            }
        x, y = self._read(whole), np.array(self._labels)
        candidates = self._candidates(x, self._seed)
        if np.unique_counts(y).counts.min() < FOLDS:
            return candidates[0].fit(x, y)
        splitter = model_selection.StratifiedKFold(FOLDS, shuffle=True, random_state=self._seed)
        folds = list(splitter.split(x, y))[: 1 if len(y) >= MANY_SAMPLES else FOLDS]
        take = x.take if isinstance(x, pd.DataFrame) else x.__getitem__

        def loss(candidate: Any) -> float:
            return sum(
                _loss(candidate.fit(take(fit), y[fit]), take(held), y[held]) for fit, held in folds
            )

        return min(candidates, key=loss).fit(x, y)

    def _read(self, x: Batch) -> Any:
        if self._columns is None:
            return np.asarray(x)
        frame = pd.DataFrame(list(x), columns=self._columns)
        for name in frame:
            if (known := self._categories.get(name)) is None:
                frame[name] = pd.to_numeric(frame[name], errors="coerce")
            else:
                frame[name] = pd.Categorical.from_codes(
                    known.get_indexer(pd.Index(frame[name])), known
                )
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


def boosted_trees(x: Any, seed: int) -> list[Any]:
    return [
        ensemble.HistGradientBoostingClassifier(early_stopping=stops, random_state=seed)
        for stops in (False, True)
    ]


def logistic(x: Any, seed: int) -> list[Any]:
    return [
        linear_model.LogisticRegression(C=c / _variance(x), max_iter=1000)
        for c in (100, 3, 10, 30, 300, 1000)
    ]


def kernel_ridges(x: Any, seed: int) -> list[Any]:
    return [
        KernelRidge(gamma / _variance(x), ridge)
        for gamma in (1, 0.5, 2)
        for ridge in (0.1, 0.01, 1)
    ]


def _variance(x: Any) -> float:
    """Summed over the columns, so that one grid serves vectors of any length."""
    if isinstance(x, pd.DataFrame) or not np.isfinite(x).all():
        raise InvalidInput("logistic and kernel-ridge take only numbers, with no gaps")
    return float(x.var(0).sum()) or 1.0


def _loss(fitted: Any, x: Any, y: Labels) -> float:
    shares = fitted.predict_proba(x)
    if isinstance(fitted, KernelRidge):
        return float(np.mean(fitted.classes_[shares.argmax(1)] != y))
    return float(metrics.log_loss(y, shares, labels=fitted.classes_))
