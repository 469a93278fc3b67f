"""The river classifier for samples that have one label each."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from river import base

from sedem_client.batch import INPUT, Table
from sedem_client.values import as_batch
from sedem_stream import learner
from sedem_stream.classifier import frames
from sedem_stream.classifier.adapter import Features, RiverAdapter, as_row
from sedem_stream.classifier.postponement import Postponed
from sedem_stream.classifier.sample_weights import LabelWeights, checked_weights
from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs.detection import are_counts
from sedem_stream.interruption import ctrl_c_deferred
from sedem_stream.settings import NO_TEXT

if TYPE_CHECKING:
    import pandas as pd


class SedemClassifier(RiverAdapter, base.MiniBatchClassifier):
    """A classifier for streams in which new classes keep appearing, and old ones must be kept.

    Features are numbers, categories, texts or None, and need no scaling or encoding. Sparse word
    counts may have any vocabulary. As in river, features may come and go, and a prediction ignores
    those that were never learned.

    Args:
        preset: The settings to start from: `default`, `accurate` or `paper`.
        seed: Seeds every random choice.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU where there is one.
        **settings: Any settings that replace the preset's, such as `prior="recent"`.

    Example:
        >>> from river import datasets, evaluate, metrics
        >>> stream = datasets.ImageSegments().take(300)
        >>> accuracy = evaluate.progressive_val_score(stream, SedemClassifier(), metrics.Accuracy())
        >>> accuracy.get() > 0.75
        True

    Ye and Bors, "Self-Evolved Dynamic Expansion Model for Task-Free Continual Learning", ICCV 2023.
    """

    __module__ = "sedem_stream.classifier"

    def __init__(
        self, preset: str = "default", seed: int = 0, device: str = "cpu", **settings: Any
    ) -> None:
        super().__init__(learner.preset(preset, seed=seed, **settings), device)
        self.preset = preset
        self.seed = seed
        self.settings = settings
        self._weights: dict[int, LabelWeights] = {}
        self._postponed = Postponed(self._learner)

    def learn_one(self, x: dict[Hashable, Any], y: Any, w: float = 1.0) -> None:
        """Learn one sample.

        Args:
            x: The sample's features, by name.
            y: Its label, which may be any hashable value but None and NaN.
            w: Its weight. A label's weights scale its odds. Among one label's samples, those that
                weigh less than its mean are learned that much less often, and a weight of 0 never.

        Raises:
            InvalidInput: The sample was refused, and nothing has changed.
        """
        if not self._postpone(x, y, w):
            self._learn([x], [y], w)

    def learn_many(self, X: pd.DataFrame, y: pd.Series[Any], w: ArrayLike = 1.0) -> None:
        """Learn a frame of samples, which is much faster than learning them one at a time.

        Args:
            X: One sample in each row. The frame may be sparse.
            y: The samples' labels, in the same order.
            w: One weight for all samples, or one for each. See `learn_one`.

        Raises:
            InvalidInput: The frame was refused whole, and nothing has changed.
        """
        if len(X) or len(y):
            self._learn(self._rows_of(X), frames.cells_of(y), w)

    def predict_proba_one(self, x: dict[Hashable, Any], **kwargs: Any) -> dict[Any, float]:
        """Return the probability of each label that has been learned.

        Args:
            x: The sample's features, by name.
            **kwargs: river's interface has these, and they are ignored.
        """
        (probabilities,) = self._probabilities([x]).tolist()
        return dict(zip(self._labels, probabilities, strict=True))

    def predict_proba_many(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return a frame with the same index, and a column of probabilities for each label.

        Args:
            X: One sample in each row.
        """
        import pandas as pd

        return pd.DataFrame(self._probabilities(self._rows_of(X)), X.index, list(self._labels))

    def predict_many(self, X: pd.DataFrame) -> pd.Series[Any]:
        """Return each row's likeliest label, or None before anything has been learned.

        Args:
            X: One sample in each row.
        """
        import pandas as pd

        if not self._labels:
            return pd.Series([None] * len(X), X.index, object)
        labels = list(self._labels)
        numbers = self._probabilities(self._rows_of(X)).argmax(1)
        return pd.Series([labels[number] for number in numbers], X.index)

    @property
    def _multiclass(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state["_postponed"] = list(self._postponed.samples)
        # The stored key is "_tallies", and its values are plain tuples.
        state["_tallies"] = {label: tuple(each) for label, each in state.pop("_weights").items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of an earlier format lacks one or both of these.
        totals = state.pop("_tallies", {})
        postponed = state.pop("_postponed", ())
        super().__setstate__(state)
        self._weights = {label: LabelWeights(*each) for label, each in totals.items()}
        self._postponed = Postponed(self._learner, postponed)

    def _postpone(self, x: Features, y: Any, w: float) -> bool:
        """Set a sample of a known label and of the usual weight aside, if it can wait."""
        has_usual_weight = isinstance(w, float) and w == 1
        if not (has_usual_weight and isinstance(y, Hashable) and y in self._labels):
            return False
        number = self._labels[y]
        totals, is_learned = self._weights.get(number, LabelWeights()).after(w)
        if not (is_learned and self._postponed.take(as_row(x), number)):
            return False
        self._weights[number] = totals
        return True

    def _learn(self, xs: Sequence[Features], ys: list[Any], w: ArrayLike) -> None:
        """Learn samples. The labels and weights are changed on copies, in case of a refusal."""
        _check_labels(ys, len(xs))
        labels = self._labels.copy()
        weights = self._weights.copy()
        rows = []
        numbers = []
        for x, y, weight in zip(xs, ys, checked_weights(w, len(ys)), strict=True):
            if not weight:
                continue
            number = labels.setdefault(y, len(labels))
            weights[number], is_learned = weights.get(number, LabelWeights()).after(weight)
            if is_learned:
                rows.append(self._row_to_learn(x))
                numbers.append(number)

        self._postponed.hand_over()
        self._learner.accept_labels(numbers, len(rows))
        # There is no log from which a half-taught learner could be made again.
        with ctrl_c_deferred():
            for part in frames.batch_slices(xs, len(rows)):
                self._learner.learn(self._learner.accept(rows[part], numbers[part]))
            self._labels = labels
            self._weights = weights
            self._features.update(*rows)

    def _probabilities(self, xs: Sequence[Features]) -> NDArray[np.float64]:
        """Return `[samples, labels]`, with the labels in the order of their arrival."""
        result = np.zeros((len(xs), len(self._labels)))
        if not result.size:
            return result
        rows = [self._row_to_predict(x) for x in xs]
        for part in frames.batch_slices(xs, len(rows)):
            numbers, probabilities = self._learner.snapshot().probabilities(rows[part])
            result[part, np.array(numbers)] = probabilities
        self._postponed.note_predicted(rows[-1])
        for number, totals in self._weights.items():
            if totals.odds_factor != 1:
                result[:, number] *= totals.odds_factor
        result /= result.sum(1, keepdims=True)
        return result

    def _rows_of(self, frame: pd.DataFrame) -> Sequence[Features]:
        if not frame.columns.is_unique:
            repeated = frame.columns[frame.columns.duplicated()][0]
            raise InvalidInput(f"two columns are called {repeated!r}")
        sparse = frames.sparse_rows(frame)
        if sparse is not None and self._reads_as_counts(sparse):
            return sparse
        return frames.dense_rows(frame)

    def _reads_as_counts(self, rows: frames.SparseRows) -> bool:
        """Say whether the learner takes these for word counts. Otherwise a zero is a value."""
        settings = self._learner.settings
        schema = self._learner.schema
        if schema and "counts" in schema.kinds().values():
            return True
        if self._learner.samples_seen >= settings.warmup or settings.text_stem == NO_TEXT:
            return False
        first_batch = as_batch([as_row(x) for x in rows[: frames.SPARSE_BATCH_ROWS]])
        return are_counts(cast(Table, first_batch.fields[INPUT]))


def _check_labels(labels: list[Any], rows: int) -> None:
    for row, label in enumerate(labels):
        # NaN differs from itself, so each one would become a label of its own.
        if label is None or label != label:
            raise InvalidInput(f"the label of row {row} is missing")
    if len(labels) != rows:
        raise InvalidInput(f"the batch has {rows} rows but {len(labels)} labels")
