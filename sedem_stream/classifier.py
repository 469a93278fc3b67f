"""The learner as a river classifier."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from river import base

from sedem_client.batch import INPUT, Table
from sedem_client.values import as_batch
from sedem_stream import learner
from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs.detection import are_counts
from sedem_stream.features.inputs.layout import LARGEST_VALUE
from sedem_stream.interruption import ctrl_c_deferred
from sedem_stream.postponement import Postponed
from sedem_stream.sample_weights import Tally, checked_weights
from sedem_stream.settings import NO_TEXT
from sedem_stream.store.format.pickling import pickled, unpickled

if TYPE_CHECKING:
    import pandas as pd


# A table spells out every cell, so a sparse frame goes to the learner this many rows at a time.
COUNTED_ROWS = 256


class _Counts(list[dict[Hashable, Any]]):
    """The rows of a sparse frame, without their zeros."""


class SedemClassifier(base.MiniBatchClassifier):
    """A classifier for streams in which new classes keep appearing, and old ones must be kept.

    Features are numbers, categories, texts or None, and need no scaling or encoding. Sparse word
    counts may have any vocabulary. As in river, features may come and go, and a prediction ignores
    those that were never learned. `settings` replace the preset's.

    A label's weights scale its odds. Among one label's samples, those that weigh less than its mean
    are learned that much less often, and one of weight 0 never.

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
        self._tallies: dict[int, Tally] = {}
        self._postponed = Postponed(self._learner)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Hashable, Any], y: Any, w: float = 1.0) -> None:
        if not self._postpone(x, y, w):
            self._learn([x], [y], w)

    def learn_many(self, X: pd.DataFrame, y: pd.Series[Any], w: ArrayLike = 1.0) -> None:
        if len(X) or len(y):
            self._learn(self._rows_of(X), _cells_of(y), w)

    def predict_proba_one(self, x: dict[Hashable, Any], **kwargs: Any) -> dict[Any, float]:
        return dict(zip(self._labels, self._probabilities([x])[0].tolist(), strict=True))

    def predict_proba_many(self, X: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self._probabilities(self._rows_of(X)), X.index, list(self._labels))

    def predict_many(self, X: pd.DataFrame) -> pd.Series[Any]:
        import pandas as pd

        if not self._labels:
            return pd.Series([None] * len(X), X.index, object)
        labels = list(self._labels)
        return pd.Series(
            [labels[n] for n in self._probabilities(self._rows_of(X)).argmax(1)], X.index
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "_learner": pickled(self._learner),
            "_postponed": list(self._postponed.samples),
            "_tallies": {label: tuple(tally) for label, tally in self._tallies.items()},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._tallies = {label: Tally(*each) for label, each in state.get("_tallies", {}).items()}
        self._learner = unpickled(state["_learner"], learner.find_device(self.device))
        self._postponed = Postponed(self._learner, state.get("_postponed", ()))

    def _postpone(self, x: Mapping[Hashable, Any], y: Any, w: float) -> bool:
        """Set a sample of a known label and of the usual weight aside, if it can wait."""
        if not (isinstance(w, float) and w == 1 and isinstance(y, Hashable) and y in self._labels):
            return False
        number = self._labels[y]
        tally, is_kept = self._tallies[number].after(w)
        row = {str(name): value for name, value in x.items()}
        if not (is_kept and self._postponed.take(row, number)):
            return False
        self._tallies[number] = tally
        return True

    def _learn(self, xs: Sequence[Mapping[Hashable, Any]], ys: list[Any], w: ArrayLike) -> None:
        rows = [{str(name): value for name, value in x.items()} or self._blank() for x in xs]
        # NaN differs from itself, so each one would become a label of its own.
        if gaps := [row for row, y in enumerate(ys) if y is None or y != y]:
            raise InvalidInput(f"the label of row {gaps[0]} is missing")
        if len(rows) != len(ys):
            raise InvalidInput(f"the batch has {len(rows)} rows but {len(ys)} labels")
        labels, tallies = self._labels.copy(), self._tallies.copy()
        kept, numbers = [], []
        for row, y, weight in zip(rows, ys, checked_weights(w, len(ys)), strict=True):
            if weight:
                number = labels.setdefault(y, len(labels))
                tallies[number], is_kept = tallies.get(number, Tally()).after(weight)
                if is_kept:
                    kept.append(row)
                    numbers.append(number)
        self._postponed.hand_over()
        self._learner.accept_labels(numbers, len(kept))
        # There is no log from which to make a half-taught learner again.
        with ctrl_c_deferred():
            for part in _parts(xs, len(kept)):
                self._learner.learn(self._learner.accept(kept[part], numbers[part]))
            self._labels, self._tallies = labels, tallies
            self._features.update(*kept)

    def _probabilities(self, xs: list[dict[Hashable, Any]]) -> NDArray[np.float64]:
        """`[samples, labels]`, the labels in the order of their arrival."""
        result = np.zeros((len(xs), len(self._labels)))
        if not result.size:
            return result
        rows = [{str(n): v for n, v in x.items() if str(n) in self._features} for x in xs]
        for part in _parts(xs, len(rows)):
            numbers, probabilities = self._learner.snapshot().probabilities(rows[part])
            result[part, np.array(numbers)] = probabilities
        self._postponed.note_answered(rows[-1])
        for number, tally in self._tallies.items():
            if tally.weight != tally.learned:
                result[:, number] *= tally.weight / tally.learned
        result /= result.sum(1, keepdims=True)
        return result

    def _rows_of(self, X: pd.DataFrame) -> list[dict[Hashable, Any]]:
        if not X.columns.is_unique:
            raise InvalidInput(f"two columns are called {X.columns[X.columns.duplicated()][0]!r}")
        if (counts := _counts_in(X)) is not None and self._reads_as_counts(counts):
            return counts
        return [dict(zip(X.columns, row, strict=True)) for row in _cells_of(X)]

    def _reads_as_counts(self, rows: _Counts) -> bool:
        """Otherwise a zero is a value, and must be spelled out."""
        settings, schema = self._learner.settings, self._learner.snapshot().schema
        if schema and "counts" in schema.kinds().values():
            return True
        first = [{str(name): value for name, value in row.items()} for row in rows[:COUNTED_ROWS]]
        is_early = self._learner.samples_seen < settings.warmup and settings.text_stem != NO_TEXT
        return is_early and are_counts(cast(Table, as_batch(first).fields[INPUT]))

    def _blank(self) -> dict[str, None]:
        """A sample with no features, which a table spells as one missing cell."""
        return {min(self._features, default=""): None}


def _counts_in(X: pd.DataFrame) -> _Counts | None:
    """If it is sparse, and no value in it could be refused."""
    if not X.size or any(getattr(dtype, "fill_value", None) != 0 for dtype in set(X.dtypes)):
        return None
    matrix, names = cast(Any, X).sparse.to_coo().tocsr().astype(float), X.columns.to_numpy()
    matrix.eliminate_zeros()
    if not (abs(matrix.data) <= LARGEST_VALUE).all():
        return None
    columns, values = names[matrix.indices], matrix.data.tolist()
    return _Counts(
        dict(zip(columns[a:b], values[a:b], strict=True)) for a, b in pairwise(matrix.indptr)
    )


def _parts(xs: Sequence[object], rows: int) -> list[slice]:
    size = COUNTED_ROWS if isinstance(xs, _Counts) else max(rows, 1)
    return [slice(start, start + size) for start in range(0, rows, size)]


def _cells_of(data: pd.DataFrame | pd.Series[Any]) -> list[Any]:
    """With None for each of pandas' kinds of gap."""
    return list(np.where(data.isna(), np.array(None), data.astype(object)).tolist())
