"""Gradient-boosted trees on a table's memory, by LightGBM (Ke et al., 2017).

One model is grown for each fold of the samples, on the other folds. A query gets the mean of the
models. A sample that is to be left out gets the one model that never saw it. Where samples have
several labels, each label's trees solve a binary problem of their own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import WeightPrior
from sedem_stream.learner.sources.booster import Booster
from sedem_stream.learner.sources.boosting import FOLDS, grow_by_folds
from sedem_stream.learner.sources.points import CATEGORY_MODULUS, has_cells
from sedem_stream.learner.sources.targets import Targets

# A label needs a few leaves' worth of samples in every fold.
LEAST_LABEL_SAMPLES = 16
# Each label has trees of its own, so with more labels they would cost more than all the rest.
MOST_LABELS = 32
# A rarer category, such as an id, could not fill a leaf. It is read as a gap.
LEAST_CATEGORY_SAMPLES = 5


@dataclass(frozen=True)
class TreeInputs:
    """Turns cells into LightGBM's matrix: the numbers, then a code for each category."""

    numeric: Ints
    """The columns that hold a number."""
    categorical: Ints
    """The columns that hold a common category."""
    categories: Floats
    """The fingerprints of the common categories, ascending. Those of two columns always differ."""
    codes: Ints
    """The number of each of those categories within its column."""
    has_remainders: bool
    """Whether some samples come from format 2, which kept only a fingerprint's remainder."""

    @classmethod
    def of(cls, cells: Floats) -> Self:
        """Find the numeric columns and the common categories of some samples."""
        numeric = np.flatnonzero(~np.isnan(cells[..., NUMBER]).all(0))
        has_remainders = bool((cells[..., CATEGORY] < CATEGORY_MODULUS).any())
        keys = _category_keys(cells, has_remainders)
        rows, columns = np.nonzero(~np.isnan(keys))
        categories, firsts, counts = np.unique(
            keys[rows, columns], return_index=True, return_counts=True
        )
        is_common = counts >= LEAST_CATEGORY_SAMPLES
        by_column = Groups.by(columns[firsts[is_common]])
        codes = by_column.counts_after()
        return cls(numeric, by_column.keys, categories[is_common], codes, has_remainders)

    @property
    def columns(self) -> Ints:
        """Return the table's column behind each column of the matrix."""
        return np.concatenate([self.numeric, self.categorical])

    def __call__(self, cells: Floats) -> Floats:
        numbers = cells[..., NUMBER].take(self.numeric, 1)
        if not len(self.categorical):
            return numbers
        keys = _category_keys(cells, self.has_remainders).take(self.categorical, 1)
        indices = np.minimum(self.categories.searchsorted(keys), len(self.categories) - 1)
        codes = np.where(self.categories[indices] == keys, self.codes[indices], np.nan)
        return np.concatenate([numbers, codes], 1)


@dataclass(frozen=True)
class BoostedTrees:
    """Scores a label by the log ratio of its probability under the trees to its frequency."""

    inputs: TreeInputs
    labels: Ints
    frequencies: Floats
    models: list[bytes]
    """One model for each fold, in LightGBM's text format."""
    folds: Ints
    """The fold of each fitted sample, or NONE if the trees did not use the sample."""
    is_multi_label: bool = False

    @classmethod
    def fit(cls, cells: Floats, targets: Targets, most_rounds: int, seed: int) -> Self | None:
        """Grow the trees. Return None if the samples are too few or their labels too many."""
        rows = np.flatnonzero(has_cells(cells))
        targets = targets[rows]
        is_multi_label = targets.is_multi_label
        gets_trees = _labels_with_trees(targets)
        if not gets_trees.any():
            return None

        # With several labels, a sample that has none of the chosen ones is a negative for all.
        is_used = targets.is_present[:, gets_trees].any(1) | is_multi_label
        rows = rows[is_used]
        targets = targets.select(np.flatnonzero(is_used), gets_trees)
        inputs = TreeInputs.of(cells[rows])
        matrix = inputs(cells[rows])
        if _are_all_rows_equal(matrix):
            return None

        folds = np.full(len(cells), NONE)
        folds[rows] = _stratified_folds(targets)
        models = grow_by_folds(matrix, len(inputs.numeric), targets, folds[rows], most_rounds, seed)
        return cls(inputs, targets.labels, targets.frequencies, models, folds, is_multi_label)

    @property
    def weights(self) -> list[WeightPrior]:
        """Start from half of the answer, which leaves the other half to the kernel."""
        return [WeightPrior(0.5, 0.3)]

    def scores(self, queries: Queries, excluded_rows: Ints | None) -> Floats:
        matrix = self.inputs(queries.cells)
        if excluded_rows is None:
            raw = self._mean_of_folds(matrix)
        else:
            folds = np.where(excluded_rows == NONE, NONE, self.folds[excluded_rows])
            raw = self._by_fold(matrix, folds)
        # With two labels, LightGBM gives only the second one's log odds.
        logits = np.zeros((len(matrix), len(self.labels)))
        logits[:, -raw.shape[1] :] = raw
        # Binary trees start from each label's own log odds, so their output is a ratio already.
        if not self.is_multi_label:
            logits -= np.logaddexp.reduce(logits, 1, keepdims=True) + np.log(self.frequencies)
        logits[~has_cells(queries.cells)] = 0
        return logits[..., None]

    def gains(self, columns: int) -> Floats:
        """Add up how much the splits on each of the table's `columns` lowered the loss."""
        gains = np.sum([booster.gains() for booster in self._fold_boosters], 0)
        return np.bincount(self.inputs.columns, gains, columns).astype(float)

    def _mean_of_folds(self, matrix: Floats) -> Floats:
        if len(matrix) == 1:
            return self._sum_of_folds.raw_scores(matrix) / FOLDS
        # Many rows go faster through one model at a time, since its trees then stay in the cache.
        return np.mean([booster.raw_scores(matrix) for booster in self._fold_boosters], 0)

    def _by_fold(self, matrix: Floats, folds: Ints) -> Floats:
        """Score each row by the model that never saw its fold, or for NONE by all the models."""
        raw = np.empty((len(matrix), self._fold_boosters[0].outputs))
        for fold in set(folds.tolist()):
            is_in_fold = folds == fold
            if fold == NONE:
                raw[is_in_fold] = self._mean_of_folds(matrix[is_in_fold])
            else:
                raw[is_in_fold] = self._fold_boosters[fold].raw_scores(matrix[is_in_fold])
        return raw

    @cached_property
    def _sum_of_folds(self) -> Booster:
        """Merge the models, so that a single row costs one call into LightGBM."""
        return Booster(self.models[0], plus=self._fold_boosters[1:])

    @cached_property
    def _fold_boosters(self) -> list[Booster]:
        return [Booster(model) for model in self.models]


def _labels_with_trees(targets: Targets) -> Mask:
    """Say which labels get trees. None does, if trees do not suit these targets."""
    is_common = targets.counts >= LEAST_LABEL_SAMPLES
    if not targets.is_multi_label:
        return is_common & (2 <= is_common.sum() <= MOST_LABELS)
    negatives = targets.evidence_counts - targets.counts
    is_common &= negatives >= LEAST_LABEL_SAMPLES
    commonest_first = (-targets.counts * is_common).argsort(stable=True)
    is_common[commonest_first[MOST_LABELS:]] = False
    return is_common


def _stratified_folds(targets: Targets) -> Ints:
    """Deal each label's samples into the folds in turn."""
    turns = Groups.by(targets.lead_labels).counts_after()
    if targets.is_multi_label:
        # Many lead labels have a sample or two, which would all fall into the first folds.
        turns = turns + targets.lead_labels
    return turns % FOLDS


def _category_keys(cells: Floats, as_remainders: bool) -> Floats:
    keys = cells[..., CATEGORY]
    if not as_remainders:
        return keys
    column_offsets = CATEGORY_MODULUS * np.arange(keys.shape[1])
    return keys % CATEGORY_MODULUS + column_offsets


def _are_all_rows_equal(matrix: Floats) -> bool:
    filled = np.nan_to_num(matrix, nan=np.inf)
    return bool((filled == filled[0]).all())
