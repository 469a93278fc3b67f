"""The learner as a river classifier."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from river import base

from sedem_stream import learner
from sedem_stream.errors import InvalidInput
from sedem_stream.store.format.pickling import pickled, unpickled

if TYPE_CHECKING:
    import pandas as pd


class SedemClassifier(base.MiniBatchClassifier):
    """A classifier for streams in which new classes keep appearing, and old ones must be kept.

    Features are numbers, category strings or None, and need no scaling or encoding. As in river,
    they may come and go, and a prediction ignores those that were never learned. `settings`
    replace the preset's.

    >>> from river import datasets, evaluate, metrics
    >>> stream = datasets.ImageSegments().take(500)
    >>> evaluate.progressive_val_score(stream, SedemClassifier(), metrics.Accuracy()).get() > 0.8
    True

    Ye and Bors, "Self-Evolved Dynamic Expansion Model for Task-Free Continual Learning", ICCV 2023.
    """

    def __init__(
        self, preset: str = "default", seed: int = 0, device: str = "cpu", **settings: Any
    ) -> None:
        self.preset, self.seed, self.device, self.settings = preset, seed, device, settings
        chosen = learner.preset(preset, seed=seed, **settings)
        self._learner = learner.Learner(chosen, learner.find_device(device))
        # river's labels may be anything hashable, so the learner gets their numbers.
        self._labels: dict[Any, int] = {}
        self._features: set[str] = set()

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Hashable, Any], y: Any) -> None:
        self._learn([x], [y])

    def learn_many(self, X: pd.DataFrame, y: pd.Series[Any]) -> None:
        if len(X) or len(y):
            self._learn(_rows_of(X), _cells_of(y))

    def predict_proba_one(self, x: dict[Hashable, Any], **kwargs: Any) -> dict[Any, float]:
        return dict(zip(self._labels, self._probabilities([x])[0].tolist(), strict=True))

    def predict_proba_many(self, X: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self._probabilities(_rows_of(X)), X.index, list(self._labels))

    def predict_many(self, X: pd.DataFrame) -> pd.Series[Any]:
        import pandas as pd

        if not self._labels:
            return pd.Series([None] * len(X), X.index, object)
        labels = list(self._labels)
        return pd.Series([labels[n] for n in self._probabilities(_rows_of(X)).argmax(1)], X.index)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_learner": pickled(self._learner)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._learner = unpickled(state["_learner"], learner.find_device(self.device))

    def _learn(self, xs: Iterable[Mapping[Hashable, Any]], ys: list[Any]) -> None:
        rows = [{str(name): value for name, value in x.items()} or self._blank() for x in xs]
        # NaN differs from itself, so each one would become a label of its own.
        if gaps := [row for row, y in enumerate(ys) if y is None or y != y]:
            raise InvalidInput(f"the label of row {gaps[0]} is missing")
        labels = self._labels.copy()
        numbers = [labels.setdefault(y, len(labels)) for y in ys]
        self._learner.learn(self._learner.accept(rows, numbers))
        self._labels = labels
        self._features.update(*rows)

    def _probabilities(self, xs: list[dict[Hashable, Any]]) -> NDArray[np.float64]:
        """`[samples, labels]`, the labels in the order of their arrival."""
        result = np.zeros((len(xs), len(self._labels)))
        if not result.size:
            return result
        rows = [{str(n): v for n, v in x.items() if str(n) in self._features} for x in xs]
        answers = self._learner.snapshot().predict(rows, top_k=len(self._labels))
        np.put_along_axis(result, np.array(answers.top_labels), answers.top_probabilities, 1)
        # float32 probabilities miss 1 by more than river allows.
        result /= result.sum(1, keepdims=True)
        return result

    def _blank(self) -> dict[str, None]:
        """A sample with no features, which a table spells as one missing cell."""
        return {min(self._features, default=""): None}


def _rows_of(X: pd.DataFrame) -> list[dict[Hashable, Any]]:
    if not X.columns.is_unique:
        raise InvalidInput(f"two columns are called {X.columns[X.columns.duplicated()][0]!r}")
    return [dict(zip(X.columns, row, strict=True)) for row in _cells_of(X)]


def _cells_of(data: pd.DataFrame | pd.Series[Any]) -> list[Any]:
    """With None for each of pandas' kinds of gap."""
    return list(np.where(data.isna(), np.array(None), data.astype(object)).tolist())
